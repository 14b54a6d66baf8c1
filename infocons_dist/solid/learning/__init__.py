"""A solid estimated from views with known poses."""

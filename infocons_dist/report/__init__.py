"""Results made for people to read: tables, overlays and plots."""

"""The actors, and how work reaches them and comes back."""

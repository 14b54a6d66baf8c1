"""Searches and sweeps on Ray actors. No other package imports Ray."""

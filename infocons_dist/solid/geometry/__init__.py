"""Cameras, vectors, and checks of the numbers that describe them."""

"""The features of a scene, and the clutter among them."""

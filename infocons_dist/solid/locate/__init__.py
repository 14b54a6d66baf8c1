"""The search of an image for meshes, by their appearance."""

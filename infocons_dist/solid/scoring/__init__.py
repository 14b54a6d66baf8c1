"""The density of the observed features under a pose, and its integral over the pose."""

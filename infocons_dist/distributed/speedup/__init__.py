"""Measuring and replaying the speed-up against the number of workers."""

"""One parser for each format of ground truth."""

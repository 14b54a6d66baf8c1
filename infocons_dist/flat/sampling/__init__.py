"""Templates resampled under any pose, and the records of candidate poses."""

"""From the fit of a candidate to its significance."""

"""Templates and clutter statistics, estimated from labelled boxes."""

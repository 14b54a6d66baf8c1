"""3-D models, seen as points and lines (Hornegger, Paulus and Niemann, 1997)."""

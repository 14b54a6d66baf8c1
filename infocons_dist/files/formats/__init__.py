"""The parsers of calibration files, meshes and TIFF."""

"""Flat objects under an affine pose, after Betke and Makris."""

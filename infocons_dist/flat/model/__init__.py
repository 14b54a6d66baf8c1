"""What a user gives and gets: templates, the affine space and poses."""

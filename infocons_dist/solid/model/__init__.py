"""What a user gives: solids and the rigid space."""

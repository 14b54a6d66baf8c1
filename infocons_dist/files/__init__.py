"""Images, scene lists and the results dataset: bytes to arrays and tables, and back."""

"""What is prepared from the templates, once for each Finder."""

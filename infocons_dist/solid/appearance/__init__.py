"""What a mesh shows from each side, prepared once for each finder."""

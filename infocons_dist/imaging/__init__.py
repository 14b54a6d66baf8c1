"""What both families do with a scene's pixels: its pyramid, its gradient field, and a scan with a filter bank."""

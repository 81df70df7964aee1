"""Pure NumPy: boxes, non-maximum suppression, matching and statistics."""

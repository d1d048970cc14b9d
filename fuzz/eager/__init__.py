"""A case as torch: running it, and its error bounds. Needs torch and NumPy only, so that workers can use it."""

"""Remakes the pool of windows that the package ships."""

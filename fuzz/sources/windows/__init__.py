"""A few steps of a real architecture at a time, with small sizes."""

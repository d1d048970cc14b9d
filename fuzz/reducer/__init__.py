"""A case and a predicate in, a smaller case out. Knows no backend."""

"""Ways to start a case, for features that a random chain of ops would never have."""

"""Ways to begin a case, for the things that a random chain would never have."""

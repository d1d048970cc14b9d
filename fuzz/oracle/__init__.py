"""Turns what a backend's worker saw into a verdict. Workers only observe; this package alone judges."""

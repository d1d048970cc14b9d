"""Verdicts and signatures. A backend says what it saw; only this package judges."""

"""Arguments and output. No logic."""

"""The corpus, the result files and the dashboard. Needs no torch."""

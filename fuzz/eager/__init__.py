"""Runs, records and prints cases and models on eager PyTorch. Needs only torch and NumPy, so workers can use it."""

"""What the commands call, and what `fuzz.__all__` offers. Prints nothing."""

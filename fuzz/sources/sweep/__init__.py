"""The finite grid of `fuzz sweep`, which is derived from the op table."""

"""The corpus, the result files and the nightly branch. Needs no torch."""

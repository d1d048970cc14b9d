"""A differential fuzzer for tensor backends."""

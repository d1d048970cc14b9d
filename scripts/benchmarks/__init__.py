"""Benchmarks, one a module. docs/benchmarks.md has the methods and the figures."""

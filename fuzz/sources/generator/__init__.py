"""The strategy that builds a case step by step, running each step on eager PyTorch.

`table/` has a recipe for each op, `patterns/` the idioms that optimisers look for, and `themes/` the other ways to
start a case. In all of them `b` is the `Builder`.
"""

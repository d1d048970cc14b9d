"""Shrinks a case while a predicate still holds. This package knows no backend.

A pass takes a case and its eager run, and yields simpler candidates. A leaf is an input, a constant or a state.
"""

"""Rewrites that preserve what a program computes. They know no backend and no particular bug.

Every module except `catalogue` and `source` is plain torch, and imports nothing from outside this folder. `source`
copies the needed definitions, with their comments, into the user's fix script, so the user runs the tested code.

A rewrite takes an `AtenCall`, and returns the same result computed another way, or None if it does not apply.
"""

"""Rewrites that preserve what a program computes. They know no backend and no particular bug.

A rewrite takes an `AtenCall`. It returns the body of a function that gives the same result another way, or None if it
does not apply. The search runs that source, and a fix script holds the same source, so the user runs the tested code.
"""

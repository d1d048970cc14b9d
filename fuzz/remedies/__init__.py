"""Rewrites that keep a program's meaning. They know no backend and no particular bug.

All but `catalogue` and `source` is plain torch that imports nothing else of this package: `source` copies it, a
definition at a time, into the user's script. So what was tried is the very code that the user runs.
"""

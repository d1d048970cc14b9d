"""Finds the least invasive change that makes a failure go away, and checks that it works."""

from fuzz.diagnose.mend.search import find_remedy, has_rewrite

__all__ = ["find_remedy", "has_rewrite"]

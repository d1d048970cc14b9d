"""Idioms that real models use and optimisers look for, often with one deliberate flaw.

A graph pass goes wrong where its pattern almost matches, and a random chain of ops rarely comes that close.
"""

from fuzz.sources.generator.patterns import algebra, layers, layout
from fuzz.sources.generator.patterns.disturb import PATTERNS, add_idiom

__all__ = ["PATTERNS", "add_idiom", "algebra", "layers", "layout"]

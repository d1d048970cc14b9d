"""Idioms that real models use and optimisers look for, each with one thing off now and then.

A rewrite goes wrong where its pattern almost matches, and a random chain rarely comes that close.
"""

from fuzz.sources.generator.patterns import algebra, layers, layout
from fuzz.sources.generator.patterns.disturb import PATTERNS, add_idiom

__all__ = ["PATTERNS", "add_idiom", "algebra", "layers", "layout"]

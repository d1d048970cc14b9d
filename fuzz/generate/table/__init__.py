"""The ops that are generated, a module a family. Overloads are those that `torch.export` records."""

from fuzz.generate.record import OPS
from fuzz.generate.table import elementwise, factory, in_place, indexing, linear, norm, reduction, shape, spatial

__all__ = ["OPS", "elementwise", "factory", "in_place", "indexing", "linear", "norm", "reduction", "shape", "spatial"]

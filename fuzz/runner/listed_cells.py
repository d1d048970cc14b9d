"""The grid as a runner lists it for the driver. Needs no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GridOps:
    names: list[str]  # the short name of every op in a backend's grid
    wanted: list[str]  # the full names of the overloads that the user asked for, or else of all


@dataclass(frozen=True, slots=True)
class ListedCell:
    op: str  # in full, as `aten.add.Tensor`
    dtype: str
    key: str
    #: The `Cell`. The driver keeps a whole grid of them and only hands them back, so it never unpickles one.
    #: None for a dense cell, which is too large to keep, and is built again when its turn comes.
    pickled: bytes | None
    aspect: str = ""  # as in `Cell`

"""The grid of a backend: its ops, and the cells of each."""

from fuzz.backends.spec import Spec
from fuzz.sources.sweep.cell import Cell


def grid_ops(given: Spec) -> list[str]:
    """The full names of the ops in this backend's grid, sorted. `given` has only the options that the user fixed."""
    raise NotImplementedError


def cells_of(given: Spec, op: str) -> list[Cell]:
    """The op's cells, each once, the plainest first. They depend only on the arguments, the table and torch."""
    raise NotImplementedError

"""The interface of the two ways to estimate how far rounding can move each element of a result.

Under both, an element's bound depends only on the values that it is computed from, and an element that has no bound is
reported as unjudged.
"""

from dataclasses import dataclass
from typing import Protocol

from fuzz.case.model import Array

#: An output, by its index, or a gradient, by its tensor's name.
Key = int | str


@dataclass(frozen=True)
class Comparison:
    wrong: str = ""  # the worst element that is beyond its bound, in words
    close: bool = True  # every element is within the backend's last few bits
    drifts: bool = False  # some element differs by more than eager's own dtype would explain
    unjudged: str = ""  # the worst element that differs and has no bound, in words
    rounded: bool = False  # beside that one, there is an element whose difference rounding explains


class Estimator(Protocol):
    """It belongs to one case, and keeps its reruns for any number of comparisons."""

    def compare(self, key: Key, array: Array) -> Comparison: ...

    def compare_echo(self, given: Array, echo: Array) -> str:
        """Describes the worst wrong element of a tensor that was only stored and read back, if there is one."""

    def shape_may_vary(self, index: int) -> bool:
        """Whether rounding can change an output's shape, as it can that of `nonzero`."""

"""What a run's sweep did with each cell of the grid, as the run's record holds it."""

import functools
import itertools
import re
from enum import StrEnum
from typing import NamedTuple

import msgspec

from fuzz.findings.accuracy import Measurement

_ENCODED = re.compile(r"(?:(?:[1-9][0-9]{0,4})?[-?prx])*")
_RUN = re.compile(r"([0-9]*)(.)")


class CellState(StrEnum):
    """One character each, in the order of their codes. Where two runs differ about a cell, the larger state holds."""

    UNTRIED = "-"
    RETRY = "."  # unchecked by another version of the harness. It is derived, and never stored.
    UNCHECKED = "?"
    PASSED = "p"
    REFUSED = "r"
    FAILED = "x"


DUE = (CellState.UNTRIED, CellState.RETRY)
JUDGED = (CellState.PASSED, CellState.REFUSED, CellState.FAILED)


class SweptRelease(NamedTuple):
    """What a cell is done for."""

    backend: str  # with the options that the user fixed
    version: str
    evidence: str
    build: str = ""  # a hash of the backend's code, if that is a checkout and not the release itself


class OpCells(msgspec.Struct, frozen=True, array_like=True):
    """The cells of one op, with all its overloads."""

    digest: str  # of the cells' keys, in order; empty if the cells could not be listed
    states: dict[str, str]  # by dtype: a state for each cell, in the grid's order


class SweepRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    backend: str
    version: str
    evidence: str
    harness: str  # a hash of the code that made the grid and judged the cells
    grid: list[str]  # every op that the grid has for this backend
    #: The ops that this run tried, or was the first of its harness to list. Their states are `encoded`.
    ops: dict[str, OpCells]
    build: str = ""
    accuracy: list[Measurement] = []

    @property
    def release(self) -> SweptRelease:
        return SweptRelease(self.backend, self.version, self.evidence, self.build)


def encoded(states: str) -> str:
    """With a count before each state that repeats: `pppx--` becomes `3px2-`."""
    runs = ((state, len(list(same))) for state, same in itertools.groupby(states))
    return "".join(f"{count}{state}" if count > 1 else state for state, count in runs)


@functools.lru_cache(maxsize=2**14)
def decoded(text: str) -> str:
    """Empty for damaged text, which is no evidence about any cell."""
    runs = _RUN.findall(text) if _ENCODED.fullmatch(text) else ()
    return "".join(state * int(count or 1) for count, state in runs)

"""A fault with what was observed on this machine, so that its reproducer can be tested. Standard library only."""

from collections.abc import Callable
from dataclasses import dataclass

from fuzz.backends.messages import Failure, Weight
from fuzz.backends.protocol import Fault
from fuzz.case.model import Array


@dataclass(frozen=True, kw_only=True)
class ObservedFault(Fault):
    """Used when the backend is ready on this machine. If `fails` is false, `outcome` is only what the case records."""

    fails: bool
    #: Runs a Python program in the backend's worker, if that is written in Python. Returns None if nothing is raised.
    run: Callable[[str], Failure | None]
    failure: Failure | None = None
    actual: Array | None = None  # what the backend gave for the subject
    graph_pass: str = ""
    call: int = 0  # the index of the call that goes wrong
    weight: Weight | None = None  # the weight that compression got wrong

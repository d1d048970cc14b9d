"""A fault with what was seen of it on this machine, so that its reproducer can be tried. Standard library only."""

from collections.abc import Callable
from dataclasses import dataclass

from fuzz.backends.messages import Failure, Weight
from fuzz.backends.protocol import Fault
from fuzz.case.model import Array


@dataclass(frozen=True, kw_only=True)
class Seen(Fault):
    """The backend is ready here. Without `fails`, the outcome is only the one that the case records."""

    fails: bool
    #: Runs a Python program beside the backend, if its worker is written in Python. None if nothing is raised.
    run: Callable[[str], Failure | None]
    failure: Failure | None = None
    actual: Array | None = None  # what the backend gave for the subject
    graph_pass: str = ""
    call: int = 0  # the place of the call that goes wrong
    weight: Weight | None = None  # the one that compression got wrong

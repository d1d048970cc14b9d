"""What a worker is asked and what it answers: one JSON object a line each way. Standard library only.

A worker says what it saw, and never judges. A worker in another language writes these same keys, and may leave out
any that has its default.
"""

from dataclasses import dataclass, field

from fuzz.case.model import Array, Case


@dataclass(frozen=True)
class Request:
    case: Case  # on the wire, a format-1 document without its finding
    options: dict[str, str]  # every option of the backend
    types: dict[str, Array]  # the dtype and shape that eager gave each tensor: for lowering, never for repairs
    diagnose: bool = False  # also fill in `Observation.snapshots` and `captured`
    #: Set for the second run of a case with dynamic axes: compile this case, and feed it the inputs of `case`.
    compiled_for: Case | None = None
    #: `FILE.py:FUNCTION` or `FILE.pt2`, for a backend that `takes_models`: run this, of which `case` is a recording.
    model: str = ""


@dataclass(frozen=True)
class Failure:
    stage: str  # the backend's own word: "convert", "forward", "backward"; "process" is kept for a worker's death
    type: str  # the exception's class, "panic", or a signal's name
    message: str
    function: str = ""  # the backend's own function that raised, with no line number or address
    culprit: str = ""  # the graph pass that was running, if any
    traceback: str = ""  # with no path of this machine


@dataclass(frozen=True)
class Snapshot:
    """The outputs as they stood after a graph pass. An empty name means before the first pass."""

    name: str
    outputs: list[Array]


@dataclass(frozen=True)
class Observation:
    #: In the case's order. An array without values is checked for its shape and dtype alone.
    outputs: list[Array] | None = None
    #: For each tensor with `requires_grad`; None where the backend has no gradient for it.
    gradients: dict[str, Array | None] | None = None
    #: The case's own tensors, read back from the backend. They must still hold what they were given.
    echoes: dict[str, Array] = field(default_factory=dict)
    failure: Failure | None = None
    #: What our harness could not do. Whatever else is given is still checked, but the case never counts as `agree`.
    gap: str = ""
    #: The documented limit of the backend that the case is outside of.
    limit: str = ""
    #: The outputs of the program that torch captured. If they are wrong already, the backend is not to blame.
    captured: list[Array] | None = None
    snapshots: list[Snapshot] = field(default_factory=list)
    #: Says so where an op gave another number of tensors than on eager, after which the case could not go on.
    miscount: str = ""
    #: The worker's state may be damaged: give the next case to a new one.
    restart: bool = False

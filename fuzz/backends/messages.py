"""The requests to a worker and its replies (the wire): one JSON object per line. Standard library only.

A worker reports what it saw and never judges. A worker in another language writes these same keys, and may leave out
any that has its default. Each side ignores keys that it does not know.
"""

from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any

from fuzz.backends.cutting.request import CapturedOp, Cut
from fuzz.backends.model_context import ModelContext
from fuzz.backends.placement import Placement
from fuzz.case.document import format_needed
from fuzz.case.model import Array, Case

#: The wire's version. It goes up when a key changes its meaning, or when ignoring a new key would give a wrong answer.
WIRE = 3
_PLAIN_WIRE = 2  # for a request that needs nothing of case format 3, so that older workers still answer it
DIED = "process"  # `Failure.stage` for a worker's death


@dataclass(frozen=True)
class Call:
    """A further call of a program that has been compiled, and has kept its state."""

    inputs: dict[str, Array]  # every input, with its values
    types: dict[str, Array]  # as `Request.types`, for this call


@dataclass(frozen=True)
class Request:
    case: Case  # the program with its first call; on the wire, a document without its finding
    options: dict[str, str]  # every option of the backend
    types: dict[str, Array]  # each tensor's dtype and shape on eager: for lowering, never to correct a result
    diagnose: bool = False  # also fill in `Observation.snapshots` and `captured`
    #: A backend without `Ability.CALLS` gets each further call as a request of its own, with this set: compile this
    #: case, and feed it the inputs of `case`.
    compiled_for: Case | None = None
    #: `FILE.py:FUNCTION` or `FILE.pt2`, for a backend that `takes_models`: run this, of which `case` is a recording.
    #: With `Ability.CALLS` it gets only the recording's inputs and states, so that no weight is copied.
    model: str = ""
    _: KW_ONLY
    calls: list[Call] = field(default_factory=list)  # those after the first, for a backend with `Ability.CALLS`
    script: str = ""  # one of our Python reproducers, to run instead of the case; `serve` runs it
    shipped: bool = False  # the program is a user's, or a part of one: also fill in `Observation.variants`
    context: ModelContext | None = None  # where to load and run a user's model; `serve` goes there
    package: str = ""  # with `model`: an already converted model, to run instead of converting again
    bypass: list[tuple[str, str]] = field(default_factory=list)  # with `model`: each `Site` in it to leave out
    cut: Cut | None = None  # with `model`: only a part of its captured program is wanted
    settings_from: str = ""  # without `model`: the model of which the case is a part, and whose settings it takes
    trace: str = ""  # a Python package, whose lines `Observation.lines` is to list
    files: list[str] = field(default_factory=list)  # with `trace`: only these files, as `package/module.py`
    passes: list[str] = field(default_factory=list)  # graph passes, for `Observation.rewrites`
    wire: int = _PLAIN_WIRE


def wire_needed(request: Request) -> int:
    """The version of the wire in which a request is sent."""
    cases = filter(None, (request.case, request.compiled_for))
    has_later_strides = any(array.strides is not None for call in request.calls for array in call.inputs.values())
    return WIRE if has_later_strides or any(format_needed(case) >= 3 for case in cases) else _PLAIN_WIRE


@dataclass(frozen=True)
class Frame:
    """A source location in the backend's own code."""

    file: str  # starting with its package, as `package/module.py`
    function: str
    line: int = 0


@dataclass(frozen=True)
class Failure:
    stage: str  # the backend's own word, such as "convert" or "backward": the name of a `Stage`, if it has any
    type: str  # the exception's class, "panic", or a signal's name
    message: str
    function: str = ""  # the backend's own function that raised, with no line number or address
    culprit: str = ""  # the graph pass that was running, if any
    traceback: str = ""  # with no path of this machine
    _: KW_ONLY
    frames: tuple[Frame, ...] = ()  # outermost first
    cause: str = ""  # for `Request.script`: the class of the first exception in the `raise ... from` chain
    step: int | None = None  # the index of the case's step that was running, if the worker runs them one by one
    output: int | None = None  # the index of an output that is computed from the failing op, if that is known
    #: The torch ops whose results the failing op needed, but for which the backend had made no tensor.
    unbound: tuple[str, ...] = ()
    foreign: bool = False  # no `raise` of the backend's own made it, but Python or another library


@dataclass(frozen=True)
class Snapshot:
    """The outputs after the graph pass `name`. If that is empty, after a whole stage or before the first pass."""

    name: str
    outputs: list[Array]
    _: KW_ONLY
    stage: str = ""  # the name of the `Stage` that made them
    text: str = ""  # the program, if it is short


class Shortfall(StrEnum):
    """Why a case was not checked, for the reasons that our code treats differently."""

    CAPTURE = "capture"  # torch cannot capture the program, or captures it wrongly
    EAGER = "eager"  # PyTorch disagrees with itself about the right result
    WORKER = "worker"  # the worker broke the protocol
    ABILITY = "ability"  # the backend cannot do all that the case asks for
    LOWERING = "lowering"  # the harness cannot give some step to the backend
    DELEGATION = "delegation"  # some step did not run on the backend


class Variant(StrEnum):
    """The same conversion with one thing changed, which shows what is at fault."""

    EXACT = "exact"  # in full precision
    WIDE = "wide"  # in its own precision, but with float32's range
    PLAIN = "plain"  # before compression
    DECODED = "decoded"  # before compression, but with the weights that compression left


@dataclass(frozen=True)
class OverflowedValue:
    """A result that is too large for the backend's precision, though its operands fit."""

    op: str  # the backend's name for the op
    magnitude: float


@dataclass(frozen=True)
class Weight:
    """What compression did to one weight. `error` and `allowed` are for the element that is worst for its scheme.

    With no `allowed`, the weight was not checked. With no `error` either, it has no match in the plain program.
    """

    name: str
    scheme: str
    shape: tuple[int, ...]
    error: float | None
    allowed: float | None
    snr: float | None  # of the whole weight, in decibels

    @property
    def is_off(self) -> bool:
        return self.error is not None and self.allowed is not None and self.error > self.allowed


class Reply(StrEnum):
    RAN = "ran"
    FAILED = "failed"
    DECLINED = "declined"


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
    #: A message, if an op returned a different number of tensors than on eager, so that the case could not continue.
    miscount: str = ""
    #: The worker's state may be damaged: give the next case to a new one.
    restart: bool = False
    _: KW_ONLY
    shortfall: Shortfall | None = None  # the kind of `gap`
    states: dict[str, Array] = field(default_factory=dict)  # each state, as this call left it
    later: list["Observation"] = field(default_factory=list)  # for each of `Request.calls`
    #: The indices of the steps that the backend really ran, if some may fall back to torch. None means all.
    delegated: list[int] | None = None
    removed: list[int] = field(default_factory=list)  # those of `delegated` that were optimised away, and ran nowhere
    #: The part of the backend that ran the other steps, if any. The case counts as checked unless that ran every step.
    fallback: str = ""
    left: list[str] = field(default_factory=list)  # for a user's model, which has no steps: the ops that `fallback` ran
    #: Whether the program was compiled from `Request.compiled_for`. `serve` sets this if a Python worker reads that.
    reused: bool = False
    overflows: list[OverflowedValue] = field(default_factory=list)  # in the order in which they happened
    variants: dict[Variant, "Observation"] = field(default_factory=dict)
    weights: list[Weight] = field(default_factory=list)
    #: Under the option `quantise`: the program that the quantiser made of the case, as a case's document.
    quantised: dict[str, Any] | None = None
    compressed_by: str = ""  # the pass or the step that made `weights`
    chosen_dtypes: list[int] = field(default_factory=list)  # the indices of the outputs whose dtype the user chose
    input_dtypes: list[str] = field(default_factory=list)  # as a converted model takes them
    missing: list[str] = field(default_factory=list)  # beside a failure: each op that has no converter, as `aten.erf`
    cautions: list[str] = field(default_factory=list)  # each `file:line` at which tracing made a value constant
    ops: list[CapturedOp] = field(default_factory=list)  # for `Request.cut`; none if the worker cannot cut
    added: list[str] = field(default_factory=list)  # what a user's model needed beyond their own script, in sentences
    loses_first_values: bool = False  # a model's state started at zero, though the module's buffer does not
    lines: list[Frame] = field(default_factory=list)  # the lines of `Request.trace` that ran, in order of first run
    rewrites: list[str] = field(default_factory=list)  # those of `Request.passes` that changed the program, or raised
    kernels: list[str] = field(default_factory=list)  # the kernels that the program calls, if one name covers several
    placement: Placement | None = None  # of a user's converted model
    wire: int = 1  # the version of the wire; a reply without this key is version 1

    @property
    def reply(self) -> Reply:
        if self.failure and not self.limit:
            return Reply.FAILED
        return Reply.DECLINED if self.limit or (self.outputs is None and not self.miscount) else Reply.RAN

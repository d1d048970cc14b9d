"""What experiments showed about a finding. Its cause and its rank are derived from these alone."""

from enum import StrEnum

import msgspec

from fuzz.backends.code import Part
from fuzz.backends.messages import Frame
from fuzz.case.outcomes import Outcome
from fuzz.case.remedy import RemedyKind

PYTORCH = "pytorch"  # the owner of a fault that is no backend's
#: The standard deviations of activations in real networks. Zeros stand for padding.
ORDINARY_DATA = {"unit activations": 1.0, "small activations": 1e-4, "large activations": 30.0, "zeros": 0.0}
NEGLIGIBLE = 1e-3  # as a share of the result: no more than half precision loses anyway


class Condition(StrEnum):
    """A property of a case that one edit removes. If several edits each fix the fault, the earliest here is named."""

    EMPTY = "empty"
    RANK_0 = "rank0"
    NONFINITE = "nonfinite"
    BROADCAST = "broadcast"
    NEGATIVE_AXIS = "negdim"
    DTYPE = "dtype"
    HALF = "half"
    WHOLE_NUMBER = "int_scalar"
    ARGUMENT = "argument"
    RANK = "rank"
    CONSTANT = "const"
    RUN_TIME_WEIGHT = "weight_input"
    DYNAMIC_SHAPE = "dynamic"
    STATE = "state"
    SIZE_1 = "size1"
    LAYOUT = "layout"
    NAME = "name"
    PARAMETER = "parameter"
    QUANTISED = "quantised"
    OPTION = "option"


class Need(msgspec.Struct, frozen=True, omit_defaults=True):
    """A condition without which the fault does not show."""

    condition: Condition
    name: str = ""  # of the argument or the option

    @property
    def word(self) -> str:
        return self.name or self.condition


class Oddity(StrEnum):
    """Why a case is not ordinary code."""

    EMPTY = "empty"
    RANK_0 = "rank0"
    NONFINITE = "nonfinite"
    CONSTANT = "const"
    SIZE_1 = "size1"
    WIDENING = "widening"
    RUN_TIME_WEIGHT = "weight_input"
    DTYPE = "dtype"
    BOOLS = "bools"
    MIXED = "mixed"
    ARGUMENT = "argument"
    RANK = "rank"
    LAYOUT = "layout"
    SETTING = "setting"
    INNER_OUTPUT = "inner_output"
    ONE_PIECE = "one_piece"
    LONG = "long"
    UNDOCUMENTED = "undocumented"
    RAW_SPELLING = "torch_ops"
    DEBUG_SWITCH = "debug_switch"


class Worst(msgspec.Struct, frozen=True, omit_defaults=True):
    """The largest error that a case shows on one kind of ordinary data."""

    data: str  # for people, such as "small activations"
    detail: str
    relative: float  # the largest difference, as a share of the largest element on either side
    nonfinite: bool = False  # the backend gives an infinity or a NaN where eager does not
    inputs: dict[str, list[float]] = {}  # flat; left out if they are the case's own, or many


class Facts(msgspec.Struct, frozen=True, omit_defaults=True):
    """Most fields describe the shortest prefix of the program that already goes wrong."""

    op: str  # the first step that is wrong
    outcome: Outcome
    rough: str  # the cause that one run suggests, without any experiment
    graph_pass: str = ""
    owner: str = ""  # what names its cause, if not its backend: a delegate, one with the same code, or PyTorch
    limit: str = ""  # the declared limit that the program is outside of
    named: str = ""  # a rule's name for the symptom
    exception: str = ""
    gist: str = ""
    check: str = ""  # the shared check that raised, as the backend's `Code` calls it
    lowering: str = ""  # the backend's function that translates the step
    lowering_file: str = ""
    helpers: tuple[Frame, ...] = ()  # the other converter functions that the step runs, for a silent fault
    place: Frame | None = None  # the innermost frame outside helpers, or else the first line that only this case runs
    part: Part | None = None  # what kind of code `place` is in
    needs: tuple[Need, ...] = ()
    promotes: str = ""  # "int" or "bool", if torch converts such operands for this whole class of ops
    through_view: bool = False
    in_size: bool = False  # `op` is arithmetic on a size, and a later step shows its fault
    layer: bool = False  # some step is what a plain `nn` layer calls
    oddities: tuple[Oddity, ...] = ()
    architectures: int = 0  # the real ones, in the pool of windows, that have its steps with their traits
    shows_on: tuple[str, ...] | None = None  # the kinds of `ORDINARY_DATA` that give a wrong number; None if not tried
    worst: Worst | None = None
    breaks: Worst | None = None  # data on which the result is not finite
    remedy: RemedyKind | None = None  # the kind of change that works around it, if that could be a clue to its cause
    fails_in: str = ""  # the latest release that was seen to fail
    fixed_in: str = ""

    @property
    def shows_on_any_data(self) -> bool:
        """Zeros hide most wrong numbers, and small activations those that are added to a bias."""
        return all(data in (self.shows_on or ()) for data, scale in ORDINARY_DATA.items() if scale >= 1)

    @property
    def needs_special_data(self) -> bool:
        return self.shows_on is not None and not any(ORDINARY_DATA.get(data) for data in self.shows_on)

"""What experiments showed about a finding. Its family and its rank are derived from these alone."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import msgspec

from fuzz.backends.code import Part
from fuzz.backends.messages import Frame
from fuzz.case.outcomes import Outcome
from fuzz.case.remedy import RemedyKind

KEY = "cause"  # in a finding's details
REFRESHED = "refreshed"  # likewise: present once a replay has rewritten them


class Condition(StrEnum):
    """Something about a case that one edit takes away. Where several edits cure it, the first here explains most."""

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
    FLEXIBLE = "dynamic"
    STATE = "state"
    SIZE_1 = "size1"
    OPTION = "option"


_CONDITIONS = {
    Condition.EMPTY: "an empty tensor",
    Condition.RANK_0: "a tensor without axes",
    Condition.NONFINITE: "an infinity or a NaN",
    Condition.BROADCAST: "an operand that broadcasts",
    Condition.NEGATIVE_AXIS: "a negative axis or index",
    Condition.DTYPE: "an integer or bool tensor",
    Condition.HALF: "a float16 tensor",
    Condition.WHOLE_NUMBER: "a scalar written as an integer",
    Condition.ARGUMENT: "the argument {}",
    Condition.RANK: "a tensor with too few axes, as without a batch",
    Condition.CONSTANT: "operands that are all constants",
    Condition.RUN_TIME_WEIGHT: "a weight that is fed at run time",
    Condition.FLEXIBLE: "a flexible axis",
    Condition.STATE: "a buffer that is kept from call to call",
    Condition.SIZE_1: "an axis of size 1",
    Condition.OPTION: "the option {}",
}


class Need(msgspec.Struct, frozen=True, omit_defaults=True):
    """The fault goes away without this."""

    condition: Condition
    name: str = ""  # of the argument or the option

    @property
    def word(self) -> str:
        return self.name or self.condition

    @property
    def text(self) -> str:
        return _CONDITIONS[self.condition].format(self.name)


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
    SETTING = "setting"
    INNER_OUTPUT = "inner_output"
    ONE_PIECE = "one_piece"
    LONG = "long"
    RAW_SPELLING = "torch_ops"
    DEBUG_SWITCH = "debug_switch"

    @property
    def text(self) -> str:
        return _ODDITIES[self]


_ODDITIES = {
    Oddity.EMPTY: "an empty tensor",
    Oddity.RANK_0: "a tensor without axes",
    Oddity.NONFINITE: "an infinity or a NaN in the data",
    Oddity.CONSTANT: "an op that reads no real input",
    Oddity.SIZE_1: "axes of size 1",
    Oddity.WIDENING: "an operand that widens the result",
    Oddity.RUN_TIME_WEIGHT: "a weight that is fed at run time",
    Oddity.DTYPE: "a dtype other than float32",
    Oddity.BOOLS: "arithmetic on bools",
    Oddity.MIXED: "operands of different dtypes",
    Oddity.ARGUMENT: "an argument that is seldom given",
    Oddity.RANK: "an unusual rank",
    Oddity.SETTING: "a setting other than the default",
    Oddity.INNER_OUTPUT: "a second use of a value inside the pattern",
    Oddity.ONE_PIECE: "a split into one piece",
    Oddity.LONG: "a long pattern of plain ops",
    Oddity.RAW_SPELLING: "shows only through a torch.ops spelling",
    Oddity.DEBUG_SWITCH: "at this size, shows only under a debugging switch",
}


class Worst(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a case gives on some ordinary data."""

    data: str  # for people, such as "small activations"
    detail: str
    relative: float  # the largest difference, as a share of the largest element on either side
    nonfinite: bool = False  # the backend gives an infinity or a NaN where eager does not
    inputs: dict[str, list[float]] = {}  # flat; left out if they are the case's own, or many


class Facts(msgspec.Struct, frozen=True, omit_defaults=True):
    """All but the last few describe the shortest beginning of the program that is wrong."""

    op: str  # the first step that is wrong
    outcome: Outcome
    rough: str  # the family that one run suggests, without any experiment
    graph_pass: str = ""
    owner: str = ""  # what its cause is named after, if not its backend: a delegate, or a backend with the same code
    limit: str = ""  # the declared limit that the program is outside of
    named: str = ""  # a rule's name for the symptom
    exception: str = ""
    gist: str = ""
    check: str = ""  # the shared check that raised, as the backend's `Code` calls it
    lowering: str = ""  # the backend's function that translates the step
    place: Frame | None = None  # the innermost frame but for helpers, or else where the lines that only it runs begin
    part: Part | None = None  # what `place` is
    needs: tuple[Need, ...] = ()
    promotes: str = ""  # "int" or "bool", if torch converts such operands for this whole class of ops
    through_view: bool = False
    layer: bool = False  # some step is what a plain `nn` layer calls
    oddities: tuple[Oddity, ...] = ()
    worst: Worst | None = None
    breaks: Worst | None = None  # data on which it is not even finite
    remedy: RemedyKind | None = None  # the kind of change that works round it
    fails_in: str = ""  # the latest release that was seen to fail
    fixed_in: str = ""


def facts_in(details: Mapping[str, Any]) -> Facts | None:
    """None for details from before there were facts, or if they cannot be read."""
    try:
        return msgspec.convert(details[KEY], Facts) if KEY in details else None
    except msgspec.ValidationError:
        return None


def as_details(facts: Facts) -> dict[str, Any]:
    return {KEY: msgspec.json.decode(msgspec.json.encode(facts))}

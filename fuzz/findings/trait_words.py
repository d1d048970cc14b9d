"""The one table that puts a notable property of a case into words.

A property may be stored under three names: as a trait of a trigger's step, as a `Condition` that the fault needs, and
as an `Oddity` that lowers its rank.
"""

from dataclasses import dataclass

from fuzz.findings.facts import Condition, Need, Oddity
from fuzz.findings.trigger import CHANNELS_LAST, EXPANDED, INSIDE, NAMED, PARAMETER, STRIDED, THROUGH_VIEW


@dataclass(frozen=True)
class _Row:
    words: str
    operand: str = ""  # the step's trait, if it describes an operand
    argument: str = ""  # the step's trait, if it describes anything else
    condition: Condition | None = None
    oddity: Oddity | None = None


_TABLE = (
    # Shapes
    _Row("an empty tensor", operand="empty", condition=Condition.EMPTY, oddity=Oddity.EMPTY),
    _Row("a 0-dim tensor", operand="rank0", condition=Condition.RANK_0, oddity=Oddity.RANK_0),
    _Row("a dynamic shape", operand="dynamic", condition=Condition.DYNAMIC_SHAPE),
    _Row("a size read at run time", operand="size"),
    _Row("an axis of size 1", condition=Condition.SIZE_1, oddity=Oddity.SIZE_1),
    _Row("an operand that broadcasts", condition=Condition.BROADCAST),
    _Row("an operand that widens the result", oddity=Oddity.WIDENING),
    _Row("a tensor with too few axes, as without a batch", condition=Condition.RANK),
    _Row("an unusual rank", oddity=Oddity.RANK),
    _Row("a tensor that is not contiguous", operand=STRIDED, condition=Condition.LAYOUT),
    _Row("a channels-last tensor", operand=CHANNELS_LAST),
    _Row("an expanded tensor", operand=EXPANDED),
    _Row("a transposed, sliced or expanded tensor", oddity=Oddity.LAYOUT),
    # Dtypes
    _Row("a bool tensor", operand="bool"),
    _Row("an integer tensor", operand="int"),
    _Row("a complex tensor", operand="complex"),
    _Row("a float16 tensor", operand="f16", condition=Condition.HALF),
    _Row("a bfloat16 tensor", operand="bf16"),
    _Row("an 8-bit or 16-bit integer tensor", operand="smallint"),
    _Row("a float64 tensor", operand="f64"),
    _Row("an integer or bool tensor", condition=Condition.DTYPE),
    _Row("a dtype other than float32", oddity=Oddity.DTYPE),
    _Row("arithmetic on bools", oddity=Oddity.BOOLS),
    _Row("operands of different dtypes", oddity=Oddity.MIXED),
    # Values, and where they come from
    _Row("an infinity or NaN", operand="nonfinite", condition=Condition.NONFINITE, oddity=Oddity.NONFINITE),
    _Row("all-constant operands", operand="const", condition=Condition.CONSTANT, oddity=Oddity.CONSTANT),
    _Row("a state buffer", operand="state", condition=Condition.STATE),
    _Row("a weight with a certain name", operand=NAMED, condition=Condition.NAME),
    _Row("a parameter", operand=PARAMETER, condition=Condition.PARAMETER),
    _Row("a weight that is fed at run time", condition=Condition.RUN_TIME_WEIGHT, oddity=Oddity.RUN_TIME_WEIGHT),
    # Arguments
    _Row("a negative axis", argument="negdim", condition=Condition.NEGATIVE_AXIS),
    _Row("`dtype=bool`", argument="dtype_bool"),
    _Row("an integer `dtype`", argument="dtype_int"),
    _Row("a scalar written as an integer", condition=Condition.WHOLE_NUMBER),
    _Row("the argument {}", condition=Condition.ARGUMENT),
    _Row("an argument that is seldom given", oddity=Oddity.ARGUMENT),
    # The program
    _Row("a write through a view", argument=THROUGH_VIEW),
    _Row("a second use of a value inside the pattern", oddity=Oddity.INNER_OUTPUT),
    _Row("a split into one piece", oddity=Oddity.ONE_PIECE),
    _Row("a long pattern of plain ops", oddity=Oddity.LONG),
    _Row("a use that the backend's docs exclude, so only a check is missing", oddity=Oddity.UNDOCUMENTED),
    _Row("a call that only `torch.ops` can make", oddity=Oddity.RAW_SPELLING),
    # The backend's options
    _Row("quantisation by the backend's own quantiser", condition=Condition.QUANTISED),
    _Row("the option {}", condition=Condition.OPTION),
    _Row("a setting other than the default", oddity=Oddity.SETTING),
    _Row("a debugging switch, without which it does not show at this size", oddity=Oddity.DEBUG_SWITCH),
)
_BY_TRAIT = {trait: row for row in _TABLE if (trait := row.operand or row.argument)}
_BY_CONDITION = {row.condition: row for row in _TABLE if row.condition}
_BY_ODDITY = {row.oddity: row for row in _TABLE if row.oddity}

#: Arguments whose value is a word. Their trait is the argument's name and that word, as in `mode_reflect`.
_MODE_ARGUMENTS = ("approximate", "indexing", "mode", "padding", "reduce", "rounding_mode")


def describes_operand(trait: str) -> bool:
    return trait in _BY_TRAIT and bool(_BY_TRAIT[trait].operand)


def trait_words(trait: str) -> str:
    """A trait that is not in the table names an argument that the step gives."""
    if trait in _BY_TRAIT:
        return _BY_TRAIT[trait].words
    if trait.startswith(INSIDE):
        return f"`{trait.removeprefix(INSIDE)}` in its body"
    argument, _, value = trait.rpartition("_")
    if argument in _MODE_ARGUMENTS and value not in ("idx", "mode", "value"):  # as in `padding_idx`
        return f'`{argument}="{value}"`'
    return f"`{trait}`"


def need_words(need: Need) -> str:
    return _BY_CONDITION[need.condition].words.format(need.name)


def oddity_words(oddity: Oddity) -> str:
    return _BY_ODDITY[oddity].words

"""The record that says how a kernel rounds. `rounding_table.py` has one for each kernel."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class Error(enum.StrEnum):
    """What a correct backend's error is proportional to."""

    NONE = enum.auto()  # it only moves, selects, compares or rounds
    RELATIVE = enum.auto()  # its operands and its result
    #: Also 1: tanh, log and their like are accurate to an epsilon, however small their result. Unless it is
    #: pointwise, also the largest operand element that the result's element is computed from.
    ABSOLUTE = enum.auto()
    UNIT = enum.auto()  # also 1, however large its operands: a masked score has no share in a softmax
    OPERANDS = enum.auto()  # also the sizes of its two operands, which it adds and takes away
    #: Also its first operand, which multiplies a slope that is accurate to an epsilon. Unless it is pointwise, that
    #: slope is a sum over its other operands, and is only accurate to an epsilon of the largest.
    GRADIENT = enum.auto()
    PARTS = enum.auto()  # that of torch's decomposition, where it has one, and otherwise absolute


class Terms(enum.StrEnum):
    """How many operand elements meet in one element of the result. The error grows with the square root."""

    ONE = enum.auto()
    SHARE = enum.auto()  # the largest operand's elements, shared out among the result's
    AXIS = enum.auto()  # the longest axis
    WINDOW = enum.auto()  # a filter's elements


class Intermediate(enum.StrEnum):
    """The largest value that a plain way to compute it passes through."""

    RESULT = enum.auto()
    SUM = enum.auto()
    SQUARES = enum.auto()  # a sum of products of two
    PRODUCT = enum.auto()
    EXPONENTIAL = enum.auto()
    SOFTMAX = enum.auto()  # the exponential of the largest element along the axis that its second argument names


class Specials(enum.StrEnum):
    """Which values that are not finite it treats alike on every backend."""

    NONE = enum.auto()
    INFINITY = enum.auto()  # as long as no NaN comes of it
    ALL = enum.auto()  # as IEEE 754 says, or by only moving them


class Ties(enum.StrEnum):
    """Where its result names one of several equal elements, which is unspecified."""

    NONE = enum.auto()
    INDICES = enum.auto()  # the result is indices
    SECOND = enum.auto()  # the second result is, in the overloads that have two


@dataclass(frozen=True)
class Rounding:
    """Every default is the widest allowance."""

    error: Error = Error.ABSOLUTE
    terms: Terms = Terms.SHARE
    overflow: Intermediate = Intermediate.SQUARES
    specials: Specials = Specials.NONE
    ties: Ties = Ties.NONE
    pointwise: bool = False  # even if torch does not tag it so
    scales_with_operands: bool = False  # its absolute error is that of a factor or a weight, such as GELU's gate
    sized_by_values: bool = False  # even if torch does not tag it so
    loses_zero_sign: bool = False  # though it is exact, as a minimum that is taken as a negated maximum does
    casts: bool = False  # its last operand, which is undefined for a value that an integer result cannot hold
    cuts_floats: bool = False  # an integer result is cut from floats, which libraries round in different ways
    reorders_factors: bool = False  # each order of its products and sums overflows for other operands, eager's too
    takes_masks: bool = False  # models give it the lowest finite number, on purpose
    has_coordinates: bool = False  # its last tensor operand holds floats that say where to read or write
    whole_exponent: bool = False  # a second operand that is a whole number must stay one, or a negative base gives NaN
    unordered: Callable[[Any, dict[str, Any]], bool] | None = None  # whether these arguments leave the order open
    if_complex: "Rounding | None" = None  # what holds instead when an operand is complex

"""What was tried against a fault, and what worked. Standard library only."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any


class RemedyKind(StrEnum):
    """Least invasive first. Those in `SETTINGS` change how the backend is called, the others the program."""

    SKIP_PASS = "skip_pass"
    KEEP_FP32 = "keep_fp32"
    POSITIVE_ARGUMENTS = "positive_arguments"
    OMITTED_ARGUMENTS = "omitted_arguments"
    TYPED_SCALARS = "typed_scalars"
    CONTIGUOUS = "contiguous"
    PROMOTION = "promotion"
    RESULT_CAST = "result_cast"
    LEADING_AXIS = "leading_axis"
    MATRIX_AXES = "matrix_axes"
    BROADCAST = "broadcast"
    FACTORS_APART = "factors_apart"
    PADDING_APART = "padding_apart"
    INDEXED_PART = "indexed_part"
    FLATTEN_FIRST = "flatten_first"
    RESULT_SHAPE = "result_shape"
    DROP = "drop"
    DROP_MARKERS = "drop_markers"
    TWIN = "twin"
    BOOLS_AS_NUMBERS = "bools_as_numbers"
    SCALARS_AS_TENSORS = "scalars_as_tensors"
    CLAMP_CONSTANT = "clamp_constant"
    COPY_BACK = "copy_back"
    RETURNED_VALUE = "returned_value"
    OUT_OF_PLACE = "out_of_place"
    DEFINITION = "definition"
    FOLD = "fold"
    DECOMPOSITION = "decomposition"
    COMPOSITE_PARTS = "composite_parts"
    DECOMPOSITION_AT_ANY_SIZE = "decomposition_at_any_size"
    DECOMPOSITION_IN_FULL = "decomposition_in_full"
    TARGET = "target"
    FRONTEND = "frontend"
    NO_GRAD = "no_grad"
    NO_IR_CHECK = "no_ir_check"
    UNDELEGATE = "undelegate"
    NO_DELEGATE = "no_delegate"
    FIRST_STATE = "first_state"


SETTINGS = (
    RemedyKind.SKIP_PASS,
    RemedyKind.KEEP_FP32,
    RemedyKind.TARGET,
    RemedyKind.FRONTEND,
    RemedyKind.NO_GRAD,
    RemedyKind.NO_IR_CHECK,
    RemedyKind.UNDELEGATE,
    RemedyKind.NO_DELEGATE,
    RemedyKind.FIRST_STATE,
)

_WORDS = {
    RemedyKind.SKIP_PASS: "leave out the pass {}",
    RemedyKind.KEEP_FP32: "keep {} in fp32",
    RemedyKind.POSITIVE_ARGUMENTS: "give {} no negative argument",
    RemedyKind.OMITTED_ARGUMENTS: "give {} its omitted arguments",
    RemedyKind.TYPED_SCALARS: "convert {}'s scalars to its tensor's type",
    RemedyKind.CONTIGUOUS: "make {}'s operands contiguous",
    RemedyKind.PROMOTION: "cast {}'s operands first",
    RemedyKind.RESULT_CAST: "cast {}'s result",
    RemedyKind.LEADING_AXIS: "give {}'s operand a leading axis",
    RemedyKind.MATRIX_AXES: "reshape {}'s vectors to matrices",
    RemedyKind.BROADCAST: "broadcast {}'s operands first",
    RemedyKind.FACTORS_APART: "apply {}'s factor or bias as a separate op",
    RemedyKind.PADDING_APART: "apply {}'s padding as a separate op",
    RemedyKind.INDEXED_PART: "crop {}'s source to the shape of its index",
    RemedyKind.FLATTEN_FIRST: "flatten before {}",
    RemedyKind.RESULT_SHAPE: "reshape {}'s result",
    RemedyKind.DROP: "drop what does nothing in {}",
    RemedyKind.DROP_MARKERS: "remove the profiler's record_function calls",
    RemedyKind.TWIN: "replace {} by an equivalent op",
    RemedyKind.BOOLS_AS_NUMBERS: "cast to float before {}, and back after",
    RemedyKind.SCALARS_AS_TENSORS: "pass {}'s scalars as tensors",
    RemedyKind.CLAMP_CONSTANT: "clamp {}'s constant to the range of fp16",
    RemedyKind.COPY_BACK: "compute {} out of place, and copy the result back",
    RemedyKind.RETURNED_VALUE: "use the value that {} returns, and write nothing",
    RemedyKind.OUT_OF_PLACE: "compute {} out of place",
    RemedyKind.DEFINITION: "compute {} from its definition",
    RemedyKind.FOLD: "compute {} ahead of time",
    RemedyKind.DECOMPOSITION: "replace {} by torch's decomposition",
    RemedyKind.COMPOSITE_PARTS: "replace {} by the ops that its kernel calls",
    RemedyKind.DECOMPOSITION_AT_ANY_SIZE: "replace {} by torch's decomposition, at any size",
    RemedyKind.DECOMPOSITION_IN_FULL: "replace {} by torch's decomposition, written out in full",
    RemedyKind.UNDELEGATE: "keep {} out of the delegate",
    RemedyKind.TARGET: "convert for {}",
    RemedyKind.FRONTEND: "capture by {}",
    RemedyKind.NO_GRAD: "export and convert {} under torch.no_grad()",
    RemedyKind.NO_IR_CHECK: "allow ops outside {}",
    RemedyKind.NO_DELEGATE: "lower without the delegate {}",
    RemedyKind.FIRST_STATE: "start {} from the module's values",
}


@dataclass(frozen=True)
class Change:
    kind: RemedyKind
    subject: str  # the op's short name, or the setting's value: a pass, a target, a capture method
    names: tuple[str, ...] = ()  # of the backend's own ops, where the subject only counts them

    def __str__(self) -> str:
        return _WORDS[self.kind].format(self.subject)

    @property
    def gives_up(self) -> str:
        """What a last resort costs: that for which people chose the backend. Empty for any other change."""
        if self.kind == RemedyKind.NO_DELEGATE:
            return "no op runs on the delegate, which can make the model tens of times slower"
        if self.kind == RemedyKind.KEEP_FP32 and not self.names:
            return "no op stays in fp16, so float weights double in size and the Neural Engine is not used"
        return ""


@dataclass(frozen=True)
class Setting:
    """A change of options that a backend offers as a remedy."""

    change: Change
    options: Mapping[str, str]  # those of the spec that it changes
    lines: str  # with which a user does the same
    #: Settings that ask less of the user, mildest first. They are tried if this one works.
    milder: tuple[Setting, ...] = ()


@dataclass(frozen=True)
class RemedyTrial:
    changes: tuple[Change, ...]
    outcome: str  # an `Outcome`: what the backend did with them, on the case's data or on other data

    def __str__(self) -> str:
        return f"{', then '.join(map(str, self.changes))} ({self.outcome})"


@dataclass(frozen=True)
class Mending:
    """The result of a search for a remedy. True if one was found."""

    #: The remedy. The first change is to the op or setting at fault; any others are to the ops that it brought in.
    changes: tuple[Change, ...] = ()
    lines: str = ""  # Python to paste: the program as rewritten, or the converter's arguments
    tried: tuple[RemedyTrial, ...] = ()  # what did not work
    values_checked: bool = False  # a mock shows only that the remedy runs, with the right shapes
    runs: int = field(default=0, compare=False)  # how often the search ran the backend
    #: Whether the remedy was tried as it is printed, in every call and over each range. If not, it has no lines.
    lines_checked: bool = field(default=False, kw_only=True)

    def __bool__(self) -> bool:
        return bool(self.changes)

    @property
    def is_last_resort(self) -> bool:
        return any(change.gives_up for change in self.changes)

    def __str__(self) -> str:
        if self.changes:
            changes = ", then ".join(map(str, self.changes)) + (", as a last resort" if self.is_last_resort else "")
            if not self.lines_checked:
                return f"{changes} (not checked)"
            return changes if self.values_checked else f"{changes} (values were not checked)"
        return f"no remedy works; tried: {'; '.join(map(str, self.tried))}" if self.tried else "no remedy applies"

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "runs"}

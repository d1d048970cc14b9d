"""Finds the op with which a user's own conversion goes wrong, by converting its captured program cut short.

This needs no recording, so it works where only the model itself shows a failure. The evidence is two conversions: cut
after the op it fails, and cut before the op it does not. Finding them takes a logarithmic number of conversions.
"""

import bisect
import math
import re
from dataclasses import dataclass

from fuzz.backends.cutting.request import CapturedOp
from fuzz.diagnose.model.cuts import Cuts
from fuzz.eager.places import line_of

_NEIGHBOURS = 3  # how many shorter cuts are tried in place of one that gives no values to compare
_NO_OP = "It fails in the same way with every op cut off, so its inputs or the converter's arguments are at fault."
_OUTPUTS = (
    "The same ops do not fail if their results are returned as a plain tuple, each once, and the converter gets no "
    "argument about outputs."
)


@dataclass(frozen=True)
class Located:
    culprit: str  # an op, "inputs" or "outputs"
    ops: list[CapturedOp]  # that take part, the culprit first
    evidence: str  # for the user

    @property
    def places(self) -> list[str]:
        """One for each source line, since the ops in a branch may have only the line of the branch."""
        by_line: dict[str, str] = {}
        for place in filter(None, (inner.place for op in self.ops for inner in op.with_inner())):
            by_line.setdefault(line_of(place) or place, place)
        return list(by_line.values())


def locate(cuts: Cuts) -> Located | None:
    """None if the program cannot be cut, or fails in another way once it is."""
    if not cuts.ops:
        return None
    return _locate_failure(cuts) if cuts.verdict.failure else _locate_difference(cuts)


def _locate_failure(cuts: Cuts) -> Located | None:
    total = len(cuts.ops)
    count = bisect.bisect_left(range(total), True, key=cuts.fails_alike)
    if count == 0:
        return Located("inputs", [], _NO_OP)
    if count < total or cuts.fails_alike(total):
        return _innermost(cuts, count - 1)
    return None if cuts.failure(total) else Located("outputs", cuts.ops[-1:], _OUTPUTS)


def _innermost(cuts: Cuts, index: int, inside: str = "") -> Located:
    """The op at this index or, if one of its bodies is at fault on its own, the op in that body."""
    op = cuts.ops[index]
    for number in range(len(op.bodies)):
        inlined = cuts.with_inlined(index, number)
        body = range(index, index + 1 + len(inlined.ops) - len(cuts.ops)) if inlined.ops else range(0)
        if (inner := _at_fault_in(inlined, body)) is not None:
            return _innermost(inlined, inner, f" It is inside the {op.name} at {op.place}.")
    evidence = f"Your model fails if it is cut off after this {op.name}. Cut off before, that failure is gone."
    return Located(op.name, [op], evidence + inside)


def _at_fault_in(cuts: Cuts, body: range) -> int | None:
    """Outside its branch an op may fail in other words. It then counts if the model's own error names it."""
    if body and cuts.fails_alike(body.stop):
        return bisect.bisect_left(range(body.stop), True, lo=body.start + 1, key=cuts.fails_alike) - 1
    words = re.findall(r"\w+", cuts.verdict.detail)
    named = (index for index in body if cuts.ops[index].name in words)
    return next((index for index in named if cuts.failure(index + 1) and not cuts.failure(index)), None)


def _locate_difference(cuts: Cuts) -> Located | None:
    total = len(cuts.ops)
    whole = cuts.difference(total)
    if whole is None or not whole.size:
        return None
    size = min(whole.size, 1)
    threshold = min(math.sqrt(cuts.noise * size), size / 2)  # as far from the noise as from the fault

    def is_wrong(count: int) -> bool:
        difference = cuts.difference(_comparable(cuts, count))
        return difference is not None and difference.size > threshold

    count = bisect.bisect_left(range(total), True, key=is_wrong)
    if count == 0:
        return Located("inputs", [], _NO_OP)
    earlier = _comparable(cuts, count - 1)
    before, after = cuts.difference(earlier), cuts.difference(count)
    if after is None or (before and before.size > after.size / 2):  # an error that grows slowly has no one op
        return None
    suspects = cuts.ops[earlier:count][::-1]
    which = f"this {suspects[0].name}" if len(suspects) == 1 else f"these {len(suspects)} ops"
    if before is None:
        rest = "it gives no values"
    else:
        rest = f"no value is off by more than {before.size:.2g} of its size" if before.size else "it is exact"
    evidence = f"If your model is cut off after {which}, {after.text}. Cut off before, {rest}."
    return Located(suspects[0].name, [*suspects, *filter(None, [after.producer])], evidence)


def _comparable(cuts: Cuts, count: int) -> int:
    """The longest cut, up to this one, that gives values. A converter may refuse some value as an output."""
    nearest = range(count, max(count - _NEIGHBOURS, 0) - 1, -1)
    return next((cut for cut in nearest if cuts.difference(cut) is not None), count)

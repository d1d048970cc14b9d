"""A cut as it goes over the wire. Standard library only."""

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cut:
    """Keeps the first ops of the captured program. Its outputs become the values that the other ops would have read."""

    #: How many ops stay. With None, nothing is converted, and the reply only lists the ops.
    ops: int | None = None
    #: The index of a call. Nothing is converted: the reply has the cut program's ops, and as `captured` what it gives
    #: on torch in that call.
    on_torch: int | None = None
    #: Done first, in order: the op at the first index is replaced by its body at the second. Exported programs only.
    inlined: list[tuple[int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class CapturedOp:
    """One op of a captured program. A branch or a loop is one op."""

    name: str  # as `pad` or `cond`
    place: str  # the user's source line and module
    bodies: list[list["CapturedOp"]] = field(default_factory=list)  # each branch, or the parts of a loop
    outputs: list[int] = field(default_factory=list)  # the indices of the cut program's outputs that it computes

    def with_inner(self) -> Iterator["CapturedOp"]:
        yield self
        for body in self.bodies:
            for op in body:
                yield from op.with_inner()

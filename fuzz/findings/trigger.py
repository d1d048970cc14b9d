"""What in a program causes a fault to show: its steps, what is notable about each, and how they are connected.

The reducer removes every trait that it can, so those that a reduced case still has are essential.
"""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from fuzz.case.model import Case, Step
from fuzz.case.stand_ins import STAND_IN_NAMES

#: The trait of a step that writes into memory which another value shares.
THROUGH_VIEW = "view"
#: The traits of a step with an operand that is not contiguous. The first stands for any layout.
LAYOUTS = STRIDED, CHANNELS_LAST, EXPANDED = "strided", "channels_last", "expanded"
#: The traits of a step that reads a constant with a name, and one that is a parameter.
NAMED, PARAMETER = "named", "parameter"
#: Followed by an op's name, the trait of a `cond` or a loop that has this op in a body.
INSIDE = "inside_"


@dataclass(frozen=True)
class Node:
    """A step as a trigger sees it, written `sub.alpha` or `flatten.rank0`."""

    op: str  # without its overload; with one final underscore if it writes
    traits: tuple[str, ...] = ()  # sorted
    place: int = field(default=0, compare=False)  # its index among the case's steps

    @property
    def stands_in(self) -> bool:
        """Whether the reducer may have put it there in place of any producer or consumer."""
        return self.op in STAND_IN_NAMES and THROUGH_VIEW not in self.traits

    def covers(self, known: "Node") -> bool:
        """Whether this step matches a known finding's: the same op, with at least its traits."""
        any_write = THROUGH_VIEW in known.traits and known.op in STAND_IN_NAMES
        needed = {*known.traits} - ({"rank0"} if any_write else set())  # the simplest view of a vector is 0-dim
        if not {*self.traits}.isdisjoint(LAYOUTS):  # with fewer axes, a channels-last tensor is only transposed
            needed.discard(STRIDED)
        return (any_write or known.op in (self.op, self.op.removesuffix("_"))) and needed <= {*self.traits}

    def __str__(self) -> str:
        return ".".join([self.op, *self.traits])


@dataclass(frozen=True)
class Trigger:
    steps: tuple[Node, ...] = ()
    feeds: frozenset[tuple[int, int]] = frozenset()  # pairs of indices: the second step reads a result of the first
    reads: Mapping[int, frozenset[str]] = field(default_factory=dict, compare=False, repr=False)  # operands, by index
    settings: tuple[str, ...] = ()  # the words of the backend's options that have a grammar

    @functools.cached_property
    def essential(self) -> list[Node]:
        """Without the stand-ins, unless they are all that there is."""
        return [node for node in self.steps if not node.stands_in] or list(self.steps)

    @property
    def is_one_step(self) -> bool:
        return len(self.essential) == 1

    def find_in(self, other: "Trigger") -> int | None:
        """If `other` has all of our essential steps, connected in the same way, the index of the last of them."""
        wanted, chosen = self.essential, list[Node]()
        options = [[node for node in other.steps if node.covers(known)] for known in wanted]

        def extend() -> bool:
            if len(chosen) == len(wanted):
                return True
            known = wanted[len(chosen)]
            for found in options[len(chosen)]:
                pairs = zip(wanted, chosen, strict=False)
                if all(self._kept(ours.place, known.place, other, theirs.place, found.place) for ours, theirs in pairs):
                    chosen.append(found)
                    if extend():
                        return True
                    chosen.pop()
            return False

        may_hold = wanted and all(options) and {*self.settings} <= {*other.settings}
        return chosen[-1].place if may_hold and extend() else None

    def _kept(self, first: int, second: int, other: "Trigger", their_first: int, their_second: int) -> bool:
        """Whether two steps of the other are connected at least as closely as two of ours."""
        if their_first == their_second:
            return False
        if (first, second) in self.feeds:
            return (their_first, their_second) in other.feeds
        if self._leads(first, second):
            return other._leads(their_first, their_second)
        return not self._share(first, second) or other._share(their_first, their_second)

    def _leads(self, first: int, second: int) -> bool:
        reached = {first}
        for producer, consumer in sorted(self.feeds):
            if producer in reached:
                reached.add(consumer)
        return second in reached

    def _share(self, first: int, second: int) -> bool:
        return not self.reads[first].isdisjoint(self.reads[second])


def trigger_from(case: Case, nodes: Iterable[Node], settings: tuple[str, ...] = ()) -> Trigger:
    """The trigger made of these steps, connected as they are in the case."""
    steps = tuple(nodes)
    reads = {node.place: frozenset(case.steps[node.place].operands) for node in steps}
    producers = {name: node.place for node in steps for name in case.steps[node.place].outs}
    feeds = {(producers[name], index) for index, names in reads.items() for name in names if name in producers}
    return Trigger(steps, frozenset(feeds), reads, settings)


def notable_indices(case: Case) -> list[int]:
    """The indices of all steps but those that only weight an output for the backward pass."""
    tracked = case.tracked
    return [index for index, step in enumerate(case.steps) if not (tracked and _is_weight(step, case, tracked))]


def _is_weight(step: Step, case: Case, tracked: list[str]) -> bool:
    if step.name != "mul" or step.outs[0] not in case.outputs:
        return False
    leaves = [name for name in step.operands if name in case.tensors]
    return len(step.operands) == 2 and len(leaves) == 1 and leaves[0] not in tracked

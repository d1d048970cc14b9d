"""Which ops a finding counts against. An op that is only a bystander in its reproducer is not one of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from fuzz.findings.record import FindingRecord, TriggerStep
from fuzz.findings.states import OnRuntime, State, is_fixed_upstream
from fuzz.findings.trigger import LAYOUTS, Node

#: The traits that one of the reducer's stand-in steps can have. Any other shows that the step itself is needed.
_STAND_IN_TRAITS = frozenset([*"bool complex const dynamic empty f64 int nonfinite rank0 size view".split(), *LAYOUTS])
#: A producer with one of these traits may be there only to pass that property on.
_PASSED_ON = frozenset({"const", "dynamic", "empty", *LAYOUTS})


@dataclass(frozen=True)
class OpBlame:
    op: str
    traits: tuple[str, ...]
    finding: FindingRecord
    graph_pass: str = ""  # the pass that goes wrong on a pattern which contains the op
    before: tuple[str, ...] = ()  # the other ops that the failure needs, ahead of this one
    after: tuple[str, ...] = ()


def is_live(row: Mapping[str, str]) -> bool:
    """Whether a finding still counts: people still meet it, and the vendor's runtime has not disproved it."""
    return (row["state"] != State.FIXED or is_fixed_upstream(row)) and row["on_runtime"] != OnRuntime.CONTRADICTED


def blames(findings: Iterable[FindingRecord]) -> list[OpBlame]:
    """At most one for each op of each finding.

    The op at which a program first goes wrong is blamed, unless the op before it is seen to break several others.
    For a graph pass, every op of its pattern is blamed.
    """
    triggers = [(finding, finding.trigger_steps) for finding in findings if not finding.is_torchs_fault]
    broken_consumers = defaultdict(set)
    for finding, steps in triggers:
        if _suspects_producer(steps, finding.culprit):
            broken_consumers[finding.backend_name, steps[0].op].add(steps[1].op)
    found = []
    for finding, steps in triggers:
        needed, culprit = _needed_indices(steps, finding.culprit), _culprit_index(steps, finding.culprit)
        if _suspects_producer(steps, finding.culprit) and len(broken_consumers[finding.backend_name, steps[0].op]) > 1:
            blamed = [0]
        else:
            blamed = needed if culprit is None else [culprit]
        graph_pass = finding.culprit if culprit is None else ""
        for op, index in {steps[index].op: index for index in blamed}.items():
            others = sorted({*needed, culprit or index} - {index})
            before = tuple(steps[other].op for other in others if other < index)
            after = tuple(steps[other].op for other in others if other > index)
            found.append(OpBlame(op, steps[index].traits, finding, graph_pass, before, after))
    return found


def _needed_indices(steps: Sequence[TriggerStep], culprit: str) -> list[int]:
    """All steps but the reducer's stand-ins, which it writes with no optional argument."""
    needed = [
        index
        for index, step in enumerate(steps)
        if not (Node(step.op).stands_in and _STAND_IN_TRAITS.issuperset(step.traits))
    ]
    if not needed and _culprit_index(steps, culprit) is None:
        return list(range(len(steps)))
    return needed


def _culprit_index(steps: Sequence[TriggerStep], culprit: str) -> int | None:
    """None if the culprit is a graph pass."""
    return max((index for index, step in enumerate(steps) if step.op == culprit), default=None)


def _suspects_producer(steps: Sequence[TriggerStep], culprit: str) -> bool:
    """Whether there are two steps, and neither the first one's recorded value nor a stand-in could replace it."""
    if len(steps) != 2 or _culprit_index(steps, culprit) is None or 0 not in _needed_indices(steps, culprit):
        return False
    return _PASSED_ON.isdisjoint(steps[0].traits)

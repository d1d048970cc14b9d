"""Which ops a finding counts against. An op that is only a bystander in its reproducer is not one of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fuzz.case.model import Finding
from fuzz.findings.states import OnRuntime, State
from fuzz.findings.trigger import Node

#: Traits that say what an operand is, where the others name an argument.
OPERAND_TRAITS = frozenset("bool complex const dynamic empty f64 int nonfinite rank0 size view".split())
#: A producer with one of these may be there only to hand that property on.
_HANDED_ON = frozenset({"const", "dynamic", "empty"})


@dataclass(frozen=True)
class Seen:
    """What is stored about a finding, as far as it bears on an op."""

    signature: str
    backend: str  # its name and every option
    version: str
    outcome: str
    culprit: str  # an op or a graph pass
    steps: tuple[tuple[str, tuple[str, ...]], ...]  # each one's op, as a case spells it, and its traits
    program: str
    summary: str

    @property
    def name(self) -> str:
        return Finding(backend=self.backend).backend_name


@dataclass(frozen=True)
class Blame:
    op: str
    traits: tuple[str, ...]
    seen: Seen
    graph_pass: str = ""  # that goes wrong on a pattern which holds the op
    before: tuple[str, ...] = ()  # the other ops that the failure needs, ahead of this one
    after: tuple[str, ...] = ()


def is_live(row: Mapping[str, str]) -> bool:
    """Whether a finding still counts: it is not fixed, and the vendor's runtime has not shown it to be false."""
    return row["state"] != State.FIXED and row["on_runtime"] != OnRuntime.CONTRADICTED


def seen_in(row: Mapping[str, str], details: Mapping[str, Any]) -> Seen:
    """Where a finding's details are lost, its row will do."""
    record = {**row, **details, "signature": row["signature"]}
    ops = str(record.get("ops") or "").split()
    spelled = {op.strip("_"): op for op in ops if op.startswith("_")}
    steps = [(spelled.get(node.op.strip("_"), node.op), node.traits) for node in _nodes(record)]
    text = {key: str(record.get(key) or "") for key in Seen.__dataclass_fields__ if key != "steps"}
    return Seen(**text, steps=tuple(steps if ops and steps else ((op, ()) for op in ops)))


def _nodes(record: Mapping[str, Any]) -> list[Node]:
    """The first release stored no facts, and wrote each step as its op and traits with dots between."""
    try:
        if record.get("facts"):
            return [Node(step["op"], tuple(step["traits"])) for step in record["facts"]["steps"]]
        return [Node(op, tuple(traits)) for op, *traits in (step.split(".") for step in record.get("trigger") or ())]
    except (AttributeError, KeyError, TypeError):  # edited by hand; the ops alone still say whom to blame
        return []


def blames(findings: Iterable[Seen]) -> list[Blame]:
    """At most one for each op of each finding.

    The op at which a program first goes wrong is blamed, unless it follows one that is seen to spoil several others.
    For a graph pass, every op of its pattern is.
    """
    findings = list(findings)
    victims = defaultdict(set)
    for seen in findings:
        if (place := _producer(seen)) is not None:
            victims[seen.name, seen.steps[place][0]].add(seen.steps[place + 1][0])
    found = []
    for seen in findings:
        needed = _needed(seen)
        producer, culprit = _producer(seen), _culprit(seen)
        if producer is not None and len(victims[seen.name, seen.steps[producer][0]]) > 1:
            places = [producer]
        else:
            places = needed if culprit is None else [culprit]
        for op, place in {seen.steps[place][0]: place for place in places}.items():
            others = {other: seen.steps[other][0] for other in sorted({*needed, culprit or place} - {place})}
            before = tuple(name for other, name in others.items() if other < place)
            after = tuple(name for other, name in others.items() if other > place)
            found.append(Blame(op, seen.steps[place][1], seen, seen.culprit if culprit is None else "", before, after))
    return found


def _needed(seen: Seen) -> list[int]:
    """The places of all steps but the reducer's stand-ins, which it writes with no optional argument."""
    kept = [
        place
        for place, (op, traits) in enumerate(seen.steps)
        if not (Node(op).stands_in and OPERAND_TRAITS.issuperset(traits))
    ]
    return kept or ([] if _culprit(seen) is not None else list(range(len(seen.steps))))


def _culprit(seen: Seen) -> int | None:
    return max((place for place, (op, _) in enumerate(seen.steps) if op == seen.culprit), default=None)


def _producer(seen: Seen) -> int | None:
    """In a failure of two steps, the first, if neither its recorded value nor a stand-in would do in its place."""
    if len(seen.steps) != 2 or _culprit(seen) is None or 0 not in _needed(seen):
        return None
    return 0 if _HANDED_ON.isdisjoint(seen.steps[0][1]) else None

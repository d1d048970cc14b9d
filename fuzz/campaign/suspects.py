"""The failures that wait to be reduced: which comes next, and how much of a campaign's time they may take."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from fuzz.campaign.events import Tally
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.findings.identity import Identity
from fuzz.findings.leads import Lead
from fuzz.findings.record import FindingRecord
from fuzz.findings.symptom import Symptom
from fuzz.runner.aim import Choice, Mark
from fuzz.runner.replies import Hit


class Promise(IntEnum):
    """What reducing a failure is likely to give. Failures are reduced in this order."""

    NEW = 0
    FAMILIAR = 1  # it goes wrong just where a known finding does; about one in ten still has another cause
    REFUSAL = 2


#: While there are cases to run, each kind may take this many seconds, plus this share of its backend's time.
_ALLOWED = {Promise.NEW: (5, 0.4), Promise.FAMILIAR: (1, 0.05), Promise.REFUSAL: (1, 0.05)}
_SLACK = 0.2  # while all kinds together have taken less than this share, nothing waits
_DEGENERATE = frozenset({"empty", "rank0", "nonfinite", "const"})  # traits that ordinary code seldom has


@dataclass(frozen=True, eq=False)
class Suspect:
    """A failure that waits to be reduced."""

    hit: Hit
    path: Path  # its file among the pending cases
    counted_in: Tally | None = None  # the tally that counted its case under this failure's outcome
    choice: Choice | None = None  # the choice that generated its case, if this run generated it
    marks: frozenset[Mark] = frozenset()  # the goals that its case was counted as reaching
    lead: Lead | None = None
    cell: int | None = None  # the index of the sweep's cell whose outcome this failure is


class Suspects:
    """One backend's suspects. A guess at a failure's cause only orders them: nothing is merged or dropped for it."""

    def __init__(self) -> None:
        self.waiting: list[Suspect] = []
        self._reducing: dict[Suspect, Promise] = {}
        self._seconds = defaultdict[Promise, float](float)
        self._traces: dict[Symptom, set[tuple[tuple[str, str, int], ...]]] = {}  # the frames of known findings
        self._after_writes: set[Symptom] = set()  # known to come from a write beside a view, whatever the op

    def __iter__(self) -> Iterator[Suspect]:
        return iter([*self.waiting, *self._reducing])

    def __len__(self) -> int:
        return len(self.waiting) + len(self._reducing)

    def know(self, symptom: Symptom, record: FindingRecord) -> None:
        """Notes where a finding goes wrong, if that says something of its cause: a crash or a wrong op does not."""
        if record.cause and record.cause.through_view and symptom.outcome in SILENT:
            self._after_writes.add(symptom)
        if symptom.outcome == Outcome.ERROR or (record.cause and record.cause.graph_pass):
            self._traces.setdefault(symptom, set()).add(record.frames)

    def kinds_within_share(self, seconds: float) -> list[Promise]:
        """The kinds that may start now, when the backend has had this much time in all."""
        if sum(self._seconds.values()) < _SLACK * seconds:
            return list(Promise)
        return [kind for kind, (start, share) in _ALLOWED.items() if self._seconds[kind] < start + share * seconds]

    def start_next(self, kinds: list[Promise]) -> Suspect | None:
        """Skips any that a running reduction is likely to explain, so that each cause is reduced once."""
        wanted = {suspect: kind for suspect in self.waiting if (kind := self._promise_of(suspect)) in kinds}
        alike = Counter(suspect.lead and (suspect.lead.symptom, suspect.lead.op) for suspect in wanted)

        def order(suspect: Suspect) -> tuple[int, ...]:
            kind, lead = wanted[suspect], suspect.lead
            if kind == Promise.REFUSAL:  # the commonest spoils the most cases until steering has learned of it
                return kind, -alike[lead.symptom, lead.op] if lead else 0
            return kind, suspect.hit.outcome not in SILENT, _is_degenerate(suspect)

        for suspect in sorted(wanted, key=order):
            if not any(_may_explain(other.hit.identity, suspect.hit.identity) for other in self._reducing):
                self.waiting.remove(suspect)
                self._reducing[suspect] = wanted[suspect]
                return suspect
        return None

    def finish(self, suspect: Suspect, seconds: float = 0) -> None:
        self._seconds[self._reducing.pop(suspect)] += seconds

    def put_back(self, suspect: Suspect) -> None:
        self.finish(suspect)
        self.waiting.insert(0, suspect)

    def _promise_of(self, suspect: Suspect) -> Promise:
        symptom = suspect.hit.identity.symptom
        if suspect.hit.is_regression:
            return Promise.NEW
        if symptom.outcome == Outcome.UNSUPPORTED:
            return Promise.REFUSAL
        if symptom in self._after_writes and any(step.op.endswith("_") for step in suspect.hit.identity.trigger.steps):
            return Promise.FAMILIAR
        traces = self._traces.get(symptom, ())
        frames = tuple((frame.file, frame.function, frame.line) for frame in symptom.frames)
        # A failure that an earlier run left has no frames.
        return Promise.FAMILIAR if frames in traces or (traces and not frames) else Promise.NEW


def _is_degenerate(suspect: Suspect) -> bool:
    """Whether the blamed step is, or else any step."""
    steps, lead = suspect.hit.identity.trigger.steps, suspect.lead
    return any(not _DEGENERATE.isdisjoint(step.traits) for step in steps if not lead or step.place == lead.place)


def _may_explain(unreduced: Identity, other: Identity) -> bool:
    """Whether reducing the first failure could give a trigger that the other has too. It affects only the order."""
    ops = {step.op for step in unreduced.trigger.steps}
    return unreduced.symptom == other.symptom and any(step.op in ops for step in other.trigger.steps)

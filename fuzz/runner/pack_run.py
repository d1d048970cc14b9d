"""Runs one pack, and splits it where it fails.

A pack can only pass a case or leave it unchecked. Any failure of a case comes from a run of that case alone.
"""

import bisect
import itertools
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from fuzz.backends.messages import DIED, Failure, Observation, Shortfall
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.records import Unstable
from fuzz.eager.run import Run, run_case
from fuzz.findings.identity import Identity
from fuzz.findings.knowledge import Knowledge
from fuzz.findings.symptom import gist_of
from fuzz.oracle.failures import failure_verdict
from fuzz.oracle.judge import judge_call
from fuzz.oracle.verdict import Verdict
from fuzz.runner.forecast import Costs, Risks
from fuzz.runner.pack import Member, Pack, named_steps
from fuzz.runner.probe import SteeredCase, probe_steered
from fuzz.runner.replies import Probed

_TORCHS_FAULTS = (Shortfall.CAPTURE, Shortfall.EAGER)


@dataclass(eq=False)
class Entry:
    """A case of a campaign that may be packed."""

    index: int
    salt: str
    program: SteeredCase
    member: Member
    model: str
    seconds: float  # spent on it so far
    probed: Probed | None = None

    def add(self, other: Probed) -> None:
        """Adds the failures of another program to this case's report, and leaves its outcome."""
        assert self.probed is not None
        self.probed = replace(
            self.probed,
            known=[*self.probed.known, *other.known],
            other_hits=[*self.probed.other_hits, *filter(None, [other.hit])],
            unstable=self.probed.unstable or other.unstable,
        )


class PackRun:
    """Gives each entry of one pack its `probed`."""

    def __init__(self, examiner: Examiner, knowledge: Knowledge, spec: Spec, risks: Risks, costs: Costs) -> None:
        self._examiner, self._knowledge, self._spec, self._backend = examiner, knowledge, spec, resolve(spec)
        self._risks, self._costs = risks, costs
        self._breaking = 0  # members that failed alone in a way that ends a whole program
        self._broken: list[float] = []  # the seconds of each run that had to be split

    def settle(self, entries: Sequence[Entry]) -> None:
        self._run(entries)
        if len(entries) > 1:
            self._costs.packed(len(entries), self._breaking, self._broken)

    def _run(self, entries: Sequence[Entry]) -> set[Hashable]:
        """Returns the failures that have been accounted for, each as `_look_of` gives it."""
        if len(entries) == 1 and not entries[0].member.further:
            return {_look_of(self._alone(entries[0]))}
        started, pack = time.monotonic(), Pack([entry.member for entry in entries])
        self._examiner.renew_time_limit()
        first = self._examiner.observe(pack.request(self._spec), self._spec)
        answers, seconds = [first, *first.later], time.monotonic() - started
        failure = next((seen.failure for seen in answers if seen.failure and not seen.limit), None)
        if failure or not pack.is_answered_by(first):
            if len(entries) > 1:
                self._broken.append(seconds)
            return self._split(entries, pack, first, failure)
        self._costs.ran(len(entries), seconds)
        unexplained = [self._divide(entry, position, pack, answers) for position, entry in enumerate(entries)]
        for entry, verdict in zip(entries, unexplained, strict=True):
            if verdict:
                self._as_a_case(entry, pack, verdict)
                break
        return set()

    def _split(
        self, entries: Sequence[Entry], pack: Pack, first: Observation, failure: Failure | None
    ) -> set[Hashable]:
        verdict = self._verdict_on_whole(pack, first, failure)
        if len(entries) == 1:
            accounted = self._split_calls(entries[0], first, verdict)
        else:
            suspects = self._suspects(entries, pack, verdict)
            accounted = self._run(suspects) | self._run([entry for entry in entries if entry not in suspects])
        if verdict.is_finding() and _look_of(verdict) not in accounted:
            self._as_a_case(entries[0], pack, verdict)
        return accounted | {_look_of(verdict)}

    def _suspects(self, entries: Sequence[Entry], pack: Pack, verdict: Verdict) -> list[Entry]:
        """Some but not all: those that the failure points to, or a known finding, or else half of the risk."""
        members = pack.suspects(verdict.failure) if verdict.failure else []
        pointed_to = [entry for entry in entries if entry.member in members]
        if len(pointed_to) == 1:
            return pointed_to
        known = [
            entry for entry in entries if self._knowledge.explain(Identity(verdict.symptom, entry.program.trigger))
        ]
        for suspects in (known, pointed_to):
            if 0 < len(suspects) < len(entries):
                return suspects
        risks = {entry: self._risks.of_case(entry.program.keys.values()) for entry in entries}
        riskiest = sorted(entries, key=risks.__getitem__, reverse=True)
        totals = list(itertools.accumulate(map(risks.__getitem__, riskiest)))
        return riskiest[: min(bisect.bisect_left(totals, totals[-1] / 2) + 1, len(entries) - 1)]

    def _split_calls(self, entry: Entry, first: Observation, verdict: Verdict) -> set[Hashable]:
        """For a pack of one. Its own call is its case, unless the worker died: any call may have done that."""
        member, is_its_own = entry.member, first.failure is not None and first.failure.stage != DIED
        own = self._alone(entry, judge_call(member.case, member.eager, first, self._backend) if is_its_own else None)
        if not own.ran_without_fault:
            return {_look_of(own), _look_of(verdict)}
        for case, eager in member.further if verdict.is_finding() else ():
            if not self._further_alone(entry, case, eager).ran_without_fault:
                return {_look_of(verdict)}
        return set()

    def _verdict_on_whole(self, pack: Pack, first: Observation, failure: Failure | None) -> Verdict:
        if failure:
            return replace(failure_verdict(failure, pack.case, self._backend), failure=failure)
        if first.limit or first.gap or (first.outputs is None and not first.miscount):
            return Verdict(Outcome.UNCHECKED)
        return Verdict(Outcome.SHAPE, first.miscount or "another number of outputs")

    def _divide(self, entry: Entry, position: int, pack: Pack, answers: Sequence[Observation]) -> Verdict | None:
        """Judges one member's calls. Returns a failure that shows only in the pack."""
        member, (first, *later) = entry.member, answers
        verdict = judge_call(member.case, member.eager, pack.part_of(first, position), self._backend)
        if _needs_own_run(verdict, first):
            return _unless_explained(verdict, self._alone(entry, diagnose=verdict.outcome in SILENT))
        self._examiner.unstable = None
        probed = self._report(entry, verdict)
        entry.probed = replace(probed, is_packed=len(pack.members) > 1)
        for (case, eager), seen in zip(member.further if verdict.passes else (), later, strict=False):
            if not pack.is_answered_by(seen):
                continue
            further = judge_call(case, eager, pack.part_of(seen, position), self._backend)
            if _needs_own_run(further, seen):
                return _unless_explained(further, self._further_alone(entry, case, eager))
            entry.probed = replace(entry.probed, further_inputs=entry.probed.further_inputs + further.passes)
        return None

    def _alone(self, entry: Entry, verdict: Verdict | None = None, diagnose: bool = False) -> Verdict:
        started, program, self._examiner.unstable = time.monotonic(), entry.program, None
        if diagnose:
            verdict = self._examiner.examine(program.case, self._spec, program.eager, diagnose=True)
        elif verdict is None:
            verdict = program.run(self._examiner)
            if verdict.passes:
                self._costs.ran(1, time.monotonic() - started)
        self._breaking += not (diagnose or _is_settled(verdict) or verdict.outcome in SILENT)
        entry.probed = self._report(entry, verdict)
        return verdict

    def _report(self, entry: Entry, verdict: Verdict) -> Probed:
        program = entry.program
        probed, keys = probe_steered(self._examiner, replace(program, verdict=verdict), self._knowledge), program.keys
        if _is_settled(verdict):
            self._risks.passed(keys.values())
        else:
            named = named_steps(program.case, verdict.failure) if verdict.failure else []
            blamed = [key for index, key in keys.items() if index in named or key in probed.blamed]
            self._risks.failed(blamed or keys.values())
        return probed

    def _further_alone(self, entry: Entry, case: Case, eager: Run) -> Verdict:
        """A further input that fails becomes a plain case with that data."""
        verdict, probed = self._probe(replace(case, origin=None), eager)
        entry.add(probed)
        assert entry.probed is not None
        is_judged = verdict.passes or verdict.is_finding()
        entry.probed = replace(entry.probed, further_inputs=entry.probed.further_inputs + is_judged)
        return verdict

    def _as_a_case(self, entry: Entry, pack: Pack, seen: Verdict) -> None:
        """No member shows this failure alone, so the pack is reported, with the entry. If it passes now, it is kept."""
        verdict, probed = self._probe(pack.case, run_case(pack.case))
        if not verdict.is_finding() and verdict.shortfall not in _TORCHS_FAULTS:
            probed = replace(probed, unstable=Unstable(pack.case, self._spec, seen))
        entry.add(probed)

    def _probe(self, case: Case, eager: Run) -> tuple[Verdict, Probed]:
        program, self._examiner.unstable = SteeredCase(case, eager, self._spec), None
        verdict = program.run(self._examiner)
        return verdict, probe_steered(self._examiner, replace(program, verdict=verdict), self._knowledge)


def _is_settled(verdict: Verdict) -> bool:
    return verdict.ran_without_fault or verdict.shortfall == Shortfall.DELEGATION


def _needs_own_run(verdict: Verdict, seen: Observation) -> bool:
    """The worker does not say whose value overflowed, and that matters to any member that differs from eager."""
    return not _is_settled(verdict) or (bool(seen.overflows) and verdict.outcome != Outcome.AGREE)


def _unless_explained(in_pack: Verdict, alone: Verdict) -> Verdict | None:
    is_explained = alone.is_finding() or alone.shortfall in _TORCHS_FAULTS
    return in_pack if in_pack.is_finding() and not is_explained else None


def _look_of(verdict: Verdict) -> Hashable:
    """Like the symptom, but without the backend's rules, which may depend on the rest of the program."""
    failure = verdict.failure
    return (failure.type, failure.function, gist_of(failure)) if failure else verdict.outcome

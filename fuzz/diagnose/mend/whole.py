"""Gives each cause the least invasive remedy that makes its minimal case right, and then the whole program."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from fuzz.backends.messages import Shortfall
from fuzz.backends.registry import complete, find_backend
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import PASSES, Outcome
from fuzz.case.remedy import Change, Mending, RemedyKind, Setting, Trial
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.fixes import Fix, Mended
from fuzz.diagnose.mend.candidates import replacements_of
from fuzz.diagnose.mend.script import lines_for_a_module
from fuzz.diagnose.mend.search import Log, Search
from fuzz.diagnose.records import Cause, Progress, Tell
from fuzz.eager.run import run_case
from fuzz.oracle.verdict import Verdict

_ROUNDS = 10  # of the whole program; each mends every cause that is known, and may bring the next to light


@dataclass(frozen=True)
class ProposedRemedy:
    changes: tuple[Change, ...]
    lines: str
    options: Sequence[tuple[str, str]] = ()
    held: bool = False  # on the minimal case; without that, only the whole program can show that it works

    @staticmethod
    def of(setting: Setting) -> "ProposedRemedy":
        return ProposedRemedy((setting.change,), setting.lines, tuple(setting.options.items()))


class Whole(Protocol):
    """The program in which the causes were found."""

    def verdict(self, changes: Sequence[Change], spec: Spec) -> Verdict:
        """On the program with these changes, held against the program without."""

    def is_changed_by(self, changes: Sequence[Change], spec: Spec) -> bool:
        """Whether these rewrites give other results already in torch, as by fixing a size that may vary."""

    def causes(self, changes: Sequence[Change], spec: Spec) -> list[tuple[Cause, bool]]:
        """Of the program with these changes, each with whether it lies in steps that a change brought in."""

    def within_fp16(self, changes: Sequence[Change], spec: Spec) -> Iterator[ProposedRemedy]:
        """Ways round a fault that fp32 cures, which leave most of the program in fp16."""


@dataclass
class PendingFix:
    cause: Cause
    offers: Iterator[ProposedRemedy]
    log: Log
    parent: "PendingFix | None" = None  # the one whose remedy brought this fault in
    offer: ProposedRemedy | None = None
    children: list["PendingFix"] = field(default_factory=list)

    @property
    def in_force(self) -> list[ProposedRemedy]:
        return [self.offer, *(offer for each in self.children for offer in each.in_force)] if self.offer else []

    @property
    def changes(self) -> tuple[Change, ...]:
        return tuple(change for each in self.in_force for change in each.changes)

    def advance(self, outcome: str = "") -> bool:
        """To its next remedy or, if it has none, to the next of the one whose remedy is to blame."""
        if self.offer:
            self.log.tried.append(Trial(self.changes, outcome))
        self.offer, self.children = next(self.offers, None), []
        return bool(self.offer or (self.parent and self.parent.advance(self.cause.result.outcome)))

    def family(self) -> Iterator["PendingFix"]:
        yield self
        for child in self.children:
            yield from child.family()


class Mender:
    def __init__(self, examiner: Examiner, whole: Whole, spec: Spec, tell: Tell) -> None:
        self._examiner, self._whole, self._spec, self._tell = examiner, whole, spec, tell
        self._patients: list[PendingFix] = []

    @property
    def changes(self) -> list[Change]:
        return list(dict.fromkeys(change for each in self._in_force() for change in each.changes))

    @property
    def spec(self) -> Spec:
        """With the settings in force. Two causes may each leave out a pass, or each need another target."""
        backend, spec = find_backend(self._spec.name), self._spec
        for offer in self._in_force():
            spec = backend.with_setting(spec, dict(offer.options))
        return spec

    def mend(self, causes: Sequence[Cause]) -> tuple[list[Cause], Fix]:
        """The causes with their remedies, and after them any that showed only once those were in force."""
        can_continue = all([self._admit(cause) for cause in causes])  # noqa: C419 - admit all
        verdict = Verdict(Outcome.UNCHECKED)
        for _ in range(_ROUNDS if can_continue else 0):
            self._tell(Progress(f"trying the whole of it: {'; '.join(map(str, self.changes)) or 'as it is'}"))
            verdict = self._whole.verdict(self.changes, self.spec)
            if _mended(verdict) != Mended.FAILS or not (can_continue := self._go_on(verdict)):
                break
        else:
            can_continue = False
        whole = _mended(verdict) if can_continue else Mended.FAILS
        unmended = any(each.offer is None for each in self._patients)
        detail = "a cause has no remedy" if unmended else "" if whole == Mended.RIGHT else verdict.detail
        fix = Fix(whole, detail or "its values" * (whole == Mended.RUNS), accuracy=list(verdict.accuracy))
        return [_with_remedy(each, whole) for each in self._patients], fix

    def _in_force(self) -> list[ProposedRemedy]:
        return [offer for patient in self._patients for offer in patient.in_force]

    def _go_on(self, verdict: Verdict) -> bool:
        """Changes what is in force, after the whole program has failed. False if nothing is left to try."""
        if unsound := [each for each in self._patients if self._whole.is_changed_by(each.changes, self.spec)]:
            return all([each.advance(verdict.outcome) for each in unsound])  # noqa: C419 - each moves on
        known = {it.cause.result.signature: it for each in self._patients for it in each.family()}
        found = self._whole.causes(self.changes, self.spec) if verdict.is_finding() else []
        if not found:
            return bool(self._patients) and self._patients[-1].advance(verdict.outcome)
        can_continue = True
        for cause, brought_in in found:
            places = set(cause.places)
            owners = [each for each in self._patients if brought_in and places & set(each.cause.places)]
            if patient := known.get(cause.result.signature):
                can_continue &= patient.advance(cause.result.outcome)
            elif owners:
                owners[-1].children.append(child := self._patient(cause, owners[-1]))
                can_continue &= child.advance()
            else:
                cause = replace(cause, note=f"{cause.note} It shows once the causes above are mended.".strip())
                self._tell(cause)
                can_continue &= self._admit(cause)
        return can_continue

    def _admit(self, cause: Cause) -> bool:
        self._patients.append(self._patient(cause))
        return self._patients[-1].advance()

    def _patient(self, cause: Cause, parent: PendingFix | None = None) -> PendingFix:
        log = Log()
        return PendingFix(cause, self._offers(cause, log), log, parent)

    def _offers(self, cause: Cause, log: Log) -> Iterator[ProposedRemedy]:
        self._tell(Progress(f"looking for a remedy for {cause.result.culprit}"))
        last = []
        for offer in self._for_its_case(cause, log):
            if offer.changes[0].kind != RemedyKind.KEEP_FP32:
                yield offer
            else:  # fewer ops may do, and a rewrite too asks less than a whole model in fp32
                yield from self._whole.within_fp16(self.changes, self.spec)
                last.append(offer)
        yield from last

    def _for_its_case(self, cause: Cause, log: Log) -> Iterator[ProposedRemedy]:
        """A minimal overflow ends where its value is out of range, so only the whole program can show a cure."""
        result, case = cause.result, cause.result.program
        if result.outcome == Outcome.OVERFLOW or not case.outputs:
            changes = replacements_of(result.culprit or "") if result.outcome == Outcome.UNSUPPORTED else []
            yield from (ProposedRemedy((each,), lines_for_a_module([each])) for each in changes)
            backend, graph_pass = find_backend(self._spec.name), (result.culprit or "") * result.in_pass
            for setting in backend.remedies(self.spec, result.outcome, graph_pass):
                utmost = backend.with_setting(self.spec, setting.options)
                if setting.milder and (verdict := self._whole.verdict(self.changes, utmost)).is_finding():
                    log.tried.append(Trial((setting.change,), verdict.outcome))
                else:
                    yield from map(ProposedRemedy.of, [*setting.milder, setting])
        elif result.outcome not in (Outcome.HANG, Outcome.PRECISION):
            spec = complete(replace(Spec.parse(result.backend), release=self._spec.release))
            verdict = self._examiner.diagnosed(case, spec, run_case(case))
            for found in Search(self._examiner, case, spec, verdict, log).remedies():
                offer = (
                    ProposedRemedy.of(found.setting) if found.setting else ProposedRemedy(found.changes, found.lines)
                )
                yield replace(offer, held=True)


def _mended(verdict: Verdict) -> Mended:
    if verdict.outcome in PASSES:
        return Mended.RIGHT if verdict.values_checked else Mended.RUNS
    ours = verdict.outcome == Outcome.UNCHECKED and verdict.shortfall not in (Shortfall.CAPTURE, Shortfall.WORKER)
    return Mended.RUNS if ours else Mended.FAILS


def _with_remedy(patient: PendingFix, whole: Mended) -> Cause:
    """A rewrite of what the remedy brings in has lines for another minimal case, which would spoil these."""
    offers, log = patient.in_force, patient.log
    checked = bool(offers) and (offers[0].held or whole != Mended.FAILS)
    shown = [offers[0], *(offer for offer in offers[1:] if offer.options)] if checked else []
    lines = "\n# and for what that brings in:\n".join(offer.lines for offer in shown)
    remedy = Mending(patient.changes, lines, tuple(log.tried), whole == Mended.RIGHT, log.runs, lines_checked=checked)
    return replace(patient.cause, workaround=lines, remedy=remedy)

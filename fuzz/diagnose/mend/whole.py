"""Gives each cause the least invasive remedy that fixes its minimal case, and then checks the whole program."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from fuzz.backends.interface import FIRST_STATE, FROM_MODULE, GRADIENTS, OFF, TRACE
from fuzz.backends.messages import Shortfall
from fuzz.backends.registry import complete, resolve
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import Outcome
from fuzz.case.remedy import Change, Mending, RemedyKind, RemedyTrial, Setting
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.fixes import Fix, FixOutcome
from fuzz.diagnose.mend.candidates import replacements_of
from fuzz.diagnose.mend.search import RemedySearch, SearchLog
from fuzz.diagnose.records import Cause, StatusLine, Tell
from fuzz.eager.run import run_case
from fuzz.oracle.verdict import Harm, Verdict

_ROUNDS = 10  # runs of the whole program; each fixes the known causes, and may reveal more
_KINDS = list(RemedyKind)
#: Remedies that run many ops in the place of one, or that move ops off the delegate.
_COSTLY = (
    *_KINDS[_KINDS.index(RemedyKind.DEFINITION) : _KINDS.index(RemedyKind.TARGET)],
    RemedyKind.UNDELEGATE,
    RemedyKind.NO_DELEGATE,
)
_NO_GRAD = Setting(
    Change(RemedyKind.NO_GRAD, "the model"),
    {GRADIENTS: OFF},
    'with torch.no_grad():  # and put "no_grad": True in the dict that fuzz gets\n    ...  # export and convert',
)


@dataclass(frozen=True)
class ProposedRemedy:
    changes: tuple[Change, ...]
    lines: str
    options: Sequence[tuple[str, str]] = ()
    verified: bool = False  # it fixed the minimal case; otherwise only the whole program can show that it works

    @staticmethod
    def of(setting: Setting) -> "ProposedRemedy":
        return ProposedRemedy((setting.change,), setting.lines, tuple(setting.options.items()))


class Whole(Protocol):
    """The program in which the causes were found."""

    def verdict(self, changes: Sequence[Change], spec: Spec) -> Verdict:
        """Compares the backend's results for the changed program with eager's for the original."""

    def is_unsound(self, changes: Sequence[Change], spec: Spec) -> bool:
        """Whether a rewrite changes no call, or changes the results in torch itself, as by making a size static."""

    def causes(self, changes: Sequence[Change], spec: Spec) -> list[tuple[Cause, bool]]:
        """The causes in the changed program, each with whether it lies in steps that a change introduced."""

    def range_remedies(self, changes: Sequence[Change], spec: Spec) -> Iterator[ProposedRemedy]:
        """Remedies that leave most of the program in low precision, for a failure that fp32 fixes."""


@dataclass
class PendingFix:
    """A cause, the remedy that is being tried for it, and the failures that this remedy has introduced."""

    cause: Cause
    proposals: Iterator[ProposedRemedy]
    log: SearchLog
    parent: "PendingFix | None" = None  # the fix whose remedy introduced this failure
    proposal: ProposedRemedy | None = None
    children: list["PendingFix"] = field(default_factory=list)

    @property
    def active(self) -> list[ProposedRemedy]:
        if self.proposal is None:
            return []
        return [self.proposal, *(proposal for child in self.children for proposal in child.active)]

    @property
    def changes(self) -> tuple[Change, ...]:
        return tuple(change for proposal in self.active for change in proposal.changes)

    def advance(self, outcome: str = "") -> bool:
        """Moves to the next remedy or, if there is none, to the parent's next. False if neither has one."""
        if self.proposal:
            self.log.tried.append(RemedyTrial(self.changes, outcome))
        self.proposal, self.children = next(self.proposals, None), []
        return bool(self.proposal or (self.parent and self.parent.advance(self.cause.result.outcome)))

    def with_descendants(self) -> Iterator["PendingFix"]:
        yield self
        for child in self.children:
            yield from child.with_descendants()


class ProgramFixer:
    """Applies a remedy for each cause, and revises them until the whole program is right or none is left."""

    def __init__(self, examiner: Examiner, whole: Whole, spec: Spec, tell: Tell) -> None:
        self._examiner, self._whole, self._spec, self._tell = examiner, whole, spec, tell
        self._pending: list[PendingFix] = []

    @property
    def changes(self) -> list[Change]:
        return list(dict.fromkeys(change for proposal in self._active() for change in proposal.changes))

    @property
    def spec(self) -> Spec:
        """The spec with every active setting. Two causes may each skip a pass, or each need another target."""
        spec = self._spec
        for proposal in self._active():
            spec = resolve(spec).with_setting(dict(proposal.options)).spec
        return spec

    def mend(self, causes: Sequence[Cause]) -> tuple[list[Cause], Fix]:
        """The causes with their remedies, followed by any causes that appeared only with those remedies applied."""
        can_continue = all([self._add_cause(cause) for cause in causes])  # noqa: C419 - no short circuit
        verdict = Verdict(Outcome.UNCHECKED)
        for _ in range(_ROUNDS if can_continue else 0):
            self._tell(StatusLine(f"trying the whole program: {'; '.join(map(str, self.changes)) or 'unchanged'}"))
            verdict = self._whole.verdict(self.changes, self.spec)
            if _state_of(verdict) != FixOutcome.FAILS or not (can_continue := self._revise(verdict)):
                break
        else:
            can_continue = False
        whole = _state_of(verdict) if can_continue else FixOutcome.FAILS
        if any(pending.proposal is None for pending in self._pending):
            detail = "a cause has no remedy"
        elif whole == FixOutcome.RUNS:
            detail = verdict.detail or "its values"
        else:
            detail = "" if whole == FixOutcome.RIGHT else verdict.detail
        fix = Fix(whole, detail, accuracy=list(verdict.accuracy))
        return [_with_remedy(pending, whole) for pending in self._pending], fix

    def _active(self) -> list[ProposedRemedy]:
        return [proposal for pending in self._pending for proposal in pending.active]

    def _revise(self, verdict: Verdict) -> bool:
        """Changes the active remedies after the whole program has failed. False if nothing is left to try."""
        if unsound := [pending for pending in self._pending if self._whole.is_unsound(pending.changes, self.spec)]:
            return all([pending.advance(verdict.outcome) for pending in unsound])  # noqa: C419 - no short circuit
        known = {
            related.cause.result.signature: related
            for pending in self._pending
            for related in pending.with_descendants()
        }
        found = self._whole.causes(self.changes, self.spec) if verdict.is_finding() else []
        if not found:
            return bool(self._pending) and self._pending[-1].advance(verdict.outcome)
        can_continue = True
        for cause, introduced in found:
            places = set(cause.places)
            owners = [pending for pending in self._pending if introduced and places & set(pending.cause.places)]
            if pending := known.get(cause.result.signature):
                can_continue &= pending.advance(cause.result.outcome)
            elif owners:
                owners[-1].children.append(child := self._new_pending(cause, owners[-1]))
                can_continue &= child.advance()
            else:
                cause = replace(cause, note=f"{cause.note} It appears once the causes above are fixed.".strip())
                self._tell(cause)
                can_continue &= self._add_cause(cause)
        return can_continue

    def _add_cause(self, cause: Cause) -> bool:
        self._pending.append(self._new_pending(cause))
        return self._pending[-1].advance()

    def _new_pending(self, cause: Cause, parent: PendingFix | None = None) -> PendingFix:
        log = SearchLog()
        return PendingFix(cause, self._proposals(cause, log), log, parent)

    def _proposals(self, cause: Cause, log: SearchLog) -> Iterator[ProposedRemedy]:
        self._tell(StatusLine(f"looking for a remedy for {cause.result.culprit}"))
        last = []
        for proposal in self._for_minimal_case(cause, log):
            if proposal.changes[0].kind != RemedyKind.KEEP_FP32:
                yield proposal
            else:  # all in fp32 is the last resort: a few ops in fp32, or a rewrite, may do
                yield from self._whole.range_remedies(self.changes, self.spec)
                last.append(proposal)
        yield from last

    def _for_minimal_case(self, cause: Cause, log: SearchLog) -> Iterator[ProposedRemedy]:
        """The remedies for a cause. Only the whole program can show that one cures an overflow or harmful rounding."""
        result, case = cause.result, cause.result.program
        harm = result.seen.named if result.seen and result.outcome == Outcome.PRECISION else ""
        if harm == Harm.COMPRESSION:
            return  # how much to compress is the user's choice
        if result.culprit == FIRST_STATE:
            change = Change(RemedyKind.FIRST_STATE, "each state")
            yield ProposedRemedy.of(Setting(change, {FIRST_STATE: FROM_MODULE}, cause.workaround))
        elif result.outcome == Outcome.OVERFLOW or harm or not case.outputs:
            is_op = not (result.outcome == Outcome.OVERFLOW or harm or result.in_pass or result.culprit == TRACE)
            changes = replacements_of(result.culprit or "") if is_op else []
            yield from (ProposedRemedy((change,), "") for change in changes)
            backend = resolve(self.spec)
            if result.outcome == Outcome.ERROR and GRADIENTS in backend.options().keys() - self.spec.options.keys():
                yield ProposedRemedy.of(_NO_GRAD)  # a recording's weights need no gradients, so it cannot show this
            graph_pass = (result.culprit or "") if result.in_pass else ""
            for setting in backend.remedies(result.outcome, graph_pass):
                strongest = resolve(self.spec).with_setting(setting.options).spec
                if setting.milder and (verdict := self._whole.verdict(self.changes, strongest)).is_finding():
                    log.tried.append(RemedyTrial((setting.change,), verdict.outcome))
                else:
                    yield from map(ProposedRemedy.of, [*setting.milder, setting])
        elif result.outcome not in (Outcome.HANG, Outcome.PRECISION):
            spec = complete(replace(Spec.parse(result.backend), release=self._spec.release))
            verdict = self._examiner.diagnosed(case, spec, run_case(case))
            search = RemedySearch(self._examiner, case, spec, verdict, log)
            for found in search.remedies():
                if cause.places and found.changes[0].kind in _COSTLY:
                    # A cheaper rewrite may mend the model though not its minimal case, which
                    # can have a second fault, or leave the delegate nothing to take.
                    partial = [change for change in search.partial if change.kind not in _COSTLY]
                    search.partial.clear()
                    yield from (ProposedRemedy((change,), "") for change in partial)
                proposal = (
                    ProposedRemedy.of(found.setting) if found.setting else ProposedRemedy(found.changes, found.lines)
                )
                yield replace(proposal, verified=True)


def _state_of(verdict: Verdict) -> FixOutcome:
    if verdict.passes:
        return FixOutcome.RIGHT if verdict.values_checked else FixOutcome.RUNS
    if verdict.outcome == Outcome.UNCHECKED and verdict.shortfall not in (Shortfall.CAPTURE, Shortfall.WORKER):
        return FixOutcome.RUNS  # the gap is in our harness, not in the program
    return FixOutcome.FAILS


def _with_remedy(pending: PendingFix, whole: FixOutcome) -> Cause:
    """The cause with its remedy. Rewrites for introduced failures are not shown: they are for other minimal cases."""
    proposals, log = pending.active, pending.log
    checked = bool(proposals) and (proposals[0].verified or whole != FixOutcome.FAILS)
    shown = [proposals[0], *(proposal for proposal in proposals[1:] if proposal.options)] if checked else []
    lines = "\n# and for the failure that this introduces:\n".join(proposal.lines for proposal in shown)
    remedy = Mending(
        pending.changes, lines, tuple(log.tried), whole == FixOutcome.RIGHT, log.runs, lines_checked=checked
    )
    return replace(pending.cause, workaround=lines, remedy=remedy)

"""Tries remedies on a case until one works."""

import bisect
import contextlib
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch

from fuzz.backends import capture
from fuzz.backends.interface import TRACE
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, CaseError, Step
from fuzz.case.outcomes import NUMERIC, Outcome
from fuzz.case.remedy import Change, Mending, RemedyKind, RemedyTrial, Setting
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.mend.candidates import rewrites_of
from fuzz.diagnose.mend.checking import lines_hold
from fuzz.diagnose.mend.lines import rewrite_lines
from fuzz.diagnose.mend.rewriting import may_apply, rewritten
from fuzz.diagnose.mend.sizes import at_every_size
from fuzz.diagnose.other_data import with_other_data
from fuzz.eager.module import CaseModule
from fuzz.eager.run import run_case
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.edits import keep_steps
from fuzz.remedies.binding import op_name

#: Runs of the backend for rewrites, after which only settings are tried. Few remedies are found later than this.
_RUNS = 20
_DEPTH = 6  # rewrites in one remedy
_BEFORE_REWRITES = (RemedyKind.SKIP_PASS, RemedyKind.KEEP_FP32, RemedyKind.NO_IR_CHECK)
_SEEDS = 3  # attempts at other data, since eager may reject some


def find_remedy(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict) -> Mending:
    """The least invasive remedy for a failing case, ideally a minimal one. `verdict` should name the pass at fault.

    The remedy is checked as it is printed: in every call of the case, across its dynamic shapes, and on other data.
    No remedy is sought for a hang, since each attempt could cost a timeout.
    """
    log = SearchLog()
    found = (
        next(RemedySearch(examiner, case, spec, verdict, log).remedies(), None)
        if verdict.outcome != Outcome.HANG
        else None
    )
    if found is None:
        return Mending(tried=tuple(log.tried), runs=log.runs)
    values_checked = found.verdict.values_checked and not found.verdict.unjudged
    return Mending(found.changes, found.lines, tuple(log.tried), values_checked, log.runs, lines_checked=True)


def has_rewrite(case: Case, kinds: Collection[RemedyKind]) -> bool:
    """Whether a rewrite of one of these kinds changes the case. It costs no run of the backend."""
    case = replace(case, finding=None)
    changes = (Change(kind, op) for kind in kinds for op in dict.fromkeys(step.name for step in case.steps))
    no_change = (None, case, rewritten(case, ()))
    return any(may_apply(case, [change]) and rewritten(case, [change]) not in no_change for change in changes)


@dataclass(frozen=True)
class Candidate:
    changes: tuple[Change, ...]
    case: Case  # as rewritten
    spec: Spec
    verdict: Verdict
    setting: Setting | None = None
    lines: str = ""  # set once they have been checked


@dataclass
class SearchLog:
    tried: list[RemedyTrial] = field(default_factory=list)  # what did not work
    runs: int = 0  # of the backend


class RemedySearch:
    def __init__(self, examiner: Examiner, case: Case, spec: Spec, verdict: Verdict, log: SearchLog) -> None:
        self._log = log
        self._examiner, self._backend = examiner, resolve(spec)
        self._start = Candidate((), at_every_size(replace(case, finding=None)), spec, verdict)
        #: Single rewrites that got past the fault, but not to a result that agrees.
        self.partial: list[Change] = []
        self._seen = [self._start.case, rewritten(self._start.case, ())]

    def remedies(self) -> Iterator[Candidate]:
        """Yields each remedy that works, least invasive first."""
        start = self._start
        settings = self._backend.remedies(start.verdict.outcome, start.verdict.graph_pass)
        yield from self._settings([setting for setting in settings if setting.change.kind in _BEFORE_REWRITES])
        yield from self._rewrites()
        yield from self._settings(self._backend.op_remedies(lambda: _op_names(start.case)))
        yield from self._settings([setting for setting in settings if setting.change.kind not in _BEFORE_REWRITES])

    def _is_fixed(self, verdict: Verdict) -> bool:
        # More steps widen the error bounds, so a small error that is still there could pass as rounding.
        if self._start.verdict.outcome in NUMERIC:
            return verdict.outcome == Outcome.AGREE
        return verdict.ran_without_fault

    def _settings(self, settings: Sequence[Setting]) -> Iterator[Candidate]:
        for setting in settings:
            if found := self._with_setting(setting):
                yield next(filter(None, map(self._with_setting, setting.milder)), found)

    def _with_setting(self, setting: Setting) -> Candidate | None:
        spec = self._start.spec.with_options(setting.options)
        found = replace(self._try((setting.change,), self._start.case, spec), setting=setting, lines=setting.lines)
        return found if self._is_fixed(found.verdict) else None

    def _rewrites(self) -> Iterator[Candidate]:
        """Single rewrites first. Where one leads to another failure, the step that now fails is rewritten in turn."""
        waiting = deque([self._start])
        while waiting and self._log.runs < _RUNS:
            parent, further = waiting.popleft(), []
            steps = self._at_fault(parent) if parent.changes else parent.case.steps
            for change in rewrites_of(steps, parent.verdict.outcome):
                changes = (*parent.changes, change)
                worth_trying = self._log.runs < _RUNS and may_apply(self._start.case, changes)
                case = rewritten(self._start.case, changes) if worth_trying else None
                if case is None or case in self._seen:
                    continue
                self._seen.append(case)
                found = self._try(changes, case, parent.spec)
                if self._is_fixed(found.verdict):
                    if printed := self._printed(self._pruned(found)):
                        yield printed
                elif len(changes) < _DEPTH and _made_progress(parent, found):
                    further.append(found)
                    if not parent.changes:
                        self.partial.append(change)
            waiting.extendleft(reversed(further))

    def _printed(self, found: Candidate) -> Candidate | None:
        """The candidate with its lines, or None if running those lines does not give the case's results."""
        lines = rewrite_lines(found.case, self._start.case)
        if lines_hold(lines, self._start.case, traced=resolve(found.spec).capture_method() == TRACE):
            return replace(found, lines=lines)
        return None

    def _pruned(self, found: Candidate) -> Candidate:
        """Drops each rewrite that a later rewrite of the same op has made unnecessary."""
        for change in found.changes[:-1]:
            rest = tuple(other for other in found.changes if other != change)
            case = rewritten(self._start.case, rest) if change.subject in (other.subject for other in rest) else None
            if case and case not in self._seen:
                shorter = self._try(rest, case, found.spec)
                found = shorter if self._is_fixed(shorter.verdict) else found
        return found

    def _at_fault(self, parent: Candidate) -> list[Step]:
        """The last step of the program's shortest failing prefix, and the steps that produce its operands."""
        case, eager = parent.case, run_case(parent.case)

        def fails(index: int) -> bool:
            try:
                return not self._is_fixed(self._examine(keep_steps(case, eager, range(index + 1)), parent.spec))
            except CaseError:
                return False

        if len(case.steps) <= 2:
            return case.steps
        indices = list(range(len(case.steps)))
        if parent.verdict.symptom.named:  # such as a missing converter, so only first uses of an op matter
            indices = sorted({step.op: index for index, step in reversed(list(enumerate(case.steps)))}.values())
        last = case.steps[indices[bisect.bisect_left(indices[:-1], True, key=fails)]]
        return [*filter(None, map(case.producer, dict.fromkeys(last.operands))), last]

    def _try(self, changes: tuple[Change, ...], case: Case, spec: Spec) -> Candidate:
        verdict = self._examine(case, spec)
        if self._is_fixed(verdict) and verdict.values_checked:
            verdict = self._on_other_data(changes, case, spec) or verdict
        if not self._is_fixed(verdict):
            self._log.tried.append(RemedyTrial(changes, verdict.outcome))
        return Candidate(changes, case, spec, verdict)

    def _on_other_data(self, changes: tuple[Change, ...], case: Case, spec: Spec) -> Verdict | None:
        """None if the case has no data that could be changed."""
        for seed in range(_SEEDS):
            other = with_other_data(self._start.case, seed)
            try:
                run_case(other)
            except CaseError:
                continue
            if other == self._start.case:
                break
            changed = other if case is self._start.case else rewritten(other, changes)
            return self._examine(changed, spec) if changed else Verdict(Outcome.VALUE, "it differs on eager")
        return None

    def _examine(self, case: Case, spec: Spec) -> Verdict:
        self._log.runs += 1
        return self._examiner.examine(case, spec, twice=False)


def _op_names(case: Case) -> list[str]:
    """The case's ops, last first, and then the Core ATen ops that torch makes of them."""
    names = [step.name for step in reversed(case.steps) if step.op.startswith("aten.")]
    with contextlib.suppress(Exception):  # torch may raise any type
        module = CaseModule(case)
        program = torch.export.export(module, module.example_inputs(), strict=False).run_decompositions()
        names += [op_name(op) for op in capture.operators(program) if op.namespace == "aten"]
    return list(dict.fromkeys(names))


def _made_progress(parent: Candidate, found: Candidate) -> bool:
    """Whether the rewrite got past the failure, even if only to another one."""
    gone = found.changes[-1].subject not in {step.name for step in found.case.steps}
    return found.verdict.outcome != Outcome.HANG and (gone or found.verdict.symptom != parent.verdict.symptom)

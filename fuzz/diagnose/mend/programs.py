"""The two kinds of `Whole` program: a case or a recording, and a user's model that a backend converts itself."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from fuzz.backends import capture
from fuzz.backends.dynamic_shapes import Ranges
from fuzz.backends.interface import EXPORT
from fuzz.backends.messages import Shortfall
from fuzz.backends.protocol import FixCode
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import Outcome
from fuzz.case.remedy import SETTINGS, Change, RemedyKind
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.mend.checking import lines_hold
from fuzz.diagnose.mend.lines import rewrite_lines
from fuzz.diagnose.mend.rewriting import rewritten
from fuzz.diagnose.mend.script import trial_script
from fuzz.diagnose.mend.sizes import at_every_size
from fuzz.diagnose.mend.whole import ProposedRemedy
from fuzz.diagnose.model.conversion import check_conversion
from fuzz.diagnose.model.source import ModelSource, load_source
from fuzz.diagnose.records import Cause
from fuzz.diagnose.survey import survey
from fuzz.eager.arrays import to_torch
from fuzz.eager.models import load_model
from fuzz.oracle.differences import distance
from fuzz.oracle.verdict import Verdict
from fuzz.remedies.arguments import HALF_LIMIT, beyond_half

_TOLERANCE = 1e-3  # relative to an output's scale: a decomposition rounds differently, and a deep model adds that up
_NOT_THE_SAME = Verdict(Outcome.UNCHECKED, "with the remedies it differs on eager PyTorch", shortfall=Shortfall.CAPTURE)


class WholeCase:
    def __init__(self, examiner: Examiner, case: Case, min_snr: float | None = None) -> None:
        self._examiner, self._case = examiner, at_every_size(replace(case, finding=None))
        self._min_snr = min_snr

    def verdict(self, changes: Sequence[Change], spec: Spec) -> Verdict:
        case = self._with(changes)
        return self._examiner.examine(case, spec, min_snr=self._min_snr) if case else _NOT_THE_SAME

    def is_changed_by(self, changes: Sequence[Change], spec: Spec) -> bool:
        return self._with(changes) is None

    def causes(self, changes: Sequence[Change], spec: Spec) -> list[tuple[Cause, bool]]:
        """A rewritten case has no source lines, so no cause can be attributed to a remedy."""
        case = self._with(changes)
        found = case and survey(self._examiner, case, spec)
        return [(cause, False) for cause in found.causes] if found else []

    def range_remedies(self, changes: Sequence[Change], spec: Spec) -> Iterator[ProposedRemedy]:
        return _clamping(self._case)

    def _with(self, changes: Sequence[Change]) -> Case | None:
        if all(change.kind in SETTINGS for change in changes):
            return self._case
        case = rewritten(self._case, changes)
        if case and case.states and not lines_hold(rewrite_lines(case, self._case), self._case):
            return None  # a rewrite may have made a state constant, which the case's own calls can miss
        return case


class WholeModel:
    """Writes each set of changes as a script in `folder`, which a worker converts like a user's own file."""

    def __init__(self, examiner: Examiner, subject: ModelSource, folder: Path) -> None:
        self.subject, self.folder = subject, folder
        self._examiner, self._numbers = examiner, itertools.count()
        self._range_remedies: dict[tuple[Change, ...], list[ProposedRemedy]] = {}  # cached for all overflows

    def code(self, changes: Sequence[Change], spec: Spec) -> FixCode:
        code = resolve(spec).fix_code(self.subject.interface.options, changes)
        assert code is not None
        return code

    def verdict(self, changes: Sequence[Change], spec: Spec) -> Verdict:
        return check_conversion(self._examiner, replace(self.subject, target=self._target(changes, spec)), spec).verdict

    def is_changed_by(self, changes: Sequence[Change], spec: Spec) -> bool:
        rewrites = any(change.kind not in SETTINGS for change in changes)
        return rewrites and not self.is_captured(changes, spec) and self.is_captured((), spec)

    def is_captured(self, changes: Sequence[Change], spec: Spec) -> bool:
        """Whether torch's own trace or export of the changed model matches the original module, in every call."""
        calls = [[to_torch(tensor) for tensor in call.recording.case.inputs.values()] for call in self.subject.calls]
        dynamic_axes = [port.axes for port in self.subject.interface.inputs]
        try:
            module = load_model(self._target(changes, spec)).module
            with module.unchanged():
                if resolve(spec).capture_method() == EXPORT:
                    program = capture.export(module, calls[0], dynamic_axes, later=calls[1:], ranges=Ranges.OPEN)
                else:
                    program = capture.trace(module, calls[0])
                results = capture.run_captured(program, calls)
        except Exception:  # whatever torch or the user's code raises
            return False
        return all(
            not isinstance(found, Exception) and all(map(_is_like, call.eager.outputs, found))
            for call, found in zip(self.subject.calls, results, strict=True)
        )

    def causes(self, changes: Sequence[Change], spec: Spec) -> list[tuple[Cause, bool]]:
        try:
            changed = load_source(self._target(changes, spec), self.subject.interface)
        except CaseError:
            return []
        self._examiner.hold_model()
        uses_before, uses_after = set(_uses(self.subject).values()), _uses(changed)
        found = survey(self._examiner, changed.case, spec, replace(changed, min_snr=self.subject.min_snr)).causes
        return [
            (cause, any(uses_after[name] not in uses_before for name in cause.steps if name in uses_after))
            for cause in found
        ]

    def range_remedies(self, changes: Sequence[Change], spec: Spec) -> Iterator[ProposedRemedy]:
        others = tuple(change for change in changes if change.kind != RemedyKind.KEEP_FP32)
        if others not in self._range_remedies:
            script = Path(self._target(others, spec).rpartition(":")[0])
            self._range_remedies[others] = list(map(ProposedRemedy.of, resolve(spec).range_remedies(script)))
        yield from self._range_remedies[others]
        yield from _clamping(self.subject.case)

    def _target(self, changes: Sequence[Change], spec: Spec) -> str:
        path = self.folder / f"trial{next(self._numbers)}.py"
        path.write_text(trial_script(self.subject.target, changes, self.code(changes, spec)), encoding="utf-8")
        return f"{path}:build"


def _is_like(expected: torch.Tensor, actual: torch.Tensor) -> bool:
    return expected.shape == actual.shape and distance(expected, actual) <= _TOLERANCE


def _uses(subject: ModelSource) -> dict[str, tuple[str, str]]:
    """For each result: its op, and the user's source line."""
    places = subject.recording.places
    return {name: (step.name, places.get(name, "")) for step in subject.case.steps for name in step.outs}


def _clamping(case: Case) -> Iterator[ProposedRemedy]:
    """A remedy that clamps the scalars which overflow fp16, if the case has any."""
    steps = [step for step in case.steps if any(map(beyond_half, [*step.args, *step.kwargs.values()]))]
    if steps:
        changes = tuple(dict.fromkeys(Change(RemedyKind.CLAMP_CONSTANT, step.name) for step in steps))
        numbers = {value for step in steps for value in [*step.args, *step.kwargs.values()] if beyond_half(value)}
        lines = [
            f"{HALF_LIMIT if number > 0 else -HALF_LIMIT!r}  # instead of {number:.4g}" for number in sorted(numbers)
        ]
        yield ProposedRemedy(changes, "\n".join(lines))

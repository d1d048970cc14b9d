"""The two kinds of `Whole` program: a case or a recording, and a user's model that a backend converts itself."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from packaging.version import Version

from fuzz.backends import capture
from fuzz.backends.dynamic_shapes import Ranges
from fuzz.backends.fix_code import FixCode
from fuzz.backends.interface import EXPORT
from fuzz.backends.messages import Shortfall
from fuzz.backends.placement import Placement
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import Outcome
from fuzz.case.policy import DEFAULT_MIN_SNR
from fuzz.case.remedy import SETTINGS, Change, RemedyKind, Setting
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.mend.checking import lines_hold
from fuzz.diagnose.mend.lines import rewrite_lines
from fuzz.diagnose.mend.rewriting import rewritten
from fuzz.diagnose.mend.script import Seen, already_loaded, pasted_script, trial_script, users_script
from fuzz.diagnose.mend.sizes import at_every_size
from fuzz.diagnose.mend.whole import ProposedRemedy
from fuzz.diagnose.model.conversion import check_conversion
from fuzz.diagnose.model.source import ModelSource, load_source
from fuzz.diagnose.records import Cause
from fuzz.diagnose.survey import survey
from fuzz.eager.arrays import to_torch
from fuzz.eager.models import FlatModule, load_model
from fuzz.oracle.differences import distance
from fuzz.oracle.verdict import Accuracy, Verdict
from fuzz.remedies.arguments import HALF_LIMIT, beyond_half
from fuzz.remedies.catalogue import remedies_for
from fuzz.remedies.loading import with_remedies
from fuzz.remedies.modes import Rewrite

_TOLERANCE = 1e-3  # relative to an output's scale: a decomposition rounds differently, and a deep model adds that up
_NOT_THE_SAME = Verdict(Outcome.UNCHECKED, "with the remedies it differs on eager PyTorch", shortfall=Shortfall.CAPTURE)


class WholeCase:
    def __init__(self, examiner: Examiner, case: Case, min_snr: float | None = None) -> None:
        self._examiner, self._case = examiner, at_every_size(replace(case, finding=None))
        self._min_snr = min_snr

    def verdict(self, changes: Sequence[Change], spec: Spec) -> Verdict:
        case = self._with(changes)
        return self._examiner.examine(case, spec, min_snr=self._min_snr) if case else _NOT_THE_SAME

    def is_unsound(self, changes: Sequence[Change], spec: Spec) -> bool:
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
        self._seen: dict[tuple[Change, ...], Seen | None] = {}
        self.placement: Placement | None = None  # of the ops in the latest conversion
        self.accuracy: Sequence[Accuracy] = ()  # of its outputs

    def code(self, changes: Sequence[Change], spec: Spec) -> FixCode:
        code = resolve(spec).fix_code(self.subject.interface.options, changes)
        assert code is not None
        return code

    def verdict(self, changes: Sequence[Change], spec: Spec) -> Verdict:
        result = check_conversion(self._examiner, replace(self.subject, target=self._target(changes, spec)), spec)
        self.placement, self.accuracy = result.seen.placement, result.verdict.accuracy
        return result.verdict

    def is_unsound(self, changes: Sequence[Change], spec: Spec) -> bool:
        rewrites = any(change.kind not in SETTINGS for change in changes)
        seen = [remedy.seen for _, remedy in self.seen(changes, spec) or () if isinstance(remedy, Rewrite)]
        if any(not any(item.body for item in calls or ()) for calls in seen):
            return True
        return (
            rewrites
            and not self._is_captured(self._target(changes, spec), spec)
            and self._is_captured(self.subject.target, spec)
        )

    def is_mended_by(self, lines: str, spec: Spec) -> bool:
        """Whether the function `mend` in these lines, which we wrote, keeps the captured module's results."""
        path = self.folder / f"trial{next(self._numbers)}.py"
        path.write_text(pasted_script(self.subject.target, lines), encoding="utf-8")
        return self._is_captured(f"{path}:build", spec)

    def seen(self, changes: Sequence[Change], spec: Spec) -> Seen | None:
        """The remedies, after they have seen the calls that the model makes during capture. None if that fails."""
        key = tuple(change for change in changes if change.kind not in SETTINGS)
        if key not in self._seen:
            try:
                self._seen[key] = self._watched(remedies_for(key), spec)
            except Exception:  # whatever torch or the user's code raises
                self._seen[key] = None
        return self._seen[key]

    def _watched(self, remedies: Seen, spec: Spec) -> Seen:
        model, call = already_loaded(self.subject.target)[0], load_model(self.subject.target).module.call
        if not remedies or isinstance(model, torch.jit.ScriptModule):
            return []
        module = None
        if not isinstance(model, torch.export.ExportedProgram) or resolve(spec).capture_method() != EXPORT:
            module = FlatModule(model if isinstance(model, torch.nn.Module) else model.module(), call.args, call.kwargs)
            module.learn_outputs()  # now, as the calls of an eager run may differ
        for _, remedy in remedies:
            remedy.seen = []
        with_remedies(model if module is None else module.wrapped, [remedy for _, remedy in remedies])
        if module is not None:
            with module.unchanged():
                self._captured(module, spec)
        return remedies

    def write_script(self, path: Path, changes: Sequence[Change], spec: Spec, notes: Mapping[Change, str]) -> None:
        if (seen := self.seen(changes, spec)) is None:
            raise CaseError("the model cannot be captured with them")
        theirs = next(stage.version for stage in resolve(spec).stages() if stage.owner == "torch")
        is_as_new = Version(theirs).release >= Version(torch.__version__).release
        has_redispatch = is_as_new and hasattr(torch.overrides, "redispatch_function")
        script = users_script(self.subject, path, seen, self.code(changes, spec), notes, has_redispatch)
        path.write_text(script, encoding="utf-8")

    def _inputs(self) -> list[list[torch.Tensor]]:
        return [[to_torch(tensor) for tensor in call.recording.case.inputs.values()] for call in self.subject.calls]

    def _captured(self, module: FlatModule, spec: Spec) -> Any:
        calls, dynamic_axes = self._inputs(), [port.axes for port in self.subject.interface.inputs]
        if resolve(spec).capture_method() != EXPORT:
            return capture.trace(module, calls[0])
        dynamic_axes = dynamic_axes or [{} for _ in calls[0]]
        return capture.export(module, calls[0], dynamic_axes, later=calls[1:], ranges=Ranges.OPEN)

    def _is_captured(self, target: str, spec: Spec) -> bool:
        """Whether torch's own trace or export of this model matches the original module, in every call."""
        try:
            module = load_model(target).module
            with module.unchanged():
                results = capture.run_captured(self._captured(module, spec), self._inputs())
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
            script, settings = self.folder / f"measured{next(self._numbers)}.py", list[Setting]()
            with contextlib.suppress(CaseError):
                self.write_script(script, [*others, Change(RemedyKind.KEEP_FP32, "no op", ("",))], spec, {})
                settings += resolve(spec).range_remedies(script, self.subject.min_snr or DEFAULT_MIN_SNR)
            self._range_remedies[others] = list(map(ProposedRemedy.of, settings))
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

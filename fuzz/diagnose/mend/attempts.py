"""Adds remedies to the causes that were found in a case or a model, and writes a fix script if one is asked for."""

import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fuzz.backends.placement import Placement
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.remedy import Change, RemedyKind
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.fixes import FixOutcome
from fuzz.diagnose.mend.edits import Edits, edits_for
from fuzz.diagnose.mend.programs import WholeCase, WholeModel
from fuzz.diagnose.mend.script import Seen, lines_for_a_module
from fuzz.diagnose.mend.whole import ProgramFixer
from fuzz.diagnose.mend.writing import edits_hold, write_and_check_script
from fuzz.diagnose.model.source import ModelSource
from fuzz.diagnose.model.states import to_mend
from fuzz.diagnose.records import Attempt, Cause, StatusLine, Tell
from fuzz.eager.live import SUFFIX as LIVE

_LONGEST_DETAIL = 130  # characters of a fault's message in a comment


def fix_case(
    examiner: Examiner, case: Case, spec: Spec, attempt: Attempt, tell: Tell, min_snr: float | None = None
) -> Attempt:
    if not attempt.causes:
        return attempt
    causes, fix = ProgramFixer(examiner, WholeCase(examiner, case, min_snr), spec, tell).mend(attempt.causes)
    return replace(attempt, causes=causes, fix=fix)


def fix_model(
    examiner: Examiner,
    subject: ModelSource,
    spec: Spec,
    attempt: Attempt,
    draft: Path | None,
    tell: Tell,
    known: Mapping[str, str],
) -> Attempt:
    """If `draft` is given, the fix script is written and checked there, even for a model with no failure.

    `known` has what earlier campaigns know of a cause's releases and public report, by its family.
    """
    if resolve(spec).fix_code({}, ()) is None:
        return fix_case(examiner, subject.case, spec, attempt, tell, subject.min_snr)
    if subject.package or not (attempt.causes or (draft and attempt.result.ok and not attempt.unexplained)):
        return attempt
    subject, spec = to_mend(subject, spec)
    with tempfile.TemporaryDirectory(prefix="fuzz-") as folder:
        whole = WholeModel(examiner, subject, Path(folder))
        mender = ProgramFixer(examiner, whole, spec, tell)
        causes, fix = mender.mend(attempt.causes)
        changes, spec, notes = mender.changes, mender.spec, _notes(causes, known)
        if fix.whole == FixOutcome.RIGHT:
            fix = replace(fix, cost=str(whole.placement or ""))
            causes = [replace(cause, cost=_cost(cause, whole.placement)) for cause in causes]
        if draft and fix.whole == FixOutcome.RIGHT:
            tell(StatusLine("running the script in a clean process"))
            fix = write_and_check_script(examiner, whole, changes, spec, notes, draft, fix)
        has_file = not subject.target.endswith(LIVE)  # a pickled module cannot be built again from an edited file
        if fix.whole == FixOutcome.RIGHT and has_file and (edits := _edits(causes, whole.seen(changes, spec), notes)):
            tell(StatusLine("converting an edited copy of your file"))
            fix = replace(fix, edit=edits.diff) if edits_hold(examiner, whole, changes, spec, edits) else fix
        causes = [_with_module_workaround(cause, whole, spec, notes) for cause in causes]
    return replace(attempt, causes=causes, fix=fix)


def _notes(causes: Sequence[Cause], known: Mapping[str, str]) -> dict[Change, str]:
    """For each change, the fault that it avoids."""
    notes: dict[Change, str] = {}
    for cause in causes:
        result, changes = cause.result, cause.remedy.changes if cause.remedy else ()
        detail = textwrap.shorten(result.detail, _LONGEST_DETAIL, placeholder=" ...").rstrip(".")
        fault = f"Avoids a fault of {result.name} {result.version} ({result.outcome} in {result.culprit}): {detail}."
        for index, change in enumerate(changes):
            own = (
                f"{fault} {known.get(result.family or '', '')}"
                if not index
                else f"For what the change to {changes[0].subject} brings in."
            )
            notes.setdefault(change, own.strip())
    return notes


def _cost(cause: Cause, placement: Placement | None) -> str:
    """What a cause's remedy moves out of fp16 or the delegate."""
    kinds = {change.kind: change for change in cause.remedy.changes} if cause.remedy else {}
    if placement and RemedyKind.UNDELEGATE in kinds:
        return str(placement.of_ops(kinds[RemedyKind.UNDELEGATE].names))
    return str(placement) if placement and RemedyKind.KEEP_FP32 in kinds else ""


def _edits(causes: Sequence[Cause], seen: Seen | None, notes: Mapping[Change, str]) -> Edits | None:
    """A remedy of several changes has no edit, since the later ones change calls that the first one makes."""
    places: dict[Change, list[str]] = {}
    for cause in causes:
        if cause.remedy and len(cause.remedy.changes) == 1:
            places.setdefault(cause.remedy.changes[0], []).extend(cause.places)
    return edits_for(seen, places, notes) if seen else None


def _with_module_workaround(cause: Cause, whole: WholeModel, spec: Spec, notes: Mapping[Change, str]) -> Cause:
    """Replaces the cause's workaround by the code that was tried on the model. The minimal case's has its own sizes.

    That code must at least leave the module's results unchanged.
    """
    if not cause.remedy or not cause.remedy.lines_checked:
        return cause
    seen = whole.seen(cause.remedy.changes, spec)
    lines = lines_for_a_module(seen, notes) if seen else ""
    if not lines or not whole.is_mended_by(lines, spec):
        return cause
    return replace(cause, workaround=lines)

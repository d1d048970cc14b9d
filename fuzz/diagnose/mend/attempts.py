"""Adds remedies to the causes that were found in a case or a model, and writes a fix script if one is asked for."""

import tempfile
from dataclasses import replace
from pathlib import Path

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.fixes import Fix, FixOutcome
from fuzz.diagnose.mend.programs import WholeCase, WholeModel
from fuzz.diagnose.mend.script import lines_for_a_module
from fuzz.diagnose.mend.whole import ProgramFixer
from fuzz.diagnose.mend.writing import write_and_check_script
from fuzz.diagnose.model.source import ModelSource
from fuzz.diagnose.model.states import to_mend
from fuzz.diagnose.records import Attempt, Cause, StatusLine, Tell


def fix_case(
    examiner: Examiner, case: Case, spec: Spec, attempt: Attempt, tell: Tell, min_snr: float | None = None
) -> Attempt:
    if not attempt.causes:
        return attempt
    causes, fix = ProgramFixer(examiner, WholeCase(examiner, case, min_snr), spec, tell).mend(attempt.causes)
    return replace(attempt, causes=causes, fix=fix)


def fix_model(
    examiner: Examiner, subject: ModelSource, spec: Spec, attempt: Attempt, draft: Path | None, tell: Tell
) -> Attempt:
    """If `draft` is given, the fix script is written and checked there, even for a model with no failure."""
    if resolve(spec).fix_code({}, ()) is None:
        return fix_case(examiner, subject.case, spec, attempt, tell, subject.min_snr)
    if subject.package or not (attempt.causes or (draft and attempt.result.ok and not attempt.unexplained)):
        return attempt
    subject, spec = to_mend(subject, spec)
    with tempfile.TemporaryDirectory(prefix="fuzz-") as folder:
        whole = WholeModel(examiner, subject, Path(folder))
        mender = ProgramFixer(examiner, whole, spec, tell)
        causes, fix = mender.mend(attempt.causes)
        if draft and fix.whole == FixOutcome.RIGHT:
            tell(StatusLine("running the script in a clean process"))
            fix = write_and_check_script(examiner, whole, mender.changes, mender.spec, draft, fix)
        causes = [_with_module_workaround(cause, whole, mender.spec, fix) for cause in causes]
    return replace(attempt, causes=causes, fix=fix)


def _with_module_workaround(cause: Cause, whole: WholeModel, spec: Spec, fix: Fix) -> Cause:
    """Replaces the cause's workaround by the code that was tried on the model. The minimal case's has its own sizes.

    Unless the converted model was seen to be right, that code must at least leave the module's results unchanged.
    """
    if not cause.remedy or not cause.remedy.lines_checked:
        return cause
    lines = lines_for_a_module(cause.remedy.changes)
    if lines and (fix.whole == FixOutcome.RIGHT or whole.is_captured(cause.remedy.changes, spec)):
        return replace(cause, workaround=lines)
    return cause

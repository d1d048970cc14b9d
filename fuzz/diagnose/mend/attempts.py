"""Adds remedies to an attempt's causes, and a script if one is asked for."""

import tempfile
from dataclasses import replace
from pathlib import Path

from fuzz.backends.registry import find_backend
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.fixes import Fix, Mended
from fuzz.diagnose.mend.programs import WholeCase, WholeModel
from fuzz.diagnose.mend.script import lines_for_a_module
from fuzz.diagnose.mend.whole import Mender
from fuzz.diagnose.mend.writing import checked
from fuzz.diagnose.model.subject import Subject
from fuzz.diagnose.records import Attempt, Cause, Progress, Tell


def mend_case(examiner: Examiner, case: Case, spec: Spec, attempt: Attempt, tell: Tell) -> Attempt:
    if not attempt.causes:
        return attempt
    causes, fix = Mender(examiner, WholeCase(examiner, case), spec, tell).mend(attempt.causes)
    return replace(attempt, causes=causes, fix=fix)


def mend_model(
    examiner: Examiner, subject: Subject, spec: Spec, attempt: Attempt, draft: Path | None, tell: Tell
) -> Attempt:
    """With `draft`, a script is tried there. A model without a fault gets one too."""
    if find_backend(spec.name).fix_code(spec, {}, ()) is None:
        return mend_case(examiner, subject.case, spec, attempt, tell)
    if subject.package or not (attempt.causes or (draft and attempt.result.ok and not attempt.unexplained)):
        return attempt
    with tempfile.TemporaryDirectory(prefix="fuzz-") as folder:
        whole = WholeModel(examiner, subject, Path(folder))
        mender = Mender(examiner, whole, spec, tell)
        causes, fix = mender.mend(attempt.causes)
        if draft and fix.whole == Mended.RIGHT:
            tell(Progress("running the script in a clean process"))
            fix = checked(examiner, whole, mender.changes, mender.spec, draft, fix)
        causes = [_for_the_module(cause, whole, mender.spec, fix) for cause in causes]
    return replace(attempt, causes=causes, fix=fix)


def _for_the_module(cause: Cause, whole: WholeModel, spec: Spec, fix: Fix) -> Cause:
    """A rewritten minimal case has that case's sizes, so what a user pastes is the code that was tried on the model.

    Where the converted model was not seen to be right, that code must at least leave the module's results as they are.
    """
    if not cause.remedy or not cause.remedy.lines_checked:
        return cause
    lines = lines_for_a_module(cause.remedy.changes)
    if lines and (fix.whole == Mended.RIGHT or whole.is_captured(cause.remedy.changes, spec)):
        return replace(cause, workaround=lines)
    return cause

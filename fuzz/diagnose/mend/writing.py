"""Writes the fix script for a model, and checks that it works."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.remedy import Change
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.fixes import Fix
from fuzz.diagnose.mend.programs import WholeModel
from fuzz.diagnose.mend.script import users_script
from fuzz.diagnose.model.conversion import check_conversion


def write_and_check_script(
    examiner: Examiner, whole: WholeModel, changes: Sequence[Change], spec: Spec, draft: Path, fix: Fix
) -> Fix:
    """Writes `draft`, runs it as a user would, and compares the model that it saves with the module."""
    if whole.subject.unchecked:
        return replace(fix, no_script=f"no script could be checked on {whole.subject.unchecked[0]}")
    code, launch = whole.code(changes, spec), resolve(spec).launch()
    package = whole.folder / f"fixed{code.suffix}"
    draft.write_text(users_script(whole.subject.target, draft, changes, code), encoding="utf-8")
    done = subprocess.run(
        [launch.command[0], "-B", draft, package],
        env=os.environ | dict(launch.environment),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        last_line = (done.stderr.strip().splitlines() or [f"it ends with status {done.returncode}"])[-1]
        return replace(fix, no_script=f"the script fails in a clean process: {last_line}")
    own = check_conversion(examiner, replace(whole.subject, package=str(package)), spec)
    if not own.verdict.passes or not own.verdict.values_checked:
        return replace(fix, no_script=f"the script's model is {own.verdict.outcome}: {own.verdict.detail}")
    accuracy = list(own.verdict.accuracy)
    return replace(fix, script=draft, accuracy=accuracy, calls=len(whole.subject.calls), caveat=code.caveat)

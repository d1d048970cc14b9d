"""Writes the fix script and the edits for a model, and checks that they work."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import Outcome
from fuzz.case.remedy import Change
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.fixes import Fix
from fuzz.diagnose.mend.edits import Edits
from fuzz.diagnose.mend.programs import WholeModel
from fuzz.diagnose.model.conversion import check_conversion
from fuzz.oracle.verdict import Accuracy, Verdict

#: Runs a script, and has Python read other text for some files.
_WITH_EDITS = """
import importlib.machinery, json, os, runpy, sys
with open(sys.argv.pop(1), encoding="utf-8") as file:
    texts = json.load(file)
loader = importlib.machinery.SourceFileLoader
unedited, unread = loader.get_code, set(texts)
def get_code(self, name):
    path = os.path.realpath(self.path)
    unread.discard(path)
    return compile(texts[path], self.path, "exec") if path in texts else unedited(self, name)
loader.get_code = get_code
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
sys.exit(len(unread))
"""


def write_and_check_script(
    examiner: Examiner,
    whole: WholeModel,
    changes: Sequence[Change],
    spec: Spec,
    notes: Mapping[Change, str],
    draft: Path,
    fix: Fix,
) -> Fix:
    """Writes `draft`, runs it as a user would, and compares the model that it saves with the module."""
    if whole.subject.unchecked:
        return replace(fix, no_script=f"no script could be checked on {whole.subject.unchecked[0]}")
    try:
        whole.write_script(draft, changes, spec, notes)
    except Exception as error:  # whatever torch or the user's code raises
        return replace(fix, no_script=f"the remedies could not be written down: {type(error).__name__}: {error}")
    verdict = _run_and_judge(examiner, whole, spec, [draft], "fixed")
    if isinstance(verdict, str):
        return replace(fix, no_script=verdict)
    caveat = whole.code(changes, spec).caveat
    return replace(fix, script=draft, accuracy=list(verdict.accuracy), calls=len(whole.subject.calls), caveat=caveat)


def edits_hold(examiner: Examiner, whole: WholeModel, changes: Sequence[Change], spec: Spec, edits: Edits) -> bool:
    """Whether the edited copies, converted in a clean process with the other changes, agree with the module."""
    script, texts = whole.folder / "edited.py", whole.folder / "edits.json"
    texts.write_text(json.dumps({os.path.realpath(path): text for path, text in edits.texts.items()}), encoding="utf-8")
    try:
        whole.write_script(script, [change for change in changes if change not in edits.changes], spec, {})
    except Exception:
        return False
    return not isinstance(
        _run_and_judge(examiner, whole, spec, ["-P", "-c", _WITH_EDITS, texts, script], "edited"), str
    )


def _run_and_judge(
    examiner: Examiner, whole: WholeModel, spec: Spec, arguments: Sequence[str | Path], name: str
) -> Verdict | str:
    """The verdict on the model that Python saves with these arguments, or why it is not right."""
    launch, package = resolve(spec).launch(), whole.folder / f"{name}{whole.code((), spec).suffix}"
    done = subprocess.run(
        [launch.command[0], "-B", *arguments, package],
        env=os.environ | dict(launch.environment),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        last_line = (done.stderr.strip().splitlines() or [f"it ends with status {done.returncode}"])[-1]
        return f"the script fails in a clean process: {last_line}"
    verdict = check_conversion(examiner, replace(whole.subject, package=str(package)), spec).verdict
    # Only a conversion of our own has the fp32 variant that judges what fp16 leaves open.
    is_as_checked = verdict.outcome == Outcome.UNCHECKED and _errors(verdict.accuracy) == _errors(whole.accuracy) != []
    if not (is_as_checked or (verdict.passes and verdict.values_checked)):
        return f"the script's model is {verdict.outcome}: {verdict.detail}"
    return verdict


def _errors(accuracy: Sequence[Accuracy]) -> list[tuple[float, float]]:
    """Two models that have the same errors, to the last digit, gave the same results."""
    return [(output.largest, output.snr) for output in accuracy]

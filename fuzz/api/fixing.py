"""The file that `--fix` names: whether it may be written, and what became of it."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fuzz.api.reduced_files import may_replace, numbered
from fuzz.case.model import CaseError
from fuzz.diagnose.fixes import FixOutcome, is_as_written
from fuzz.diagnose.records import Attempt
from fuzz.store.files import write_whole


def require_writable(file: Path, model: str, package: Path | None) -> None:
    """Called before any work is done. Only a script of ours that nobody has edited is ever replaced."""
    if not model:
        raise CaseError("--fix needs a model, as FILE.py:FUNCTION or MODEL.pt2; a case's remedy is shown without it")
    if package:
        raise CaseError("--fix converts the model anew, so it takes no --package")
    if file.suffix != ".py" or file.is_dir():
        raise CaseError(f"--fix {file}: name a Python file, such as fix.py")
    if not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
        raise CaseError(f"--fix {file}: {file.parent} is not a folder that can be written to")
    if not may_replace(file, _is_ours):
        raise CaseError(f"--fix {file}: it exists, and is not a script as --fix wrote it; move it or name another file")


def _is_ours(text: str) -> bool:
    """An empty file counts, as `mktemp` makes one."""
    return not text or is_as_written(text)


@contextlib.contextmanager
def draft_for(file: Path | None) -> Iterator[Path | None]:
    """Beside the file, so that the script finds the model in the same way from both."""
    if file is None:
        yield None
        return
    with tempfile.NamedTemporaryFile(dir=file.absolute().parent, prefix=".fuzz-draft-", suffix=".py") as draft:
        yield Path(draft.name)


def with_script(attempt: Attempt, file: Path | None) -> Attempt:
    """Copies a checked draft to the named file. The file is checked again, since a search takes minutes."""
    if not (file and attempt.fix and attempt.fix.script):
        return attempt
    path = next(path for path in numbered(file) if may_replace(path, _is_ours if path == file else is_as_written))
    write_whole(path, attempt.fix.script.read_bytes())
    if path == file:
        return replace(attempt, fix=replace(attempt.fix, script=file))
    why = f"{file} was changed while fuzz ran, and is left as it is; the checked script is in {path}"
    return replace(attempt, fix=replace(attempt.fix, script=None, no_script=why, set_aside=path))


def why_no_script(attempts: Sequence[Attempt]) -> str:
    own = [attempt for attempt in attempts if attempt.own]
    if not own:
        names = " or ".join(dict.fromkeys(attempt.result.name for attempt in attempts)) or "these backends"
        return f"there is no converted model to return for {names}, where ops run one by one; paste the lines above"
    fixes = [attempt.fix for attempt in own if attempt.fix]
    if reasons := [fix.no_script for fix in fixes if fix.set_aside] or [
        fix.no_script for fix in fixes if fix.no_script
    ]:
        return reasons[0]
    fails = any(attempt.causes or attempt.unexplained for attempt in own)
    if not fails or any(fix.whole == FixOutcome.RUNS for fix in fixes):
        return "the converted model's values could not be compared with the module"
    return "no remedy makes the whole model right"

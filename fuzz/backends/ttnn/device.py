"""Opens the device of a mode, and reads its failures. Every worker on ttnn uses it."""

import re
import shutil
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import ttnn

from fuzz.backends.failures import failure_in
from fuzz.backends.messages import Failure, Frame
from fuzz.backends.ttnn.cards import claim_card
from fuzz.backends.ttnn.mock import STAND_INS
from fuzz.backends.ttnn.modes import L1_SMALL
from fuzz.backends.ttnn.rules import VALIDATION

#: Stand-in kernels are quick to make and fill gigabytes an hour, so only this many are kept, in the scratch folder.
_MOST_STAND_INS = 3000
_CHECK = re.compile(
    r"(TT_FATAL|TT_THROW|TT_ASSERT) @ (\S+?):(\d+): (.*?)(?:\ninfo:\n(.*?))?(?:\nbacktrace:.*)?\Z", re.DOTALL
)


def open_device(mode: str) -> Any:
    if sum(1 for _ in Path(STAND_INS).glob("*/kernels/*/*")) > _MOST_STAND_INS:
        shutil.rmtree(STAND_INS)
    if mode == "device":
        claim_card()
    return ttnn.open_device(device_id=0, l1_small_size=L1_SMALL)


def failure_of(error: Exception) -> Failure:
    """A native check names its file and line. The file's name is used as the function, since backtraces have none."""
    failure = failure_in(error, "run", "ttnn")
    check = _CHECK.search(failure.message)
    if check is None:
        if not failure.function:
            raise error  # it was not raised in ttnn, so it is a bug of the worker
        return failure
    macro, path, line, condition, info = check.groups(default="")
    file = re.sub(r".*?/(?=(ttnn|tt_metal|tt_stl)/)", "", path, count=1)
    return replace(
        failure,
        stage=VALIDATION if "ttnn/operations/" in file else "run",
        type=macro,
        message=f"{info.strip()}\n{condition.strip()}".strip(),
        function=PurePath(file).stem,
        traceback=f"  {file}",
        frames=(Frame(file, PurePath(file).stem, int(line)),),
    )

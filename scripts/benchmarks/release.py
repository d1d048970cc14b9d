"""The last release, unpacked from git, so that a benchmark can run it beside today's code in the same environment."""

import os
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.common import ROOT

COMMIT = "17e32a2"
_LENGTHS = "lengths.txt"

#: The release does not count steps. This ends its runner/probe.py, and notes each case's length after steering.
_NOTE_LENGTHS = f"""

def _steered(*arguments, steered=_steered):
    running = steered(*arguments)
    with open({{folder!r}} + "/{_LENGTHS}", "a") as file:
        print(len(running.case.steps), file=file)
    return running
"""


def unpack(folder: Path) -> dict[str, str]:
    """Returns the environment variables under which `python -m fuzz` is the release."""
    folder.mkdir(parents=True)
    archive = subprocess.check_output(["git", "archive", COMMIT, "fuzz"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    with (folder / "fuzz/runner/probe.py").open("a") as file:
        file.write(_NOTE_LENGTHS.format(folder=str(folder)))
    subprocess.run([sys.executable, "-m", "compileall", "-q", "fuzz"], cwd=folder, check=True)
    return {**os.environ, "PYTHONPATH": str(folder)}


def mean_length(folder: Path) -> float:
    """The mean number of steps in the cases that the release in `folder` has run."""
    return statistics.mean(map(int, (folder / _LENGTHS).read_text().split()))

"""The user's cache folder, and the commands that fill it."""

import contextlib
import os
import shutil
import subprocess
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import filelock
import platformdirs

from fuzz.environments.credentials import without_credentials

Say = Callable[[str], None]

_ERROR_LINES = 30  # of a failed command's output; enough for a compiler's last error
#: Marker files. An install writes `_BEGUN` first and `WHOLE` last. Only a folder with one of them may be replaced.
_BEGUN, WHOLE = "installing", "installed"


class InstallError(Exception):
    """Something could not be installed. The message holds the end of the installer's output, without credentials."""

    def __init__(self, message: str) -> None:
        super().__init__(without_credentials(message))


def cache_folder(*parts: str) -> Path:
    return Path(os.environ.get("FUZZ_CACHE") or platformdirs.user_cache_dir("opchain-fuzz"), *parts).absolute()


@contextlib.contextmanager
def installing(target: Path, say: Say) -> Iterator[None]:
    """Lets one process at a time work on `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(f"{target}.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        say(f"waiting for another install of {target.name} to finish")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def start_afresh(folder: Path) -> None:
    """Makes an empty folder to install into. It deletes only what an earlier install left."""
    if folder.is_symlink() or folder.exists():
        if folder.is_symlink() or not any((folder / marker).is_file() for marker in (_BEGUN, WHOLE)):
            raise InstallError(f"{folder} is in the way, and fuzz did not make it. Move it, or change FUZZ_CACHE.")
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    (folder / _BEGUN).touch()


def run_installer(command: Sequence[str], say: Say, environment: Mapping[str, str] | None = None) -> None:
    last: deque[str] = deque(maxlen=_ERROR_LINES)
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        for line in process.stdout or ():
            last.append(line.rstrip())
            say(without_credentials(line.rstrip()))
    if process.returncode:
        raise InstallError(f"{Path(command[0]).name} {command[1]} failed:\n" + "\n".join(last))

"""Sets up the checkout's one pinned environment, .venv, unless it is current. Runs on any Python from 3.8 on."""

from __future__ import annotations

import fcntl
import glob
import hashlib
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
STAMP = VENV / "installed"
TOOLS = ROOT / ".venv-uv"
#: In order of preference. Only 3.12 has a ttnn wheel, and the pinned NumPy has none for later versions.
PYTHONS = ("3.12", "3.11")


def say(text: str) -> None:
    print(f"fuzz: {text}", file=sys.stderr, flush=True)


def succeeds(*command: str | Path, quiet: bool = False) -> bool:
    output = subprocess.DEVNULL if quiet else sys.stderr
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=ROOT).returncode == 0
    except OSError:
        return False


def get_uv() -> str:
    own = TOOLS / "bin/uv"
    for found in (shutil.which("uv"), str(own)):
        if found and succeeds(found, "--version", quiet=True):
            return found
    say("fetching uv, the installer (25 MB)")
    pin = re.findall(r"^uv==\S+", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[0]
    pip = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check", pin)
    in_venv = succeeds(sys.executable, "-m", "venv", TOOLS, quiet=True) and succeeds(TOOLS / "bin/python", *pip)
    if not in_venv and not succeeds(sys.executable, *pip, "--upgrade", "--target", TOOLS):
        sys.exit("fuzz: cannot fetch uv. Install it yourself, or give this Python its venv module (python3-venv).")
    return str(own)


def create(uv: str) -> str:
    """Returns the Python version that the new environment has."""
    pyenv = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    for version in PYTHONS:
        # pyenv's shim for an inactive version fails, so its real interpreters come first. Else uv downloads one.
        candidates = [*sorted(glob.glob(f"{pyenv}/versions/{version}.*/bin/python"), reverse=True), version]
        for candidate in candidates:
            if succeeds(uv, "venv", "--clear", "--python", candidate, VENV, quiet=True):
                return version
    sys.exit(f"fuzz: needs Python {' or '.join(PYTHONS)}, and can neither find nor download one.")


def install(wanted: str) -> None:
    cuda = sys.platform == "linux" and os.environ.get("UV_TORCH_BACKEND") != "cpu"
    size = "about 3 GB (UV_TORCH_BACKEND=cpu takes torch's CPU build: 0.5 GB)" if cuda else "about 0.5 GB"
    say(f"setting up .venv, once. This downloads {size}.")
    uv = get_uv()
    if not succeeds(VENV / "bin/python", "--version", quiet=True):
        version = create(uv)
        if version != PYTHONS[0] and (sys.platform, platform.machine()) == ("linux", "x86_64"):
            say(f"there is no Python {PYTHONS[0]} here, so this uses {version}, for which TT-NN has no wheel")
    say("installing the versions in constraints.txt")
    options = ("--quiet", "--compile-bytecode", "--python", str(VENV), "--constraint", "constraints.txt")
    if not succeeds(uv, "pip", "install", *options, "--editable", ".[ttnn,cluster,dev]"):
        sys.exit("fuzz: the install failed; the cause is above. Run the same command to try again.")
    STAMP.write_text(wanted)


def main() -> None:
    pins = b"".join((ROOT / name).read_bytes() for name in ("constraints.txt", "pyproject.toml"))
    wanted = hashlib.sha256(bytes(ROOT) + pins).hexdigest()
    lock = os.open(ROOT / "scripts", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not (STAMP.exists() and STAMP.read_text() == wanted and (VENV / "bin/python").exists()):
        if STAMP.exists():
            shutil.rmtree(
                VENV
            )  # its scripts hold the checkout's old path, or it has packages that are no longer wanted
        install(wanted)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback; without its stamp, an install is done again
    main()

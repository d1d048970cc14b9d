"""Sets up the checkout's one pinned environment, .venv, unless it is current. Runs on any Python from 3.8 on.

With `--oldest-torch`, also sets up .venv/oldest-torch, which differs only in having the oldest torch that is allowed.
"""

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
OLDEST_TORCH = VENV / "oldest-torch"
_PLATFORMS = "Linux with glibc 2.28 or later on x86-64 or Arm, or macOS 14 or later on Apple silicon"
_WITH_TORCH = re.compile(r"(torch|triton|nvidia-.*|cuda-.*)==")  # each torch pins its own


def say(text: str) -> None:
    print(f"fuzz: {text}", file=sys.stderr, flush=True)


def succeeds(*command: str | Path, quiet: bool = False) -> bool:
    output = subprocess.DEVNULL if quiet else sys.stderr
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=ROOT).returncode == 0
    except OSError:
        return False


def platform_problem() -> str:
    """Why the pinned torch has no wheel here, or nothing."""
    machine = platform.machine()
    if sys.platform == "darwin":
        if machine != "arm64":
            return "this Python is for Intel Macs (on Apple silicon, it runs under Rosetta)"
        version = platform.mac_ver()[0]
        # A Python that was built for an older macOS sees every later one as 10.16.
        return f"this is macOS {version}" if _numbers(version) < (14,) and version != "10.16" else ""
    if sys.platform != "linux" or machine not in ("x86_64", "aarch64"):
        return f"this is {sys.platform} on {machine}"
    library, version = platform.libc_ver()
    if library != "glibc":
        return "this system has no glibc"
    return f"this is glibc {version}" if _numbers(version) < (2, 28) else ""


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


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
    if problem := platform_problem():
        sys.exit(f"fuzz: torch has no wheel here: {problem}. It needs {_PLATFORMS}.")
    fits = f"import sys; sys.exit('%d.%d' % sys.version_info[:2] not in {PYTHONS})"
    exists = succeeds(VENV / "bin/python", "--version", quiet=True)
    if exists and not succeeds(VENV / "bin/python", "-c", fits, quiet=True):
        sys.exit(f"fuzz: the pinned versions have wheels for Python {' and '.join(PYTHONS)} only. Move .venv away.")
    cuda = sys.platform == "linux" and os.environ.get("UV_TORCH_BACKEND") != "cpu"
    size = "about 3 GB (UV_TORCH_BACKEND=cpu takes torch's CPU build: 0.5 GB)" if cuda else "about 0.5 GB"
    say(f"setting up .venv, once. This downloads {size}.")
    uv = get_uv()
    if not exists:
        version = create(uv)
        if version != PYTHONS[0] and (sys.platform, platform.machine()) == ("linux", "x86_64"):
            say(f"there is no Python {PYTHONS[0]} here, so this uses {version}, for which TT-NN has no wheel")
    say("installing the versions in constraints.txt")
    options = ("--quiet", "--compile-bytecode", "--python", str(VENV), "--constraint", "constraints.txt")
    if not succeeds(uv, "pip", "install", *options, "--editable", ".[ttnn,cluster,dev]"):
        sys.exit("fuzz: the install failed; the cause is above. Run the same command to try again.")
    STAMP.write_text(wanted)


def install_oldest_torch() -> None:
    """It lies inside .venv, so it goes whenever the pins change."""
    stamp = OLDEST_TORCH / STAMP.name
    if stamp.exists():
        return
    oldest = re.findall(r'"torch>=([\d.]+)', (ROOT / "pyproject.toml").read_text())[0]
    say(f"setting up {OLDEST_TORCH.relative_to(ROOT)} with torch {oldest}, once")
    uv, pins = get_uv(), OLDEST_TORCH / "constraints.txt"
    if not succeeds(uv, "venv", "--quiet", "--clear", "--python", VENV / "bin/python", OLDEST_TORCH):
        sys.exit("fuzz: cannot make that environment; the cause is above.")
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins.write_text("\n".join([f"torch=={oldest}", *(line for line in lines if not _WITH_TORCH.match(line))]))
    options = ("--quiet", "--compile-bytecode", "--python", str(OLDEST_TORCH), "--constraint", str(pins))
    if not succeeds(uv, "pip", "install", *options, "--editable", ".", "pytest", "pytest-xdist"):
        sys.exit("fuzz: the install failed; the cause is above. Run the same command to try again.")
    stamp.touch()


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
    if "--oldest-torch" in sys.argv[1:]:
        install_oldest_torch()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback; without its stamp, an install is done again
    main()

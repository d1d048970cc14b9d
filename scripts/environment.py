"""Sets up the checkout's one pinned environment, .venv, unless it is current. Runs on any Python from 3.8 on.

With `--oldest-torch`, also sets up .venv/oldest-torch, which differs only in having the oldest torch that is allowed.
It never deletes an environment. New pins are installed over the old ones, so a package that the user added stays.
"""

from __future__ import annotations

import fcntl
import glob
import hashlib
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
#: Shows that this script set .venv up. It is empty until an install ends, and then holds a digest of the pins.
STAMP = VENV / "installed"
TOOLS = ROOT / ".venv-uv"
#: In order of preference. Only 3.12 has a ttnn wheel, and the pinned NumPy has none for later versions.
PYTHONS = ("3.12", "3.11")
OLDEST_TORCH = VENV / "oldest-torch"
_WITH_TORCH = re.compile(r"(torch|triton|nvidia-.*|cuda-.*)==")  # each torch pins its own
# The package cannot be imported yet, so these two files of it are loaded by their paths.
missing_wheel = runpy.run_path(str(ROOT / "fuzz/environments/wheels.py"))["missing_wheel"]
without_credentials = runpy.run_path(str(ROOT / "fuzz/environments/credentials.py"))["without_credentials"]


def say(text: str) -> None:
    print(f"fuzz: {text}", file=sys.stderr, flush=True)


def succeeds(*command: str | Path, quiet: bool = False) -> bool:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=ROOT
        )
    except OSError:
        return False
    if not quiet:
        sys.stderr.write(without_credentials(done.stdout.decode(errors="replace")))
    return done.returncode == 0


def has_python(versions: tuple[str, ...]) -> bool:
    fits = f"import sys; sys.exit('%d.%d' % sys.version_info[:2] not in {versions})"
    return succeeds(VENV / "bin/python", "-c", fits, quiet=True)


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


def create(uv: str) -> None:
    pyenv = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    for version in PYTHONS:
        # pyenv's shim for an inactive version fails, so its real interpreters come first. Else uv downloads one.
        candidates = [*sorted(glob.glob(f"{pyenv}/versions/{version}.*/bin/python"), reverse=True), version]
        for candidate in candidates:
            if succeeds(uv, "venv", "--allow-existing", "--python", candidate, VENV, quiet=True):
                return
    sys.exit(f"fuzz: needs Python {' or '.join(PYTHONS)}, and can neither find nor download one.")


def extras(has_ttnn: bool) -> list[str]:
    return ["coreml", "ttnn", "cluster", "dev"] if has_ttnn else ["coreml", "cluster", "dev"]


def install(wanted: str) -> None:
    if problem := missing_wheel("torch"):
        sys.exit(f"fuzz: {problem}.")
    if os.path.lexists(VENV) and not STAMP.exists() and not (VENV.is_dir() and not any(VENV.iterdir())):
        sys.exit(f"fuzz: {VENV} is in the way, and this script did not set it up. Move it away, or delete it.")
    exists = succeeds(VENV / "bin/python", "--version", quiet=True)
    if exists and not has_python(PYTHONS):
        sys.exit(f"fuzz: the pinned versions have wheels for Python {' and '.join(PYTHONS)} only. Move .venv away.")
    cuda = sys.platform == "linux" and os.environ.get("UV_TORCH_BACKEND") != "cpu"
    size = "about 3 GB (UV_TORCH_BACKEND=cpu takes torch's CPU build: 0.5 GB)" if cuda else "about 0.5 GB"
    say(f"setting up .venv, once. This downloads {size}.")
    uv = get_uv()
    VENV.mkdir(exist_ok=True)
    STAMP.write_text("")
    if not exists:
        create(uv)
    no_ttnn = missing_wheel("ttnn")
    if no_ttnn:
        say(f"TT-NN is left out: {no_ttnn}")
    elif not has_python(PYTHONS[:1]):
        say(f"TT-NN is left out: it needs Python {PYTHONS[0]}, which `fuzz backends --install ttnn` looks for")
    if no_core_ml := missing_wheel("coremltools"):
        say(f"Core ML will not run: {no_core_ml}")
    say("installing the versions in constraints.txt")
    options = ["--compile-bytecode"]
    if exists:  # installed scripts hold the old path if the checkout has moved
        options.append("--reinstall")
    install_into(VENV, uv, ROOT / "constraints.txt", *options, "--editable", f".[{','.join(extras(not no_ttnn))}]")
    STAMP.write_text(wanted)


def install_into(environment: Path, uv: str, pins: Path, *arguments: str) -> None:
    options = ("--quiet", "--python", str(environment), "--constraint", str(pins.relative_to(ROOT)))
    if not succeeds(uv, "pip", "install", *options, *arguments):
        sys.exit("fuzz: the install failed; the cause is above. Run the same command to try again.")


def is_current(environment: Path, wanted: str) -> bool:
    stamp = environment / STAMP.name
    return stamp.exists() and stamp.read_text() == wanted and (environment / "bin/python").exists()


def install_oldest_torch(wanted: str) -> None:
    oldest = re.findall(r'"torch>=([\d.]+)', (ROOT / "pyproject.toml").read_text())[0]
    say(f"setting up {OLDEST_TORCH.relative_to(ROOT)} with torch {oldest}, once")
    uv, pins = get_uv(), OLDEST_TORCH / "constraints.txt"
    if not succeeds(uv, "venv", "--quiet", "--allow-existing", "--python", VENV / "bin/python", OLDEST_TORCH):
        sys.exit("fuzz: cannot make that environment; the cause is above.")
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins.write_text("\n".join([f"torch=={oldest}", *(line for line in lines if not _WITH_TORCH.match(line))]))
    install_into(OLDEST_TORCH, uv, pins, "--editable", ".[coreml]", "pytest", "pytest-xdist")
    (OLDEST_TORCH / STAMP.name).write_text(wanted)


def main() -> None:
    pins = b"".join((ROOT / name).read_bytes() for name in ("constraints.txt", "pyproject.toml"))
    wanted = hashlib.sha256(bytes(ROOT) + pins).hexdigest()
    lock = os.open(ROOT / "scripts", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not is_current(VENV, wanted):
        install(wanted)
    if "--oldest-torch" in sys.argv[1:] and not is_current(OLDEST_TORCH, wanted):
        install_oldest_torch(wanted)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback; an unfinished install is done again
    main()

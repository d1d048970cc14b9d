"""The set-up of a checkout and the cache's installers: what they leave out, keep and print. None reaches an index."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

from fuzz.environments import overlay, python
from fuzz.environments.cache import InstallError, run_installer

#: Stands in for uv. It makes a real, empty environment, and writes down what it is asked to install.
UV = """#!/bin/sh
case $1 in
venv) for folder; do :; done; exec "$PYTHON" -m venv --without-pip "$folder" ;;
pip) echo "$@" >> asked; echo "$UV_SAYS" >&2; exit "${UV_STATUS:-0}" ;;
esac
"""
SET_UP = """
import platform, runpy, sys
platform.machine, platform.libc_ver, sys.platform = lambda: "x86_64", lambda: ("glibc", sys.argv[1]), "linux"
runpy.run_path("scripts/environment.py", run_name="__main__")
"""
INDEX = "https://marked-user:marked-password@index.invalid/simple?key=marked-key"


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "scripts").mkdir()
    for name in ("scripts/environment.py", "constraints.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "fuzz").symlink_to(ROOT / "fuzz")
    (tmp_path / "uv").write_text(UV)
    (tmp_path / "uv").chmod(0o755)
    return tmp_path


def set_up(checkout, glibc="2.36", **variables):
    variables |= {"PATH": f"{checkout}{os.pathsep}{os.environ['PATH']}", "PYTHON": sys.executable}
    command = [sys.executable, "-c", SET_UP, glibc]
    return subprocess.run(command, cwd=checkout, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize(("glibc", "extras"), [("2.31", ".[cluster,dev]"), ("2.34", ".[ttnn,cluster,dev]")])
def test_ttnn_is_left_out_where_it_has_no_wheel(checkout, glibc, extras):
    done = set_up(checkout, glibc)
    assert done.returncode == 0 and (checkout / "asked").read_text().split()[-1] == extras
    assert ("TT-NN is left out: ttnn has no wheel for x86-64 Linux with glibc 2.31" in done.stderr) == (glibc == "2.31")


@pytest.mark.parametrize("works", [False, True])
def test_the_users_own_environment_is_refused_and_kept(checkout, works):
    (checkout / ".venv/bin").mkdir(parents=True)
    (checkout / ".venv/bin/python").symlink_to(sys.executable if works else "gone")
    done = set_up(checkout)
    assert done.returncode == 1 and "did not set it up" in done.stderr
    assert not (checkout / "asked").exists()
    assert [path.name for path in (checkout / ".venv").rglob("*")] == ["bin", "python"]


def test_new_pins_are_installed_over_what_the_user_added(checkout):
    assert set_up(checkout).returncode == 0
    (checkout / ".venv/added.py").write_text("mine")
    (checkout / "constraints.txt").write_text("numpy==2.0.0\n")
    assert [set_up(checkout).returncode, set_up(checkout).returncode] == [0, 0]
    assert len((checkout / "asked").read_text().splitlines()) == 2
    assert (checkout / ".venv/added.py").read_text() == "mine"


def test_a_failed_set_up_hides_credentials_and_can_be_run_again(checkout):
    done = set_up(checkout, UV_SAYS=f"cannot fetch {INDEX}", UV_STATUS="1")
    assert done.returncode == 1 and "index.invalid/simple" in done.stderr and "marked" not in done.stderr
    assert set_up(checkout).returncode == 0


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({}, f"cannot fetch {INDEX}"),
        ({}, "cannot fetch `https://marked-token@index.invalid/simple`"),
        ({"https_proxy": "me:marked/password@proxy.invalid"}, "cannot fetch: bad port 'marked/password@proxy.invalid'"),
    ],
)
def test_an_installer_hides_credentials(monkeypatch, variables, said):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    printed = []
    with pytest.raises(InstallError) as raised:
        run_installer(["sh", "-c", 'echo "$0"; exit 1', said], printed.append)
    for text in (*printed, str(raised.value)):
        assert "cannot fetch" in text and ".invalid" in text and "marked" not in text


@pytest.mark.parametrize(
    "release", [python.Environment("library", "1.0", (python.OUR_PYTHON,)), overlay.Overlay("library", "1.0", ("os",))]
)
def test_an_installer_replaces_only_a_folder_that_it_began(monkeypatch, tmp_path, release):
    def interrupted(*arguments):
        (release.folder / "half.py").touch(exist_ok=False)
        raise InstallError("interrupted")

    monkeypatch.setenv("FUZZ_CACHE", str(tmp_path))
    monkeypatch.setattr(overlay.Overlay, "_resolved", lambda self, torch: {})
    for module in (python, overlay):
        monkeypatch.setattr(module, "run_installer", interrupted)
    release.folder.mkdir(parents=True)
    (release.folder / "mine.py").touch()
    with pytest.raises(InstallError, match="did not make it"):
        release.install(print)
    (release.folder / "mine.py").unlink()
    release.folder.rmdir()
    for _ in range(2):
        with pytest.raises(InstallError, match="interrupted"):
            release.install(print)

"""The set-up of a checkout and the cache's installers: what they leave out, keep and print. None reaches an index."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

from fuzz.environments import python
from fuzz.environments.cache import InstallError, run_installer

#: Stands in for uv. It makes a real, empty environment, and records what it is asked to install.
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


@pytest.mark.parametrize(
    ("glibc", "extras"), [("2.31", ".[coreml,cluster,dev]"), ("2.34", ".[coreml,ttnn,cluster,dev]")]
)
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
    ("variables", "output"),
    [
        ({}, f"cannot fetch {INDEX}"),
        ({}, "cannot fetch `https://marked-token@index.invalid/simple`"),
        ({"https_proxy": "me:marked/password@proxy.invalid"}, "cannot fetch: bad port 'marked/password@proxy.invalid'"),
    ],
)
def test_an_installer_hides_credentials(monkeypatch, variables, output):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    printed = []
    with pytest.raises(InstallError) as raised:
        run_installer(["sh", "-c", 'echo "$0"; exit 1', output], printed.append)
    for text in (*printed, str(raised.value)):
        assert "cannot fetch" in text and ".invalid" in text and "marked" not in text


@pytest.mark.parametrize("requires_torch", [False, True])
def test_an_installer_replaces_only_a_folder_that_it_began(monkeypatch, tmp_path, requires_torch):
    release = python.Environment("library", "1.0", requires_torch=requires_torch)

    def interrupted(*arguments):
        (release.folder / "half.py").touch(exist_ok=False)
        raise InstallError("interrupted")

    monkeypatch.setenv("FUZZ_CACHE", str(tmp_path))
    monkeypatch.setattr(python.Environment, "_resolve", lambda self, *further: {})
    monkeypatch.setattr(python, "run_installer", interrupted)
    release.folder.mkdir(parents=True)
    (release.folder / "mine.py").touch()
    with pytest.raises(InstallError, match="did not make it"):
        release.install(print)
    (release.folder / "mine.py").unlink()
    release.folder.rmdir()
    for _ in range(2):
        with pytest.raises(InstallError, match="interrupted"):
            release.install(print)


@pytest.fixture
def commands(monkeypatch, tmp_path):
    """The commands that an install into an empty cache would run."""
    commands = []
    monkeypatch.setenv("FUZZ_CACHE", str(tmp_path))
    monkeypatch.setattr(python, "run_installer", lambda command, say: commands.append(command))
    return commands


@pytest.mark.parametrize("accepts_our_torch", [True, False])
def test_a_release_gets_another_torch_only_if_it_rejects_ours(monkeypatch, commands, accepts_our_torch):
    def resolve(self, torch):
        if torch != "torch" and not accepts_our_torch:
            raise InstallError("No solution found")
        return {"library": "1.0", "torch": torch.partition("==")[2] or "1.0"}

    monkeypatch.setattr(python.Environment, "_resolve", resolve)
    release = python.Environment("library", "1.0", requires_torch=True, imports=("os",))
    release.install(print)
    [command] = commands
    installed = [word for word in command if "==" in word]
    assert installed == (["library==1.0"] if accepts_our_torch else ["library==1.0", "torch==1.0"])
    assert release.version_of("torch") == (python.torch_version() if accepts_our_torch else "1.0")


def test_a_release_without_a_wheel_for_our_python_gets_another_python(monkeypatch, commands):
    monkeypatch.setattr(python.Environment, "_resolve", lambda self: {"library": "1.0"})
    release = python.Environment("library", "1.0", ("3.2",))
    release.install(print)
    make_venv, install_torch, install_library = commands
    assert make_venv[1] == "venv" and "3.2" in make_venv and release.python == f"{make_venv[-1]}/bin/python"
    assert {release.python, f"torch=={python.torch_version()}"} <= set(install_torch)
    assert {release.python, "library==1.0", str(release.folder)} <= set(install_library)


def test_a_release_that_cannot_be_imported_is_not_installed(monkeypatch, commands):
    monkeypatch.setattr(python.Environment, "_resolve", lambda self: {"library": "1.0"})
    release = python.Environment("library", "1.0", imports=("no_such_module",))
    with pytest.raises(InstallError, match=r"cannot be imported here.*no_such_module"):
        release.install(print)
    assert not release.installed


@pytest.mark.parametrize("requires_torch", [False, True])
def test_an_install_that_is_already_in_the_cache_is_used(tmp_path, commands, requires_torch):
    """Users' caches hold folders with these names, and the marker may be empty."""
    suffix = f"-torch{python.torch_version()}" if requires_torch else ""
    folder = tmp_path / f"python/library-1.0-py{python.OUR_PYTHON}{suffix}"
    folder.mkdir(parents=True)
    (folder / "installed").touch()
    release = python.Environment("library", "1.0", requires_torch=requires_torch)
    release.install(print)
    assert release.installed and commands == []

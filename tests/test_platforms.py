"""What is said about a platform, a Python or a torch that a part was not made for."""

import environment
import pytest
import torch
from support import spec

from fuzz.backends.coreml import releases
from fuzz.backends.registry import find_backend, status_of
from fuzz.reports.bug_report import _what_ran


@pytest.mark.parametrize(
    ("system", "machine", "release", "problem"),
    [
        ("linux", "x86_64", ("glibc", "2.36"), ""),
        ("linux", "aarch64", ("glibc", "2.28"), ""),
        ("linux", "x86_64", ("glibc", "2.17"), "glibc 2.17"),
        ("linux", "x86_64", ("", ""), "no glibc"),
        ("linux", "riscv64", ("glibc", "2.36"), "riscv64"),
        ("darwin", "arm64", ("15.1",), ""),
        ("darwin", "arm64", ("13.6",), "macOS 13.6"),
        ("darwin", "x86_64", ("15.1",), "Intel"),
    ],
)
def test_a_platform_without_wheels_is_named(monkeypatch, system, machine, release, problem):
    with monkeypatch.context() as patch:
        patch.setattr(environment.sys, "platform", system)
        patch.setattr(environment.platform, "machine", lambda: machine)
        patch.setattr(environment.platform, "mac_ver" if system == "darwin" else "libc_ver", lambda: release)
        found = environment.platform_problem()
    assert problem in found and bool(found) == bool(problem)


def test_an_environment_of_another_python_is_refused_and_kept(monkeypatch):
    monkeypatch.setattr(environment, "VENV", environment.Path(environment.sys.prefix))
    monkeypatch.setattr(environment, "PYTHONS", ("3.1",))
    monkeypatch.setattr(environment, "get_uv", pytest.fail)
    with pytest.raises(SystemExit, match=r"wheels for Python 3\.1 only"):
        environment.install("")


def test_coremltools_without_its_native_libraries_is_not_ready(monkeypatch, tmp_path):
    assert status_of(spec("coreml")).ready
    monkeypatch.setattr(releases, "_our_folder", lambda: tmp_path)
    status = status_of(spec("coreml"))
    assert not status.ready and "no wheel" in status.advice


@pytest.mark.parametrize(
    ("backend", "version", "said"),
    [("coreml", "2.13.0+cpu", True), ("coreml", "2.7.1", False), ("control", "3.0", False)],
)
def test_a_report_says_when_its_torch_is_newer_than_the_backend_knows(monkeypatch, backend, version, said):
    assert find_backend("coreml").tested_torch(spec("coreml")) == "2.7.0"
    monkeypatch.setattr(torch, "__version__", version)
    assert ("newer than 2.7.0" in _what_ran(spec(backend))) == said

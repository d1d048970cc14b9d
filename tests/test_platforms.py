"""What is said about a platform, a Python or a torch that a part was not made for."""

import pytest
import torch
from packaging.requirements import Requirement
from support import spec

from fuzz.backends.coreml import releases
from fuzz.backends.registry import prepare, resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.backends.ttnn import installation
from fuzz.case.outcomes import Outcome
from fuzz.environments import wheels
from fuzz.environments.wheels import Platform
from fuzz.oracle.verdict import Verdict
from fuzz.reports.bug_report import _what_ran


@pytest.mark.parametrize(
    ("system", "machine", "release", "named", "lacking"),
    [
        ("linux", "x86_64", ("glibc", "2.34"), "", ""),
        ("linux", "x86_64", ("glibc", "2.31"), "glibc 2.31", "ttnn coreai-torch"),
        ("linux", "aarch64", ("glibc", "2.39"), "Arm Linux", "coremltools ttnn coreai-torch"),
        ("linux", "x86_64", ("glibc", "2.17"), "glibc 2.17", "torch coremltools ttnn coreai-torch"),
        ("linux", "x86_64", ("", ""), "no glibc", "torch coremltools ttnn coreai-torch"),
        ("linux", "riscv64", ("glibc", "2.36"), "riscv64", "torch coremltools ttnn coreai-torch"),
        ("darwin", "arm64", ("26.0",), "macOS 26.0", "ttnn"),
        ("darwin", "arm64", ("15.1",), "macOS 15.1", "ttnn coreai-torch"),
        ("darwin", "arm64", ("13.6",), "macOS 13.6", "torch coremltools ttnn coreai-torch"),
        ("darwin", "x86_64", ("15.1",), "Intel", "torch coremltools ttnn coreai-torch"),
    ],
)
def test_a_platform_without_wheels_is_named(monkeypatch, system, machine, release, named, lacking):
    with monkeypatch.context() as patch:
        patch.setattr(wheels.sys, "platform", system)
        patch.setattr(wheels.platform, "machine", lambda: machine)
        patch.setattr(wheels.platform, "mac_ver" if system == "darwin" else "libc_ver", lambda: release)
        problems = {package: problem for package in wheels.OLDEST if (problem := wheels.missing_wheel(package))}
    assert list(problems) == lacking.split()
    assert all(named in problem.partition(";")[0] for problem in problems.values())


@pytest.mark.parametrize("backend", ["ttnn", "torch-ttnn", "coreai"])
def test_an_install_that_cannot_work_is_neither_advised_nor_tried(monkeypatch, tmp_path, backend):
    monkeypatch.setenv("FUZZ_CACHE", str(tmp_path))
    monkeypatch.setattr(wheels, "this_platform", lambda: Platform("linux", "x86_64", (2, 31)))
    monkeypatch.setattr(installation, "installed_version", lambda package: None)
    installation.installation_of.cache_clear()
    try:
        status = resolve(Spec(backend)).status()
        with pytest.raises(BackendError, match=r"no wheel for x86-64 Linux with glibc 2\.31"):
            prepare(backend, print, install=True)
    finally:
        installation.installation_of.cache_clear()
    assert not status.ready and "glibc 2.34" in status.advice and "--install" not in status.advice
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("python", "numpy"), [("3.11", "==1.26.4"), ("3.12", "==1.26.4"), ("3.13", "==2.2.6")])
def test_another_release_gets_a_numpy_that_has_a_wheel(python, numpy):
    wanted = [pin for pin in map(Requirement, releases.environment_of("9.0").requirements) if pin.marker]
    chosen = [pin for pin in wanted if pin.name == "numpy" and pin.marker.evaluate({"python_version": python})]
    assert [str(pin.specifier) for pin in chosen] == [numpy]


def test_coremltools_without_its_native_libraries_is_not_ready(monkeypatch, tmp_path):
    assert resolve(spec("coreml")).status().ready
    monkeypatch.setattr(releases, "_our_folder", lambda: tmp_path)
    status = resolve(spec("coreml")).status()
    assert not status.ready and "no native libraries" in status.advice


@pytest.mark.parametrize(
    ("backend", "version", "said"),
    [("coreml", "2.13.0+cpu", True), ("coreml", "2.7.1", False), ("control", "3.0", False)],
)
def test_a_report_says_when_its_torch_is_newer_than_the_backend_knows(monkeypatch, backend, version, said):
    monkeypatch.setattr(torch, "__version__", version)
    assert ("newer than 2.7.0" in _what_ran(resolve(spec(backend)), Verdict(Outcome.VALUE))) == said

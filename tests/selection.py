"""A pytest plugin that decides which tests run, and names those that did not."""

import functools
import os

import pytest

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec

#: Setting up the checkout does not install these. Nor does it install another release of any backend.
_INSTALLED_ON_REQUEST = ("burn", "coreai", "executorch", "torch-ttnn")
_MARKERS = (
    "only_with_all: left out unless --all is given",
    "needs_backend(*backends): skipped if one is not ready; left out without --all if one is installed on request",
    "needs_machine(what, present): skipped without something that CI cannot install, even under FUZZ_REQUIRE_ALL",
)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also test on-request backends, Dask, the wheel and ONNX")


def pytest_configure(config):
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    config.pluginmanager.register(_Selection(config))


def _backends(item):
    return [backend for marker in item.iter_markers("needs_backend") for backend in marker.args]


def _is_only_with_all(item):
    specs = [Spec.parse(backend) for backend in _backends(item)]
    on_request = any(spec.name in _INSTALLED_ON_REQUEST or spec.release for spec in specs)
    return on_request or item.get_closest_marker("only_with_all") is not None


@functools.cache
def _status(backend):
    return resolve(Spec.parse(backend)).status()


def _missing_from_machine(item):
    return [marker.args[0] for marker in item.iter_markers("needs_machine") if not marker.args[1]]


def _reason(report):
    return report.longrepr[2].removeprefix("Skipped: ")


def _fail_if_required(report):
    """CI sets FUZZ_REQUIRE_ALL, so that a test cannot stop running there unnoticed."""
    if report.skipped and not hasattr(report, "wasxfail") and "FUZZ_REQUIRE_ALL" in os.environ:
        report.outcome, report.longrepr = "failed", f"FUZZ_REQUIRE_ALL forbids this skip: {_reason(report)}"


class _Selection:
    def __init__(self, config):
        self._config, self._left_out = config, 0

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        if self._config.getoption("--all"):
            return
        left_out = [item for item in items if _is_only_with_all(item)]
        items[:] = [item for item in items if not _is_only_with_all(item)]
        self._config.hook.pytest_deselected(items=left_out)
        self._left_out = len(left_out)
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["left_out"] = self._left_out

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        """Under xdist only the workers collect, and each collects every test."""
        self._left_out = getattr(node, "workeroutput", {}).get("left_out", self._left_out)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        if missing := _missing_from_machine(item):
            pytest.skip(f"needs {missing[0]}")
        for backend in _backends(item):
            if not _status(backend).ready:
                pytest.skip(f"{backend} is not ready: {_status(backend).advice}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        if not _missing_from_machine(item):
            _fail_if_required(report)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self):
        report = yield
        _fail_if_required(report)
        return report

    def pytest_terminal_summary(self, terminalreporter):
        for report in terminalreporter.stats.get("skipped", []):
            terminalreporter.line(f"Skipped {report.nodeid}: {_reason(report)}", yellow=True)
        if self._left_out:
            terminalreporter.line(f"Left out: {self._left_out} that only `scripts/test --all` runs.", yellow=True)

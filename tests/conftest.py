import contextlib
import os
import signal
import sys
import tempfile

import pytest
from warm import client as warm

from fuzz.backends import registry
from fuzz.backends.processes import QUIET_ENVIRONMENT

pytest_plugins = ["selection", "recorded"]

signal.signal(signal.SIGINT, signal.default_int_handler)  # in the background it is ignored, and children inherit that
# As in a runner: no test depends on the newest processors' kernels, and threads only slow down tensors this small.
for name in ("ONEDNN_MAX_CPU_ISA", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[name] = QUIET_ENVIRONMENT[name]


def pytest_addoption(parser):
    parser.addoption("--real-processes", action="store_true", help="never fork from a warm parent; much slower")


def pytest_configure(config):
    config.addinivalue_line("markers", "real_processes: the test's processes are not forked from a warm parent")
    if config.getoption("--real-processes") or sys.platform != "linux":
        return
    warm.install()
    if not hasattr(config, "workerinput"):  # xdist's workers inherit the variable, and so share the parents
        folder = tempfile.TemporaryDirectory(prefix="warm-", ignore_cleanup_errors=True)
        os.environ[warm.FOLDER_VARIABLE] = folder.name
        config.add_cleanup(folder.cleanup)


@pytest.fixture(autouse=True)
def _real_processes(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.node.get_closest_marker("real_processes"):
            patch.delenv(warm.FOLDER_VARIABLE, raising=False)
        yield


def _new_examiner():
    from fuzz.diagnose.examiner import Examiner  # imports torch, which xdist's controller does not need

    return contextlib.closing(Examiner())


@pytest.fixture(scope="session")
def _shared_examiner():
    with _new_examiner() as examiner:
        yield examiner


@pytest.fixture
def examiner(request, _shared_examiner):
    """Tests share one examiner and its workers. A `recorded` test has its own, so its requests are always the same."""
    if request.node.get_closest_marker("recorded"):
        with _new_examiner() as own:
            yield own
    else:
        yield _shared_examiner
    signal.setitimer(signal.ITIMER_PROF, 0)  # the examiner's limit on CPU time must not outlast the test


@pytest.fixture(scope="module")
def fake_backend():
    """Makes the backend `fake` known, here and in commands, until the module ends. See plugins/fake_backend.py."""
    folder = os.path.join(os.path.dirname(__file__), "plugins")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", folder, prepend=os.pathsep)
        registry._entries.cache_clear()
        yield
    registry._entries.cache_clear()

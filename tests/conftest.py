import os
import signal

import pytest
import torch

from fuzz.backends.processes import QUIET_ENVIRONMENT
from fuzz.diagnose.examiner import Examiner

signal.signal(signal.SIGINT, signal.default_int_handler)  # in the background it is ignored, and children inherit that
# As in a runner, so that no test depends on the newest processors' kernels. oneDNN reads this at its first call.
os.environ["ONEDNN_MAX_CPU_ISA"] = QUIET_ENVIRONMENT["ONEDNN_MAX_CPU_ISA"]
torch.set_num_threads(1)  # as in a runner: threads only wait for each other on tensors this small


@pytest.fixture(scope="session")
def _workers():
    examiner = Examiner()
    yield examiner
    examiner.close()


@pytest.fixture
def examiner(_workers):
    """Shared, since a worker takes seconds to start. Its limit on CPU time must not outlast the test."""
    yield _workers
    signal.setitimer(signal.ITIMER_PROF, 0)

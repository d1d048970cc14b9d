"""Our side of the wire, against workers that crash, hang or reply badly."""

import contextlib
import json
import os
import signal
import socket
import sys
import threading
import time

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import program, real_processes, tensor

from fuzz.backends.forking import socket_pair
from fuzz.backends.log_tail import log_tail
from fuzz.backends.messages import Request, Shortfall
from fuzz.backends.processes import Parent, Scratch, shared_parents
from fuzz.backends.protocol import Launch, python_worker
from fuzz.backends.spec import BackendError, Spec
from fuzz.backends.supervisor import scrub
from fuzz.backends.worker import Worker
from fuzz.case.model import Array

CASE = program("t = neg(x)", x=tensor(2))
FLOATS = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from(["inf", "-inf", "nan"])
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
pytestmark = real_processes  # starting and ending processes is what these tests check


@pytest.fixture(scope="module", params=[False, True], ids=["started", "forked"])
def worker(request):
    path = os.path.dirname(__file__)
    launch = Launch(python_worker("echo_worker:echo"), (("PYTHONPATH", path),), 1, 2**28, forks=request.param)
    with contextlib.closing(Worker(launch)) as worker:
        yield worker


@pytest.mark.parametrize(
    ("action", "cause"), [("abort", "SIGABRT"), ("hang", "Timeout"), ("spin", "Timeout"), ("grow", "MemoryLimit")]
)
def test_a_death_costs_one_case(worker, action, cause):
    assert worker.observe(Request(CASE, {}, {})).outputs
    assert worker.observe(Request(CASE, {"do": action}, {})).failure.type == cause
    assert worker.observe(Request(CASE, {}, {})).outputs[0].data == CASE.tensors["x"].data


def test_a_worker_that_is_given_no_core_has_not_hung(worker, tmp_path):
    def resume():
        while not (file.exists() and file.read_text()):
            time.sleep(0.05)
        time.sleep(1.5)  # longer than its allowance
        while not answered.wait(0.1):
            os.kill(int(file.read_text()), signal.SIGCONT)

    file, answered = tmp_path / "pid", threading.Event()
    assert worker.observe(Request(CASE, {}, {})).outputs
    threading.Thread(target=resume, daemon=True).start()
    seen = worker.observe(Request(CASE, {"do": "pause", "file": str(file)}, {}))
    answered.set()
    assert seen.outputs


def place_of(worker):
    """Its process, its parent's, and its working folder."""
    return [int(word) for word in worker.observe(Request(CASE, {"do": "place"}, {})).gap.split()]


def forking(**more):
    return Launch(python_worker("echo_worker:echo"), (("PYTHONPATH", os.path.dirname(__file__)),), forks=True, **more)


@only_linux
def test_a_worker_that_polls_is_paused_between_requests():
    with contextlib.closing(Worker(forking(polls=True))) as worker:
        process = psutil.Process(place_of(worker)[0])
        while (status := process.status()) == psutil.STATUS_RUNNING:
            pass
        assert status == psutil.STATUS_STOPPED
        assert place_of(worker)[0] == process.pid
        assert worker.supervisor.stop() == 0  # it was resumed, and so exited by itself


@only_linux
def test_workers_share_a_parent_and_outlive_each_other_and_it(monkeypatch):
    launch, (ours, theirs) = forking(shared=True), socket_pair()
    monkeypatch.setitem(shared_parents, launch, ours)
    with contextlib.ExitStack() as stack:
        stack.enter_context(ours)
        with theirs:
            parent = Parent(launch, stack.enter_context(contextlib.closing(Scratch())), theirs)
        stack.callback(parent.kill)
        first, second = (stack.enter_context(contextlib.closing(Worker(launch))) for _ in range(2))
        (_, first_parent, first_folder), before = place_of(first), place_of(second)
        assert first_parent == before[1] == parent.process.pid and first_folder != before[2]
        assert first.observe(Request(CASE, {"do": "abort"}, {})).failure.type == "SIGABRT"
        assert place_of(second) == before and place_of(first)[1] == parent.process.pid
        first.supervisor.stop()
        parent.kill()
        assert place_of(first)[1] != parent.process.pid


def test_the_allowance_grows_with_the_work_that_eager_did(worker):
    assert worker.observe(Request(CASE, {}, {})).outputs
    assert worker.observe(Request(CASE, {"do": "slow"}, {}), eager_seconds=1).outputs
    assert worker.observe(Request(CASE, {"do": "slow"}, {"t": Array(dtype="float32", shape=[2**27])})).outputs


def test_a_fault_of_the_worker_is_a_gap_and_no_failure(worker):
    seen = worker.observe(Request(CASE, {"do": "raise"}, {}))
    assert seen.failure is None and "KeyError" in seen.gap and seen.shortfall == Shortfall.WORKER


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(FLOATS | st.booleans() | st.integers(-(2**63), 2**63 - 1)), st.text('a\n"\\é\0', max_size=8))
def test_values_cross_the_wire_unchanged(worker, data, text):
    seen = worker.observe(Request(program("t = neg(x)", x=tensor(len(data), data=data)), {"say": text}, {}))
    assert (repr(seen.outputs[0].data), seen.gap) == (repr(data), text)


def answer_of_a_shell_script(reply):
    with contextlib.closing(Worker(Launch(("sh", "-c", f"while read line; do echo '{reply}'; done")))) as worker:
        return worker.observe(Request(CASE, {}, {}))


@pytest.mark.parametrize(
    ("reply", "limit", "gap"),
    [
        ('{"limit": "none"}', "none", ""),
        ('{"limit": "none", "wire": 2, "from the future": 1}', "none", ""),
        ('{"limit": "none", "wire": 4}', "", "version 4"),
        ("[1", "", "cannot be read"),
    ],
)
def test_a_worker_may_be_any_program(reply, limit, gap):
    seen = answer_of_a_shell_script(reply)
    assert seen.limit == limit and gap in seen.gap


def test_the_failure_of_a_variant_loses_its_paths_too():
    failure = {"stage": "convert", "type": "OSError", "message": "cannot open /home/me/models/weights.bin"}
    reply = json.dumps({"outputs": [], "variants": {"exact": {"failure": failure}}})
    assert answer_of_a_shell_script(reply).variants["exact"].failure.message == "cannot open weights.bin"


def test_messages_lose_their_paths_and_addresses():
    text = 'File "/opt/env/lib/site-packages/lib/ops.py" at 0x7f12345678, /opt/me/build/x.cpp'
    assert scrub(text) == 'File "lib/ops.py" at 0x..., x.cpp'


def test_a_backtrace_loses_the_host_and_a_path_that_is_cut(tmp_path):
    (tmp_path / "log").write_text(f"/home/alice/env/lib.so\n[{socket.gethostname()}:812] [ 7] [op_add.cpp:12] failed")
    with (tmp_path / "log").open() as log:
        assert scrub(log_tail(log.fileno(), (tmp_path / "log").stat().st_size - 2)) == "\n[ 7] [op_add.cpp:12] failed"


def test_how_a_backend_is_written():
    assert Spec.parse("coreml@../ct:a=1,b=2") == Spec("coreml", "../ct", {"a": "1", "b": "2"})
    with pytest.raises(BackendError, match="key=value"):
        Spec.parse("coreml:fp16")


@pytest.mark.parametrize("forks", [False, True])
def test_an_error_at_start_up_is_not_buried_by_what_a_library_does_at_exit(tmp_path, forks):
    (tmp_path / "noisy.py").write_text(
        "import atexit, os\ndef start():\n    atexit.register(os.abort)\n    raise OSError('no device')\n"
    )
    launch = Launch(python_worker("noisy:start"), (("PYTHONPATH", str(tmp_path)),), forks=forks)
    with contextlib.closing(Worker(launch)) as worker:
        failure = worker.observe(Request(CASE, {}, {})).failure
    assert failure.type == "Exit1" and failure.message.endswith("OSError: no device")

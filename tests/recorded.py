"""A pytest plugin that answers a test's requests from recorded observations, so that no worker starts.

It applies to tests with the marker `recorded`, both in pytest's process and in the runners of their commands. Eager
PyTorch, the oracle and everything after them still run. `--record` asks the real workers and writes the files again.
A request that is not in the recording goes to the real worker, with a warning.
"""

import dataclasses
import hashlib
import json
import os
import re
import sys
import tempfile
import warnings
from pathlib import Path

import msgspec
import pytest

from fuzz.backends.messages import Observation, Request
from fuzz.backends.worker import Worker
from fuzz.case.document import to_document

TESTS = Path(__file__).parent
#: The recording to read, and the file to which observations of real workers are added.
READ_VARIABLE, WRITE_VARIABLE = "RECORDING_TO_READ", "RECORDING_TO_WRITE"
_observe = Worker.observe


def _key(launch, request):
    """Identifies a request by its worker's module and by the fields that do not have their defaults."""
    defaults = vars(Request(None, None, None))
    fields = {name: value for name, value in vars(request).items() if value != defaults[name]}
    for name in fields.keys() & {"case", "compiled_for"}:
        fields[name] = to_document(dataclasses.replace(fields[name], finding=None))
    text = msgspec.json.encode([launch.command[2:3], fields], order="sorted").replace(b',"strides":null', b"")
    return hashlib.sha256(text).hexdigest()[:16]


def _read(path):
    lines = Path(path).read_text().splitlines() if os.path.isfile(path) else []
    return {entry["request"]: entry["observation"] for entry in map(json.loads, lines)}


def _observe_from_recording(worker, request, *arguments, **keywords):
    if READ_VARIABLE not in os.environ or request.model:  # a model is a file, which the key does not cover
        return _observe(worker, request, *arguments, **keywords)
    key = _key(worker._launch, request)
    if recorded := _read(os.environ[READ_VARIABLE]).get(key):
        return msgspec.json.decode(json.dumps(recorded), type=Observation)
    observation = _observe(worker, request, *arguments, **keywords)
    defaults = vars(Observation())
    fields = {name: value for name, value in vars(observation).items() if value != defaults[name]}
    with open(os.environ[WRITE_VARIABLE], "ab") as file:
        file.write(msgspec.json.encode({"request": key, "observation": fields}) + b"\n")
    return observation


def install():
    Worker.observe = _observe_from_recording


def pytest_addoption(parser):
    parser.addoption("--record", action="store_true", help="record the observations of `recorded` tests again")


def pytest_configure(config):
    config.addinivalue_line("markers", "recorded: workers' observations come from tests/recordings")
    install()


@pytest.fixture(autouse=True)
def _recording(request, tmp_path_factory):
    if not request.node.get_closest_marker("recorded"):
        yield
        return
    name = re.sub(r"[^\w.-]+", "-", request.node.name).strip("-")
    path = TESTS / "recordings" / request.path.relative_to(TESTS).with_suffix("") / f"{name}.jsonl"
    live, is_recording = tmp_path_factory.mktemp("recording") / "live.jsonl", request.config.getoption("--record")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(READ_VARIABLE, os.devnull if is_recording else str(path))
        patch.setenv(WRITE_VARIABLE, str(live))
        yield
    observations = _read(live)
    if is_recording:
        entries = [{"request": key, "observation": observations[key]} for key in sorted(observations)]
        text = "".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries)
        for folder in (TESTS.parent, Path.home(), sys.base_prefix, tempfile.gettempdir()):
            assert f"{folder}/" not in text, "an observation has a path of this machine"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    elif observations:
        warnings.warn(f"{len(observations)} requests were not in the recording; use --record", stacklevel=1)

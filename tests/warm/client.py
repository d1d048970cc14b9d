"""Makes `subprocess.Popen` ask a warm parent for a fork, where there is one for the command."""

import hashlib
import inspect
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

#: Names the folder of the parents' sockets. A process whose environment lacks it is started in the ordinary way.
FOLDER_VARIABLE = "WARM_PARENTS"
NUMBER = struct.Struct("i")
_SERVER = str(Path(__file__).with_name("server.py"))
_TORCH = ["torch", "torch._dynamo", "torch.export._trace"]
_COMMAND_IMPORTS = ["pandas", "uv", "fuzz.cli.main"]
_RUNNER_IMPORTS = [*_TORCH, "coremltools", "uv", "fuzz.runner.session", "fuzz.runner.wire"]
XNNPACK_PARTITIONER = "executorch.backends.xnnpack.partition.xnnpack_partitioner"
_STACK_IMPORTS = {"executorch": ["executorch.exir", XNNPACK_PARTITIONER]}
_SCRIPT_IMPORTS = [*_TORCH, "coremltools"]
#: Variables with these prefixes are read during start-up or imports, so each set of values has its own parent.
_READ_EARLY = ("PYTHON", "LD_", "LC_", "LANG", "HOME", "XDG_", "OMP_", "MKL_", "ONEDNN_", "TORCH", "TT_", "FUZZ_")
_READ_LATE = ("PYTHONPATH", "FUZZ_FORK_SOCKET", "FUZZ_ATTRIBUTION_FILE", "TORCHINDUCTOR_CACHE_DIR")
_UNSUPPORTED_ARGUMENTS = ("executable", "preexec_fn", "shell", "gid", "gids", "uid")

_execute_child = subprocess.Popen._execute_child
_try_wait = subprocess.Popen._try_wait
_internal_poll = subprocess.Popen._internal_poll


def install():
    subprocess.Popen._execute_child = _fork_or_execute
    subprocess.Popen._try_wait = _wait
    subprocess.Popen._internal_poll = _poll


def _plan(words, environment):
    """What the parent prepares and what the fork runs. None for a command that needs a real process."""
    if words[0] != sys.executable:
        return None
    flags, arguments = [], words[1:]
    while arguments and arguments[0] in ("-P", "-B"):
        flags.append(arguments.pop(0))
    early = {
        name: value
        for name, value in environment.items()
        if name.startswith(_READ_EARLY) and not name.startswith(_READ_LATE)
    }
    parent = {"variables": early, "imports": [], "worker": []}
    is_stock = "FUZZ_COREML_CHECKOUT" not in environment
    first = environment.get("PYTHONPATH", "").partition(os.pathsep)[0]  # perhaps a release, with its own torch
    stack = _STACK_IMPORTS.get(Path(first).name.partition("-")[0], ())
    match arguments:
        case ["-m", "fuzz", *_]:
            kind, parent["imports"] = "module", _COMMAND_IMPORTS
        case ["-m", "fuzz.runner.main" | "fuzz.runner.parent", *_]:
            kind, parent["imports"] = "module", _RUNNER_IMPORTS
            if "-overlay-" in first:
                early["PYTHONPATH"], parent["imports"] = first, [*_TORCH, *stack, *_RUNNER_IMPORTS[-3:]]
        case [script, factory, *rest] if script.endswith("fuzz/backends/bootstrap.py"):
            kind = "worker"
            if not factory.startswith("fuzz."):  # a plugin, whose module is imported in the fork
                parent["imports"] = _RUNNER_IMPORTS
            elif "FUZZ_FORK_SOCKET" in environment:  # the backend says that it is safe to fork after its warm-up
                parent["worker"] = [factory, *rest]
                early["PYTHONPATH"] = environment.get("PYTHONPATH", "")
            else:
                return None
        case [script, *_] if script.endswith(".py") and is_stock:
            kind, parent["imports"] = "script", _SCRIPT_IMPORTS
        case ["-c", _, *rest] if any(word.endswith(".py") for word in rest) and is_stock:  # code that runs a script
            kind, parent["imports"] = "code", _SCRIPT_IMPORTS
        case _:
            return None
    if kind in ("script", "code") and stack:
        early["PYTHONPATH"], parent["imports"] = first, [*_TORCH, *stack]
    return parent, {"kind": kind, "flags": flags, "arguments": arguments}


def _connect(folder, parent, environment):
    """Connects to the parent, and starts it first if it is not running."""
    name = hashlib.sha256(json.dumps(parent, sort_keys=True).encode()).hexdigest()[:12]
    address = os.path.join(folder, name)
    connection = socket.socket(socket.AF_UNIX)
    with FileLock(f"{address}.lock"):
        if connection.connect_ex(address) == 0:
            return connection
        Path(address).unlink(missing_ok=True)
        scratch = Path(f"{address}.scratch")
        scratch.mkdir(exist_ok=True)
        variables = {name: value for name, value in environment.items() if not name.startswith(_READ_LATE)}
        variables |= parent["variables"] | {"TMPDIR": str(scratch)}
        with socket.socket(socket.AF_UNIX) as listener, open(f"{address}.log", "ab") as log:
            listener.bind(address)
            listener.listen()
            connection.connect(address)
            command = [sys.executable, "-P", "--", _SERVER, json.dumps(parent)]
            streams = {"stdin": listener, "stdout": log, "stderr": log}
            subprocess.run(command, cwd=scratch, env=variables, start_new_session=True, check=True, **streams)
    return connection


def _fork_or_execute(process, *arguments):
    given = inspect.signature(_execute_child).bind(process, *arguments).arguments
    if _fork(process, given):
        process._child_created = True
        pipes = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
        process._close_pipe_fds(*(given[name] for name in pipes))
    else:
        _execute_child(process, *arguments)


def _fork(process, given):
    """Whether a parent has forked the process."""
    environment = dict(os.environ if given["env"] is None else given["env"])
    folder = environment.get(FOLDER_VARIABLE)
    if not folder or not isinstance(given["args"], list | tuple) or any(given[key] for key in _UNSUPPORTED_ARGUMENTS):
        return False
    environment = {name: os.fsdecode(value) for name, value in environment.items()}
    plan = _plan([os.fsdecode(word) for word in given["args"]], environment)
    working_folder = os.path.abspath(given["cwd"] or ".")
    if plan is None or not os.path.isdir(working_folder):
        return False
    parent, request = plan
    streams = {0: given["p2cread"], 1: given["c2pwrite"], 2: given["errwrite"]}
    descriptors = {number: number if source == -1 else source for number, source in streams.items()}
    descriptors |= {number: number for number in given["pass_fds"]}
    request |= {
        "environment": environment,
        "folder": working_folder,
        "descriptors": list(descriptors),
        "new_session": given["start_new_session"],
    }
    connection = _connect(folder, parent, environment)
    try:
        socket.send_fds(connection, [b"f"], list(descriptors.values()))
        connection.sendall(json.dumps(request).encode() + b"\n")
        pid = _receive_number(connection)
    except ConnectionError:
        pid = None
    if pid is None:  # the parent declined, or its imports failed, which a real process will report
        connection.close()
        return False
    process.pid, process._warm_connection = pid, connection
    return True


def _receive_number(connection):
    data = connection.recv(NUMBER.size, socket.MSG_WAITALL)
    return NUMBER.unpack(data)[0] if data else None


def _wait(process, wait_flags):
    """Returns what `os.waitpid` would."""
    connection = getattr(process, "_warm_connection", None)
    if connection is None:
        return _try_wait(process, wait_flags)
    if wait_flags & os.WNOHANG and not select.select([connection], [], [], 0)[0]:
        return 0, 0
    status = _receive_number(connection)
    connection.close()
    return process.pid, signal.SIGKILL if status is None else status


def _poll(process, *arguments, **keywords):
    if not hasattr(process, "_warm_connection"):
        return _internal_poll(process, *arguments, **keywords)
    if process.returncode is None and process._waitpid_lock.acquire(blocking=False):
        try:
            pid, status = _wait(process, os.WNOHANG)
            if pid:
                process._handle_exitstatus(status)
        finally:
            process._waitpid_lock.release()
    return process.returncode

"""A warm parent. It imports once, and then forks a process for each connection to the socket on its standard input.

Each fork has a monitor process between it and the parent, which reports the fork's id and then its exit status.
The monitor ends when the client does, so a worker that asked to be killed with its parent process still is.
"""

import contextlib
import fcntl
import gc
import importlib
import io
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import tempfile
import time

from filelock import FileLock

#: Descriptors below this are kept free during imports, since a fork must get its own under the client's numbers.
_FIRST_PRIVATE_DESCRIPTOR = 256
_IDLE_SECONDS = 240  # a parent holds about 0.5 GB, so one that is not used ends


def _import_from_tests(name):
    """Leaves the folder of the tests off `sys.path`, as it is in a real process."""
    sys.path.append(os.path.dirname(os.path.dirname(__file__)))
    module = importlib.import_module(name)
    sys.path.pop()
    return module


def _export_once(torch):
    """The first export and lowering take seconds, which each fork would spend again."""
    program = torch.export.export(torch.nn.ReLU(), (torch.ones(1),)).run_decompositions({})
    if xnnpack := sys.modules.get(client.XNNPACK_PARTITIONER):
        sys.modules["executorch.exir"].to_edge_transform_and_lower(program, partitioner=[xnnpack.XnnpackPartitioner()])


def _prepare(parent):
    reserved = [fcntl.fcntl(1, fcntl.F_DUPFD) for _ in range(3, _FIRST_PRIVATE_DESCRIPTOR)]
    gc.disable()
    for name in parent["imports"]:
        importlib.import_module(name)
    if "fuzz.runner.session" in parent["imports"]:
        _import_from_tests("recorded").install()
    if {"fuzz.runner.session", client.XNNPACK_PARTITIONER}.intersection(parent["imports"]):
        _export_once(sys.modules["torch"])
    if "fuzz.cli.main" in parent["imports"]:  # Typer imports more when it first builds a command
        sys.modules["typer"].main.get_command(sys.modules["fuzz.cli.main"].app)
    if parent["worker"]:
        factory_name, *arguments = sys.argv[1:] = parent["worker"]  # a worker may read them as it is imported
        factory = pkgutil.resolve_name(factory_name)
        if hasattr(factory, "warm_up"):
            factory.warm_up(*arguments)
            factory.warm_up = lambda *arguments: None
    gc.freeze()
    gc.enable()
    sys.stdout.flush()
    for descriptor in reserved:
        os.close(descriptor)


def _accept(listener):
    """Returns only in a monitor, with its connection. The parent ends when it is idle or the tests are over."""
    address, last_used = listener.getsockname(), time.monotonic()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for monitors
    while os.path.exists(address):
        if select.select([listener], [], [], 1)[0]:
            connection, last_used = listener.accept()[0], time.monotonic()
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                listener.close()
                return connection
            connection.close()
        elif time.monotonic() - last_used > _IDLE_SECONDS:
            with FileLock(f"{address}.lock"):
                if not select.select([listener], [], [], 0)[0]:
                    os.unlink(address)
    os._exit(0)


def _added_paths(request):
    """The entries that Python would put at the front of `sys.path`."""
    entries = [entry for entry in request["environment"].get("PYTHONPATH", "").split(os.pathsep) if entry]
    if "-P" not in request["flags"] and request["kind"] != "worker":
        entries.insert(0, os.path.dirname(request["arguments"][0]) if request["kind"] == "script" else ".")
    return [os.path.abspath(os.path.join(request["folder"], entry)) for entry in entries]


def _hides_an_import(paths):
    """Whether a real process would find a module in `paths` that the parent has imported from somewhere else."""
    for module in pkgutil.iter_modules(paths):
        if module.name == "sitecustomize":
            return True
        if module.name in sys.modules and module.name != "__main__":
            found = module.module_finder.find_spec(module.name)
            if found.origin != getattr(sys.modules[module.name], "__file__", None):
                return True
    return False


def _monitor(connection):
    """Returns only in the fork, with its request and its descriptors."""
    _, descriptors, _, _ = socket.recv_fds(connection, 1, 32)
    with connection.makefile("rb") as reader:
        request = json.loads(reader.readline())
    if _hides_an_import([path for path in _added_paths(request) if path not in sys.path]):
        os._exit(0)
    pid = os.fork()
    if pid == 0:
        if request["new_session"]:
            os.setsid()
        connection.sendall(client.NUMBER.pack(os.getpid()))
        connection.close()
        return request, descriptors
    for descriptor in descriptors:
        os.close(descriptor)
    ended = os.pidfd_open(pid)
    if ended in select.select([ended, connection], [], [])[0]:
        with contextlib.suppress(ConnectionError):
            connection.sendall(client.NUMBER.pack(os.waitpid(pid, 0)[1]))
    elif not request["new_session"]:  # Ctrl-C at the terminal reached only the client
        os.kill(pid, signal.SIGINT)
    os._exit(0)


def _become(request, descriptors):
    """Gives this process the state that a real one would start with."""
    moved = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, _FIRST_PRIVATE_DESCRIPTOR) for descriptor in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)
    for source, target in zip(moved, request["descriptors"], strict=True):
        os.dup2(source, target)
        os.close(source)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old = getattr(sys, name)
        binary = open(number, "wb" if number else "rb", closefd=False)  # noqa: SIM115 - for the life of the process
        line_buffering = name == "stderr" or binary.isatty() or old.write_through
        stream = io.TextIOWrapper(binary, old.encoding, old.errors, line_buffering=line_buffering)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"] | _set_by_imports)
    for name in _removed_by_imports:
        os.environ.pop(name, None)
    tempfile.tempdir = None
    sys.path[:0] = _added_paths(request)
    importlib.invalidate_caches()
    sys.dont_write_bytecode |= "-B" in request["flags"]
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()


def _run(request):
    arguments = request["arguments"]
    if request["kind"] == "module":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif request["kind"] == "script":
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")
    elif request["kind"] == "code":
        sys.argv = ["-c", *arguments[2:]]
        exec(arguments[1], {"__name__": "__main__"})
    else:
        sys.argv = arguments
        importlib.import_module("fuzz.backends.serve").main(arguments[1], arguments[2:])


if __name__ == "__main__":
    if os.fork():  # the parent outlives the process that starts it, and is not its child
        os._exit(0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    client = _import_from_tests("warm.client")
    _listener = socket.socket(fileno=fcntl.fcntl(0, fcntl.F_DUPFD_CLOEXEC, _FIRST_PRIVATE_DESCRIPTOR))
    os.dup2(_nothing := os.open(os.devnull, os.O_RDONLY), 0)
    os.close(_nothing)
    _before = dict(os.environ)
    _prepare(json.loads(sys.argv[1]))
    _set_by_imports = dict(os.environ.items() - _before.items())
    _removed_by_imports = _before.keys() - os.environ.keys()
    _request, _descriptors = _monitor(_accept(_listener))
    _become(_request, _descriptors)
    client.install()
    _run(_request)

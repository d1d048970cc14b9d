"""The worker's side of the wire, for workers written in Python. Standard library only."""

import ctypes
import functools
import gc
import importlib
import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, NoReturn

from fuzz.backends.messages import Failure, Observation, Request
from fuzz.case.document import from_document
from fuzz.case.model import Array

#: Names the socket on which a forking worker is asked for children.
FORK_SOCKET = "FUZZ_FORK_SOCKET"

Observer = Callable[[Request], Observation]


def main(factory_name: str, arguments: list[str]) -> None:
    _end_with_parent()
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(2, 1)  # libraries print, native code above all, so the wire needs a descriptor of its own
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    module, name = factory_name.split(":")
    factory = getattr(importlib.import_module(module), name)
    getattr(factory, "warm_up", lambda *arguments: None)(*arguments)
    gc.collect()
    gc.freeze()  # some libraries collect on every call, and would walk all that was imported each time
    if FORK_SOCKET in os.environ:
        requests, replies = _fork_on_demand(socket.socket(fileno=int(os.environ.pop(FORK_SOCKET))))
    _serve(factory(*arguments), requests, replies)


def failure_from(error: BaseException, stage: str, package: str, culprit: str = "") -> Failure:
    """Describes an exception by the innermost frame in `package`, with every path cut to its package."""
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [place for place, (code, _) in enumerate(frames) if package in code.co_filename.split(os.sep)]
    function = ""
    if own:
        code = frames[own[-1]][0]
        name = getattr(code, "co_qualname", code.co_name).replace(".<locals>", "")
        function = name if "." in name else f"{PurePath(code.co_filename).stem}.{name}"
    shown = frames[own[0] :] if own else frames
    lines = [f'  File "{_portable(code.co_filename)}", line {line}, in {code.co_name}' for code, line in shown]
    return Failure(
        stage=stage,
        type=type(error).__name__,
        message=str(error),
        function=function,
        culprit=culprit,
        traceback="\n".join(lines),
    )


@functools.cache
def _portable(filename: str) -> str:
    roots = [entry for entry in sys.path if entry and PurePath(filename).is_relative_to(entry)]
    return PurePath(filename).relative_to(max(roots, key=len)).as_posix() if roots else PurePath(filename).name


def _end_with_parent() -> None:
    """An idle worker sees its pipe close. This reaches one that hangs, too."""
    if sys.platform == "linux":
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, int(signal.SIGKILL))


def _fork_on_demand(control: socket.socket) -> tuple[int, int]:
    """Returns only in a child, with its two pipes. The parent reports each child's id, then how it ended."""
    while True:
        message, pipes, _, _ = socket.recv_fds(control, 1, 2)
        if not message:
            os._exit(0)
        child = os.fork()
        if child == 0:
            control.close()
            os.setpgid(0, 0)
            _end_with_parent()
            return pipes[0], pipes[1]
        for pipe in pipes:
            os.close(pipe)
        control.sendall(b"%d\n" % child)
        control.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _serve(observe: Observer, requests: int, replies: int) -> NoReturn:
    with open(requests, "rb") as reader, open(replies, "wb") as writer:
        for line in reader:
            try:
                reply = _encode(observe(_decode(line)))
            except Exception as error:  # the worker's own code raised, and a fault of ours is never a finding
                reply = _encode(Observation(gap=f"the worker raised {type(error).__name__}: {error}"))
            writer.write(reply)
            writer.flush()
    getattr(observe, "close", lambda: None)()
    os._exit(0)


def _decode(line: bytes) -> Request:
    message = json.loads(line)
    types = {name: Array(**array) for name, array in message["types"].items()}
    cases = {key: from_document(message[key]) for key in ("case", "compiled_for") if message[key]}
    return Request(**message | cases | {"types": types})


def _encode(observation: Observation) -> bytes:
    fields: Callable[[Any], Any] = vars
    return json.dumps(observation, default=fields, allow_nan=False).encode() + b"\n"

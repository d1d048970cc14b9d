"""The worker's side of the wire, for workers written in Python. Standard library only."""

import contextlib
import dis
import functools
import gc
import importlib
import json
import os
import socket
import statistics
import sys
import traceback
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import PurePath
from types import CodeType, FrameType
from typing import Any, NoReturn

from fuzz.backends.code import lines_run
from fuzz.backends.cpu_account import start_counting
from fuzz.backends.cutting.request import Cut
from fuzz.backends.forking import FORK_SOCKET, ForkServer, end_with_parent
from fuzz.backends.messages import WIRE, Call, Failure, Frame, Observation, Request, Shortfall
from fuzz.backends.model_context import ModelContext
from fuzz.case.document import from_document
from fuzz.case.model import Array
from fuzz.eager.source import run_as_main

Observer = Callable[[Request], Observation]


def main(factory_name: str, arguments: list[str]) -> None:
    end_with_parent()
    requests, replies = take_wire()
    module, name = factory_name.split(":")
    gc.disable()  # imports make almost no garbage
    factory = getattr(importlib.import_module(module), name)
    gc.freeze()
    gc.enable()
    getattr(factory, "warm_up", lambda *arguments: None)(*arguments)
    gc.collect()
    gc.freeze()  # some libraries collect on every call, and would walk all that was imported each time
    if FORK_SOCKET in os.environ:
        if (pipes := ForkServer(socket.socket(fileno=int(os.environ.pop(FORK_SOCKET)))).serve()) is None:
            os._exit(0)
        requests, replies = pipes
        end_with_parent()
        os.chdir(os.environ["TMPDIR"])
    _serve(factory(*arguments), requests, replies)


def take_wire() -> tuple[int, int]:
    """Moves standard input and output to new descriptors, so that what a library prints cannot corrupt a reply."""
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return requests, replies


def failure_from(error: BaseException, stage: str, package: str, culprit: str = "") -> Failure:
    """Describes an exception by the innermost frame in `package`, with every path cut to its package."""
    return failure_along(frames_of(error), error, stage, package, culprit)


def failure_along(
    stack: list[tuple[FrameType, int]], error: BaseException, stage: str, package: str, culprit: str = ""
) -> Failure:
    """As `failure_from`, for a caller that has chosen the frames itself."""
    frames = [(frame.f_code, line) for frame, line in stack]
    own = [index for index, (code, _) in enumerate(frames) if package in code.co_filename.split(os.sep)]
    function = ""
    if own:
        last = _frame(*frames[own[-1]])
        function = last.function if "." in last.function else f"{PurePath(last.file).stem}.{last.function}"
    shown = frames[own[0] :] if own else frames
    lines = [f'  File "{_portable(code.co_filename)}", line {line}, in {code.co_name}' for code, line in shown]
    return Failure(
        stage=stage,
        type=type(error).__name__,
        message=str(error),
        function=function,
        culprit=culprit,
        traceback="\n".join(lines),
        frames=tuple(_frame(*frames[index]) for index in own),
        foreign=bool(own) and not (own[-1] == len(frames) - 1 and _ends_in_raise(error)),
    )


def frames_of(error: BaseException) -> list[tuple[FrameType, int]]:
    """Outermost first. An endless recursion stops after one turn, since the stack may run out in any function."""
    frames = list(traceback.walk_tb(error.__traceback__))
    places = [(frame.f_code, line) for frame, line in frames]
    if isinstance(error, RecursionError) and len(set(places)) < len(places):
        start = statistics.mode(places)
        return frames[: places.index(start, places.index(start) + 1)]
    return frames


def _ends_in_raise(error: BaseException) -> bool:
    """Native code has no frame, so only the instruction tells its exception from one that its caller raised."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return last is not None and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] in ("RAISE_VARARGS", "RERAISE")


def _frame(code: CodeType, line: int) -> Frame:
    return Frame(_portable(code.co_filename), code.co_qualname.replace(".<locals>", ""), line)


@functools.cache
def _portable(filename: str) -> str:
    roots = [entry for entry in sys.path if entry and PurePath(filename).is_relative_to(entry)]
    return PurePath(filename).relative_to(max(roots, key=len)).as_posix() if roots else PurePath(filename).name


def _serve(observe: Observer, requests: int, replies: int) -> NoReturn:
    start_counting()
    with open(requests, "rb") as reader, open(replies, "wb") as writer:
        for line in reader:
            try:
                request = _decode(line)
                reply = _encode(replace(_with_lines(observe, request), wire=request.wire))
            except Exception as error:  # the worker's own code raised, and a fault of ours is never a finding
                gap = f"the worker raised {type(error).__name__}: {error}"
                reply = _encode(Observation(gap=gap, shortfall=Shortfall.WORKER))
            writer.write(reply)
            writer.flush()
    getattr(observe, "close", lambda: None)()
    os._exit(0)


class _RequestNotingReads(Request):
    """Records whether `compiled_for` is read. A worker that never reads it has compiled the program again."""

    def __getattribute__(self, name: str) -> Any:
        if name == "compiled_for":
            vars(self)["was_read"] = True
        return super().__getattribute__(name)


def _with_lines(observe: Observer, request: Request) -> Observation:
    if not request.trace:
        return _answer(observe, request)
    with lines_run(request.trace, request.files) as lines:
        seen = _answer(observe, request)
    return replace(seen, lines=[_frame(code, line) for code, line in lines if code.co_name != "<module>"])


def _answer(observe: Observer, request: Request) -> Observation:
    if request.script:
        return _run_script(request.script)
    if request.compiled_for is None:
        with request.context.entered() if request.context else contextlib.nullcontext():
            return observe(request)
    watched = _RequestNotingReads(**vars(request))
    seen = observe(watched)
    return replace(seen, reused="was_read" in vars(watched))


def _run_script(text: str) -> Observation:
    """Asks for a restart after any exception but a failed assertion, since the library's state may be damaged."""
    try:
        run_as_main(text, "test.py")
    except (Exception, SystemExit) as error:
        first: BaseException = error
        while first.__cause__:
            first = first.__cause__
        failure = Failure("test", type(error).__name__, str(error), cause=type(first).__name__)
        return Observation(failure=failure, restart=not isinstance(error, AssertionError))
    return Observation(outputs=[])


def _decode(line: bytes) -> Request:
    message = json.loads(line)
    if message.get("wire", 1) > WIRE:
        raise ValueError(f"the request is in version {message['wire']} of the wire, and this worker reads {WIRE}")
    known = {field.name: message[field.name] for field in fields(Request) if field.name in message}
    cases = {key: from_document(known[key]) for key in ("case", "compiled_for") if known.get(key)}
    calls = [Call(_arrays(call["inputs"]), _arrays(call["types"])) for call in known.get("calls", ())]
    known.update(cases, types=_arrays(known["types"]), calls=calls)
    if known.get("context"):
        known["context"] = ModelContext(**known["context"])
    if known.get("cut"):
        known["cut"] = Cut(**known["cut"])
    return Request(**known)


def _arrays(records: dict[str, dict[str, Any]]) -> dict[str, Array]:
    keys = [field.name for field in fields(Array)]
    return {name: Array(**{key: record[key] for key in keys if key in record}) for name, record in records.items()}


def _encode(observation: Observation) -> bytes:
    as_object: Callable[[Any], Any] = vars
    return json.dumps(vars(observation), default=as_object, allow_nan=False).encode() + b"\n"

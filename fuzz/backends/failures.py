"""A library's exceptions and its native log, as a worker reports them."""

import contextlib
import os
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType

from fuzz.backends.messages import Failure, Observation
from fuzz.backends.serve import failure_from

_OURS = str(Path(__file__).parents[1]) + os.sep
_LOG_TAIL = 2**14  # bytes


class Stopped(Exception):
    """The argument is what the worker saw in the place of a result."""


@contextlib.contextmanager
def stage(name: str, *packages: str) -> Iterator[None]:
    """Whatever is raised inside is a failure of this stage, in the innermost of these packages."""
    try:
        yield
    except Stopped:
        raise
    except Exception as error:
        raise Stopped(Observation(failure=failure_in(error, name, *packages))) from None


def failure_in(error: BaseException, name: str, *packages: str) -> Failure:
    """Follows an exception to its cause, since a manager of passes raises one of its own for each."""
    frames = list(traceback.walk_tb(error.__traceback__))
    while error.__cause__ is not None:
        error = error.__cause__
        frames += traceback.walk_tb(error.__traceback__)
    theirs, package = None, ""
    for frame, line in reversed(frames):
        if not frame.f_code.co_filename.startswith(_OURS):  # our folders have the libraries' names
            theirs = TracebackType(theirs, frame, frame.f_lasti, line)
            package = package or next((it for it in Path(frame.f_code.co_filename).parts if it in packages), "")
    return failure_from(error.with_traceback(theirs), name, package or packages[0])


def logged() -> str:
    """What native code has printed about this request. A worker's log is a file, emptied for each."""
    return os.pread(2, _LOG_TAIL, max(0, os.fstat(2).st_size - _LOG_TAIL)).decode(errors="replace")

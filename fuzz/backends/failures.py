"""A library's exceptions and its native log, as a worker reports them."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType

from fuzz.backends.log_tail import log_tail
from fuzz.backends.messages import Failure, Observation
from fuzz.backends.serve import failure_along, frames_of

_OURS = str(Path(__file__).parents[1]) + os.sep
_LOG_TAIL = 2**14  # bytes


class Stopped(Exception):
    """The worker stopped at some stage. `observation` is the failure or gap that it reports instead of a result."""

    def __init__(self, observation: Observation) -> None:
        super().__init__(observation)
        self.observation = observation


@contextlib.contextmanager
def stage(name: str, *packages: str) -> Iterator[None]:
    """Reports any exception in the block as a failure of this stage, located in the innermost of these packages."""
    try:
        yield
    except Stopped:
        raise
    except Exception as error:
        raise Stopped(Observation(failure=failure_in(error, name, *packages))) from None


def failure_in(error: BaseException, name: str, *packages: str) -> Failure:
    """Describes the root cause of an exception, since a pass manager wraps what a pass raises in its own type."""
    frames = frames_of(error)
    while error.__cause__ is not None:
        error = error.__cause__
        frames += frames_of(error)
    # Our backends' folders are named like the libraries.
    frames = [(frame, line) for frame, line in frames if not frame.f_code.co_filename.startswith(_OURS)]
    library_frames, package = None, ""
    for frame, line in reversed(frames):
        library_frames = TracebackType(library_frames, frame, frame.f_lasti, line)
        package = package or next((part for part in Path(frame.f_code.co_filename).parts if part in packages), "")
    return failure_along(frames, error.with_traceback(library_frames), name, package or packages[0])


def logged() -> str:
    """What native code has printed during this request. A worker's stderr is a file, emptied for each request."""
    return log_tail(2, _LOG_TAIL)

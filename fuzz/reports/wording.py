"""What a report and the dashboard both say about a finding. Needs no torch."""

import re
from collections.abc import Mapping
from typing import Any

from fuzz.backends.messages import Frame
from fuzz.case.display import array_text, program_text
from fuzz.case.model import Case
from fuzz.findings.facts import facts_in

#: A line of a traceback that lies in this package, which wraps parts of a backend in order to watch them.
_OUR_FRAME = re.compile(r'^ *File "(?:[^"\n]*/)?fuzz/[^"\n]*", line \d+.*\n?', re.MULTILINE)


def without_our_frames(traceback: str) -> str:
    return _OUR_FRAME.sub("", traceback).strip("\n")


def with_values(case: Case) -> str:
    """The program, after the values of its tensors."""
    values = [f"{name} = {array_text(tensor)}" for name, tensor in case.tensors.items() if tensor.data]
    return "\n".join([*values, program_text(case)])


def place_of(details: Mapping[str, Any]) -> str:
    """Where in the backend to look: the place that experiments found, or else its innermost frame."""
    facts, frames = facts_in(details), details.get("frames")
    frame = (facts and facts.place) or (Frame(*frames[-1]) if frames else None)
    return frame_text(frame) if frame else ""


def frame_text(frame: Frame) -> str:
    return frame.file + f":{frame.line}" * bool(frame.line) + f", in {frame.function}" * bool(frame.function)

"""What a report and the dashboard both say about a finding. Needs no torch."""

import re
from collections.abc import Sequence

from fuzz.backends.messages import Frame
from fuzz.case.display import array_text, program_text
from fuzz.case.model import Case
from fuzz.case.outcomes import Outcome
from fuzz.findings.record import FindingRecord

#: A line of a traceback that lies in this package, which wraps parts of a backend in order to watch them.
_OUR_FRAME = re.compile(r'^ *File "(?:[^"\n]*/)?fuzz/[^"\n]*", line \d+.*\n?', re.MULTILINE)

#: What a backend does, for each outcome that is a finding.
OUTCOME_VERBS: dict[str, str] = {
    Outcome.VALUE: "gives wrong values",
    Outcome.GRADIENT: "gives a wrong gradient",
    Outcome.SHAPE: "gives the wrong shape",
    Outcome.DTYPE: "gives the wrong dtype",
    Outcome.PRECISION: "loses precision",
    Outcome.OVERFLOW: "overflows",
    Outcome.ERROR: "raises an error",
    Outcome.CRASH: "crashes",
    Outcome.HANG: "hangs",
    Outcome.UNSUPPORTED: "is refused",
}


def without_our_frames(traceback: str) -> str:
    return _OUR_FRAME.sub("", traceback).strip("\n")


def with_values(case: Case) -> str:
    """The program, after the values of its tensors."""
    values = [f"{name} = {array_text(tensor)}" for name, tensor in case.tensors.items() if tensor.data]
    return "\n".join([*values, program_text(case)])


def source_line_of(record: FindingRecord) -> str:
    """Where in the backend to look: the line that experiments found, or else the innermost frame."""
    if (facts := record.cause) and facts.place:
        # The lines that only a failing case runs in a pass are those that match its pattern, and seldom the wrong ones.
        return facts.place.file if facts.graph_pass and not record.frames else frame_text(facts.place)
    return frame_text(Frame(*record.frames[-1])) if record.frames else ""


def frame_text(frame: Frame) -> str:
    text = f"{frame.file}:{frame.line}" if frame.line else frame.file
    return f"{text}, in {frame.function}" if frame.function else text


def listed(items: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))

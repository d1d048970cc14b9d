"""Where in a backend's own source a fault is: from its frames if it raises, and else from the lines that it runs."""

from collections import Counter
from collections.abc import Sequence

from fuzz.backends.code import Code, Part
from fuzz.backends.messages import Frame, Request
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.parts import in_parts
from fuzz.eager.run import run_case


def lines_of(examiner: Examiner, case: Case, spec: Spec, code: Code) -> list[Frame]:
    """The backend's source lines that the case runs, in the order in which they are reached. Helpers are left out."""
    case = in_parts(case, run_case(case), spec)
    request = Request(case, dict(spec.options), run_case(case).types, trace=code.package)
    lines = examiner.observe(request, spec).lines
    parts = {key: code.part_of(Frame(*key)) for key in {(line.file, line.function) for line in lines}}
    return [line for line in lines if parts[line.file, line.function] not in (Part.HELPER, Part.OTHER)]


def outermost_name(frame: Frame) -> str:
    """A nested function counts as the enclosing one, and a method as its class."""
    return frame.function.partition(".")[0]


def raised_in(frames: Sequence[Frame], code: Code) -> tuple[Frame | None, Frame | None]:
    """The innermost frame that lowers an op, and the innermost that is not in a helper."""
    own = [frame for frame in frames if code.part_of(frame) != Part.HELPER]
    lowering = [frame for frame in own if code.part_of(frame) == Part.LOWERING]
    return lowering[-1] if lowering else None, own[-1] if own else None


def lowered_in(lines: Sequence[Frame], before: Sequence[Frame], code: Code) -> Frame | None:
    """The function that lowers the last step: the one with most lines run, of those not in the lines `before`."""
    lowering = [line for line in lines if code.part_of(line) == Part.LOWERING]
    earlier = set(map(outermost_name, before))
    return _busiest([line for line in lowering if outermost_name(line) not in earlier] or lowering)


def helpers_of(lowering: Frame, lines: Sequence[Frame], before: Sequence[Frame], code: Code) -> tuple[Frame, ...]:
    """The other converter functions that only the last step runs, in order. Ops often share a mistake through one."""
    others = {outermost_name(lowering), *map(outermost_name, before)}
    own = (Frame(line.file, outermost_name(line)) for line in lines if code.part_of(line) == Part.LOWERING)
    return tuple(frame for frame in dict.fromkeys(own) if frame.function not in others)


def only_in(lines: Sequence[Frame], passing: Sequence[Frame], code: Code, parts: Sequence[Part]) -> Frame | None:
    """The first line that the failing case runs and the passing one does not. `parts` are searched in order."""
    shared = set(passing)
    own = [line for line in lines if line not in shared]
    found = (_busiest([line for line in own if code.part_of(line) == part]) for part in parts)
    return next(filter(None, found), None)


def _busiest(lines: Sequence[Frame]) -> Frame | None:
    """The first line of the function that has the most of these lines."""
    counts = Counter((line.file, outermost_name(line)) for line in lines)
    return max(lines, key=lambda line: counts[line.file, outermost_name(line)], default=None)

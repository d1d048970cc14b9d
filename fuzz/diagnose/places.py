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
    """But for those of helpers, in the order in which they are first reached."""
    case = in_parts(case, run_case(case), spec)
    request = Request(case, dict(spec.options), run_case(case).types, trace=code.package)
    lines = examiner.observe(request, spec).lines
    parts = {key: code.part_of(Frame(*key)) for key in {(each.file, each.function) for each in lines}}
    return [each for each in lines if parts[each.file, each.function] not in (Part.HELPER, Part.OTHER)]


def outermost_name(frame: Frame) -> str:
    """A nested function counts as the one round it, and a method as its class."""
    return frame.function.partition(".")[0]


def raised_in(frames: Sequence[Frame], code: Code) -> tuple[Frame | None, Frame | None]:
    """The innermost frame that lowers an op, and the innermost that is no helper."""
    own = [each for each in frames if code.part_of(each) != Part.HELPER]
    lowering = [each for each in own if code.part_of(each) == Part.LOWERING]
    return lowering[-1] if lowering else None, own[-1] if own else None


def lowered_in(lines: Sequence[Frame], before: Sequence[Frame], code: Code) -> Frame | None:
    """The function that lowers the last step: of those that the steps `before` it do not need, the busiest."""
    lowering = [each for each in lines if code.part_of(each) == Part.LOWERING]
    earlier = set(map(outermost_name, before))
    return _busiest([each for each in lowering if outermost_name(each) not in earlier] or lowering)


def only_in(lines: Sequence[Frame], passing: Sequence[Frame], code: Code, parts: Sequence[Part]) -> Frame | None:
    """Where the lines begin that a failing case runs and a passing one does not, in the first part that has any."""
    shared = set(passing)
    own = [each for each in lines if each not in shared]
    found = (_busiest([each for each in own if code.part_of(each) == part]) for part in parts)
    return next(filter(None, found), None)


def _busiest(lines: Sequence[Frame]) -> Frame | None:
    counts = Counter((each.file, outermost_name(each)) for each in lines)
    return max(lines, key=lambda each: counts[each.file, outermost_name(each)], default=None)

"""Experiments on a reduced case: which step is first wrong, what its fault needs, and where in the backend it is."""

from collections.abc import Callable, Collection
from dataclasses import replace

import msgspec

from fuzz.backends.code import Code, Part
from fuzz.backends.messages import Frame, Shortfall
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.dtypes import kind
from fuzz.case.model import Case
from fuzz.case.outcomes import BUGS, SILENT, Outcome
from fuzz.case.remedy import RemedyKind
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.identify import identify
from fuzz.diagnose.needs import Experiment, needs_of
from fuzz.diagnose.neighbours import is_pointwise, runs
from fuzz.diagnose.oddities import has_layer, oddities_of
from fuzz.diagnose.places import helpers_of, lines_of, lowered_in, only_in, outermost_name, raised_in
from fuzz.diagnose.size_faults import only_sizes, wrong_size_step
from fuzz.eager.run import Run, run_case
from fuzz.findings.facts import PYTORCH, Condition, Facts, Need
from fuzz.findings.signature import slug
from fuzz.findings.trigger import notable_indices
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.edits import keep_steps

#: A case with more steps has not been reduced, and experiments on it would cost much and say little.
MOST_STEPS = 24
#: The condition that each remedy removes. Used when no single edit of the case makes the fault go away.
_REMEDIED = {
    RemedyKind.POSITIVE_ARGUMENTS: Condition.NEGATIVE_AXIS,
    RemedyKind.BROADCAST: Condition.BROADCAST,
    RemedyKind.LEADING_AXIS: Condition.RANK,
    RemedyKind.MATRIX_AXES: Condition.RANK,
}


def facts_of(
    examiner: Examiner,
    case: Case,
    spec: Spec,
    verdict: Verdict,
    remedy_kind: Callable[[Collection[RemedyKind]], RemedyKind | None],
) -> Facts:
    """`case.finding` is what `identify` made of this verdict, which names the pass at fault if there is one.

    `remedy_kind` gives the kind of the case's remedy. It need not seek one that cannot be of the kinds it is given.
    """
    backend, finding = resolve(spec), case.finding
    assert finding is not None
    tried = Experiment(replace(case, finding=None), spec, verdict)
    # Each run of a hang costs a timeout, and an `unsupported` error states its own cause.
    experiments = verdict.outcome in BUGS and verdict.outcome != Outcome.HANG and 0 < len(case.steps) <= MOST_STEPS
    if experiments and (earlier := _first_wrong(examiner, tried)) is not tried:
        tried, finding = earlier, identify(examiner, earlier.case, spec, run_case(earlier.case), earlier.verdict)
    case, verdict, eager = tried.case, tried.verdict, run_case(tried.case)
    cures = dict(needs_of(examiner, tried, eager)) if experiments else {}
    remedy = remedy_kind([RemedyKind.TYPED_SCALARS] if cures else _REMEDIED)
    needs = tuple(cures) or tuple(Need(condition) for key, condition in _REMEDIED.items() if key == remedy)
    symptom, code, notable = verdict.symptom, backend.declared.code, notable_indices(case)
    folded = code is not None and verdict.graph_pass in code.folding
    limits = [rule for rule in backend.declared.rules if rule.when or rule.unbound or rule.shared]
    last = case.steps[notable[-1]].name if notable else "input"
    facts = Facts(
        op=last if verdict.graph_pass else finding.culprit or last,
        outcome=verdict.outcome,
        rough=finding.family or "",
        graph_pass="" if folded else verdict.graph_pass,
        owner=_owner(spec, verdict),
        limit=verdict.named if any(rule.symptom == verdict.named for rule in limits) else "",
        named=verdict.named,
        exception=symptom.exception,
        gist=symptom.gist,
        check=code.check_in(verdict.failure.message) if code and verdict.failure else "",
        place=symptom.frames[-1] if symptom.frames else None,
        needs=needs,
        remedy=remedy,
        promotes=_promotes(case, eager),
        through_view=_writes_beside_a_view(case, eager),
        layer=has_layer(case),
        oddities=oddities_of(examiner, tried, eager, needs) if experiments else (),
        fails_in=backend.status().version,
    )
    if code is None:
        return facts
    lowering, frame = raised_in(symptom.frames, code)
    if experiments and (wrong := wrong_size_step(examiner, tried)):
        facts = msgspec.structs.replace(facts, op=wrong[0].name, graph_pass="", in_size=True)
        own, theirs = (lines_of(examiner, program, spec, code) for program in (case, wrong[1]))
        lowering = frame = lowered_in(own, theirs, code)
    elif experiments and code.checks_late and symptom.frames and not lowering:
        lowering = _by_lines(examiner, tried, code, False, [])[0]
    elif experiments and (folded or not verdict.failure):
        passing = [*filter(None, cures.values())]
        lowering, frame, helpers = _by_lines(examiner, tried, code, bool(facts.graph_pass), passing)
        facts = msgspec.structs.replace(facts, helpers=helpers)
    if lowering:
        facts = msgspec.structs.replace(facts, lowering=outermost_name(lowering), lowering_file=lowering.file)
    return msgspec.structs.replace(facts, place=frame, part=frame and code.part_of(frame))


def _owner(spec: Spec, verdict: Verdict) -> str:
    if verdict.shortfall == Shortfall.EAGER:
        return PYTORCH
    return slug(spec.name, verdict.delegate) if verdict.delegate else ""


def _without_last(case: Case) -> Case | None:
    """None if that leaves no program, as when the other steps only compute sizes."""
    before = keep_steps(case, run_case(case), range(len(case.steps) - 1))
    return before if before.steps and runs(before) else None


def _first_wrong(examiner: Examiner, tried: Experiment) -> Experiment:
    """Drops last steps while the rest is silently wrong: a step that fails on a wrong operand is innocent."""
    while before := _without_last(tried.case):
        verdict = examiner.diagnosed(before, tried.spec, run_case(before))
        if verdict.outcome not in SILENT:
            break
        tried = Experiment(before, tried.spec, verdict)
    return tried


def _by_lines(
    examiner: Examiner, tried: Experiment, code: Code, in_pass: bool, passing: list[Experiment]
) -> tuple[Frame | None, Frame | None, tuple[Frame, ...]]:
    """The last step's lowering, the first line that the nearest passing case does not run, and the helpers."""
    lines = lines_of(examiner, tried.case, tried.spec, code)
    shorter = _without_last(tried.case) or only_sizes(tried.case)
    before = lines_of(examiner, shorter, tried.spec, code) if shorter else []
    if in_pass:
        own = [line for line in lines if tried.verdict.graph_pass in f"{line.file}:{line.function}"]
        return None, only_in(own, before, code, [Part.PASS]), ()
    lowering = lowered_in(lines, before, code)
    nearest = next((other for other in passing if other.spec == tried.spec), None)
    theirs = lines_of(examiner, nearest.case, nearest.spec, code) if nearest else lines
    place = only_in(lines, [*theirs, *before], code, [Part.LOWERING, Part.DEFINITION]) or lowering
    return lowering, place, helpers_of(lowering, lines, before, code) if lowering else ()


def _writes_beside_a_view(case: Case, eager: Run) -> bool:
    views = (getattr(value, "_base", None) is not None for value in eager.values.values())
    return any(step.writes for step in case.steps) and any(views)


def _promotes(case: Case, eager: Run) -> str:
    """The kind of operand that the last step promotes, if it is elementwise: "int" (to float), "bool" or none."""
    if not case.steps or not is_pointwise(last := case.steps[-1]):
        return ""
    kinds = {kind(eager.types[name].dtype) for name in last.operands if name in eager.types}
    if kinds and kinds <= {"int", "bool"} and kind(eager.types[last.outs[0]].dtype) == "float":
        return "int"
    return "bool" if kinds == {"bool"} else ""

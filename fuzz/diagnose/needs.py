"""What a fault needs: the things about a reduced case without which it goes away."""

from collections.abc import Iterator
from dataclasses import dataclass

from fuzz.backends.quantising import QUANTISE
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import NOT_JUDGED, NUMERIC, PASSES, SILENT, Outcome
from fuzz.diagnose.amplify import on_ordinary_data
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.neighbours import neighbours
from fuzz.eager.operators import optional_arguments
from fuzz.eager.run import Run
from fuzz.findings.facts import Condition, Need
from fuzz.oracle.verdict import Verdict


@dataclass(frozen=True)
class Experiment:
    case: Case
    spec: Spec
    verdict: Verdict


def needs_of(examiner: Examiner, failing: Experiment, eager: Run) -> Iterator[tuple[Need, Experiment | None]]:
    """Each need, with the neighbour that passes without it, if there is one."""
    for need, cases in neighbours(failing.case, eager):
        others = []
        for case in cases:
            others.append(_try(examiner, failing, case, failing.spec, need))
            if _is_cured(failing.verdict, others[-1].verdict):
                yield need, others[-1]
                break
        else:
            if _is_needed_anyway(need, failing, [other.verdict for other in others]):
                yield need, None
    for key, option in resolve(failing.spec).options().items():
        for plainest in option.plainer(failing.spec.options.get(key, ""))[:1]:
            need = Need(Condition.QUANTISED) if key == QUANTISE else Need(Condition.OPTION, key)
            other = _try(examiner, failing, failing.case, failing.spec.with_options({key: plainest}), need)
            if _is_cured(failing.verdict, other.verdict):
                yield need, other
            elif _is_needed_anyway(need, failing, [other.verdict]):
                yield need, None


def _is_cured(failing: Verdict, other: Verdict) -> bool:
    """An error or a wrong shape is seen to be gone even where the values have no bound."""
    return other.outcome in PASSES if failing.outcome in NUMERIC else other.ran_without_fault


def _try(examiner: Examiner, failing: Experiment, case: Case, spec: Spec, need: Need) -> Experiment:
    """One set of numbers can hide a wrong value, so a neighbour of such a case has to pass on others too."""
    verdict = examiner.examine(case, spec, twice=False)
    by_luck = failing.verdict.outcome in NUMERIC and need.condition in (Condition.ARGUMENT, Condition.SIZE_1)
    for _, other in on_ordinary_data(case) if by_luck and verdict.outcome in PASSES else ():
        if (seen := examiner.examine(other, spec, twice=False)).outcome == failing.verdict.outcome:
            return Experiment(other, spec, seen)
    return Experiment(case, spec, verdict)


def _is_needed_anyway(need: Need, failing: Experiment, others: list[Verdict]) -> bool:
    """For a condition with no passing neighbour: eager may accept none, or a second fault may hide behind this one."""
    if any(_alike(failing.verdict, other) for other in others):
        return False
    if need.condition in (Condition.LAYOUT, Condition.NAME, Condition.PARAMETER, Condition.QUANTISED):
        return any(other.is_finding() for other in others)
    if need.condition == Condition.BROADCAST:
        return any(other.outcome in SILENT for other in others)
    if need.condition == Condition.RANK:
        return any(other.outcome == Outcome.UNSUPPORTED and other.named for other in others)
    if need.condition == Condition.ARGUMENT:
        return not others and isinstance(optional_arguments(failing.case.steps[-1])[need.name], bool)
    return need.condition in (Condition.EMPTY, Condition.RANK_0)  # the reducer has removed these wherever it could


def _alike(ours: Verdict, other: Verdict) -> bool:
    """Whether both fail in the same way. Messages are not compared, since they may describe the operands."""
    raised = [(verdict.outcome, verdict.symptom.exception, verdict.symptom.function) for verdict in (ours, other)]
    return other.outcome not in NOT_JUDGED and raised[0] == raised[1]

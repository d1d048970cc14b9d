"""Gives an exception or a worker's death its outcome, by the backend's rules."""

from fuzz.backends.messages import DIED, Failure, Shortfall
from fuzz.backends.protocol import Phase, Rule
from fuzz.backends.registry import ResolvedBackend
from fuzz.backends.supervisor import Overrun
from fuzz.case.model import Case
from fuzz.case.outcomes import DEATHS, Outcome
from fuzz.findings.symptom import headline
from fuzz.oracle.verdict import Verdict


def failure_verdict(failure: Failure, case: Case, backend: ResolvedBackend) -> Verdict:
    if any(stage.name == failure.stage and stage.phase == Phase.CAPTURE for stage in backend.stages()):
        detail = f"torch cannot capture the program: {failure.type}: {headline(failure.message)}"
        return Verdict(Outcome.UNCHECKED, detail, shortfall=Shortfall.CAPTURE)
    default, message = Outcome.ERROR, headline(failure.message)
    if failure.stage == DIED:  # its message is the worker's log, whose last line says most
        default = Outcome.HANG if failure.type == Overrun.TIME else Outcome.CRASH
        message = headline("\n".join(reversed(failure.message.splitlines())))
    rule = next((rule for rule in backend.declared.rules if rule.matches(failure, case)), Rule(default, source=""))
    outcome = Outcome(rule.outcome)
    detail = f"{failure.type}: {message}" if message and outcome not in DEATHS else failure.type
    return Verdict(outcome, detail, failure, graph_pass=failure.culprit, stage=failure.stage, named=rule.symptom)

"""Checks that a backend follows the protocol."""

from collections.abc import Iterator

from fuzz.backends.messages import Shortfall
from fuzz.backends.registry import ResolvedBackend, resolve
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.runner.drawing import drawn

_RULE_OUTCOMES = (Outcome.UNSUPPORTED, Outcome.SKIPPED, Outcome.UNCHECKED, Outcome.ERROR, Outcome.GRADIENT)


def check(examiner: Examiner, spec: Spec, cases: int) -> list[str]:
    problems = list(_declared(resolve(spec)))
    return problems or list(dict.fromkeys(_observed(examiner, spec, cases)))


def _declared(backend: ResolvedBackend) -> Iterator[str]:
    declared, status = backend.declared, backend.status()
    if declared.name != backend.name:
        yield f'it is registered as "{backend.name}" but calls itself "{declared.name}"'
    if not status.version or not status.evidence:
        yield "its status must give the version and the evidence, since every result says what really ran"
    if backend.launch() != backend.launch():
        yield "its launch differs from call to call, so every case would start a worker"
    for key, option in backend.options().items():
        if option.weights and len(option.weights) != len(option.choices):
            yield f'the option "{key}" needs one weight for each choice'
    names = [stage.name for stage in backend.stages() if stage.owner]
    if len(set(names)) < len(backend.stages()):
        yield "each stage needs an owner, and a name of its own"
    for rule in declared.rules:
        if rule.outcome not in _RULE_OUTCOMES or not rule.source:
            yield f"each rule needs a source, and one of the outcomes {', '.join(_RULE_OUTCOMES)}: {rule}"
    for convention in declared.conventions:
        if convention.aspect not in (Outcome.SHAPE, Outcome.DTYPE) or not convention.source:
            yield f'the convention "{convention.summary}" needs a source, and the aspect shape or dtype'


def _observed(examiner: Examiner, given: Spec, cases: int) -> Iterator[str]:
    agreed = 0
    for index in range(cases):
        case, spec = drawn(given, 0, index)
        first, second = examiner.examine(case, spec), examiner.examine(case, spec)
        agreed += first.outcome == Outcome.AGREE
        if first.shortfall == Shortfall.WORKER:
            yield f"{first.detail}; report the library's exceptions as a Failure, and the worker's own as a gap"
        if first.is_finding() != second.is_finding():
            yield f"case {index} of seed 0 gives {first.outcome}, then {second.outcome}"
    if agreed < cases / 5:
        yield f"only {agreed} of {cases} generated cases agree; declare a profile of what it can express"

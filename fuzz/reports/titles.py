"""A title that states a fault, from a finding's record. Needs no torch."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.case.stand_ins import STAND_IN_NAMES
from fuzz.findings.record import FindingRecord, TriggerStep
from fuzz.findings.trait_words import describes_operand, trait_words
from fuzz.findings.trigger import THROUGH_VIEW
from fuzz.reports.wording import OUTCOME_VERBS, listed

_LONGEST_MESSAGE = 140  # characters; trackers cut a title at about 250
_LIKE_ROUNDING = 0.01  # a relative error below this reads as rounding, so the title gives that of worse data
_STEPS_IN_FULL = 2  # of a longer trigger, only the ops are named
_WRONG_RESULTS = (*SILENT, Outcome.PRECISION, Outcome.OVERFLOW)


def title_of(record: FindingRecord) -> str:
    """What goes wrong, for which ops and operands, and under which settings."""
    steps = _steps(record)
    verb = "fails" if record.outcome == Outcome.ERROR else OUTCOME_VERBS.get(record.outcome, "fails")
    if _is_in_pass(record) and steps:
        title = f"`{record.culprit}` {verb} {'for' if record.outcome in _WRONG_RESULTS else 'on'} {_subject(steps)}"
    else:
        title = f"{_subject(steps)} {verb}"
    title += _settings(record.backend)
    detail = _symptom(record).get("named") or _detail(record)
    return f"{title}: {detail}" if detail else title


def structure_of(record: FindingRecord) -> str:
    """Every step that the reducer had to keep, with what is notable about it. Empty for one plain step."""
    steps = _steps(record)
    return ", followed by ".join(map(_step_text, steps)) if len(steps) > 1 or (steps and steps[0].traits) else ""


def titles_of(causes: Mapping[str, FindingRecord]) -> dict[str, str]:
    """A title for each cause, from the record of its first finding. No two of one backend are alike."""
    titles = {cause: title_of(record) for cause, record in causes.items()}
    tie_breakers: list[Callable[[str], str]] = [
        lambda cause: _symptom(causes[cause]).get("function", ""),
        lambda cause: "; ".join(causes[cause].program.splitlines()[-2:]),
        lambda cause: cause,
    ]
    for tie_breaker in tie_breakers:
        by_title = defaultdict(list)
        for cause, title in titles.items():
            by_title[_spec(causes[cause].backend).name, title].append(cause)
        for alike in by_title.values():
            if len(set(map(tie_breaker, alike))) > 1:
                titles |= {cause: f"{titles[cause]} (`{tie_breaker(cause)}`)" for cause in alike if tie_breaker(cause)}
    return titles


def _symptom(record: FindingRecord) -> Mapping[str, str]:
    return record.identity.symptom if record.identity else {}


def _is_in_pass(record: FindingRecord) -> bool:
    """Whether the culprit is a graph pass. One that only folds constants is not at fault, and the facts omit it."""
    if not record.culprit or (record.cause and not record.cause.graph_pass):
        return False
    if symptom := _symptom(record):
        return bool(symptom.get("graph_pass"))
    return record.culprit not in record.ops.split()


def _steps(record: FindingRecord) -> Sequence[TriggerStep]:
    """Without the steps that only stand for some producer or consumer."""
    steps = record.trigger_steps
    return [step for step in steps if step.op not in STAND_IN_NAMES or THROUGH_VIEW in step.traits] or steps


def _subject(steps: Sequence[TriggerStep]) -> str:
    if not steps or steps[0].op == "input":
        return "a tensor that is only passed through"
    if len(steps) > _STEPS_IN_FULL:
        return f"a chain of {listed(list(dict.fromkeys(f'`{step.op}`' for step in steps)))}"
    return " followed by ".join(map(_step_text, steps))


def _step_text(step: TriggerStep) -> str:
    text = f"`{step.op}`"
    if operands := [trait_words(trait) for trait in step.traits if describes_operand(trait)]:
        text += f" of {listed(operands)}"
    if arguments := [trait_words(trait) for trait in step.traits if not describes_operand(trait)]:
        text += f" with {listed(arguments)}"
    return text


def _detail(record: FindingRecord) -> str:
    summary = record.summary
    if record.outcome in (Outcome.SHAPE, Outcome.DTYPE):
        actual, expected = record.actual.split(), record.expected.split()
        if actual and expected and actual[0] != expected[0]:
            return f"{actual[0]}, not {expected[0]}"
    elif record.outcome in _WRONG_RESULTS:  # the name of the element means nothing without the program
        summary, facts = summary.rpartition(" is ")[2], record.cause
        worst = facts and (facts.worst if facts.worst and facts.worst.relative >= _LIKE_ROUNDING else facts.breaks)
        if worst and _looks_like_rounding(summary):
            return f"{'not finite' if worst.nonfinite else f'off by {worst.relative:.0%}'} on {worst.data}"
    return _first_sentences(" ".join(summary.replace("`", "'").split()))


def _first_sentences(message: str) -> str:
    """As much as fits, up to the end of a sentence, or else of a clause. That may leave only the exception's type."""
    if len(message) <= _LONGEST_MESSAGE and not message.endswith("..."):
        return message
    for pattern in (r"(?<!\.)[.!?] ", r"[:;,] "):
        ends = [match.start() for match in re.finditer(pattern, message[: _LONGEST_MESSAGE + 2])]
        ends = [end for end in ends if sum(map(message[:end].count, "([{")) == sum(map(message[:end].count, ")]}"))]
        if ends:
            return message[: ends[-1]]
    return ""


def _looks_like_rounding(values: str) -> bool:
    try:
        found, wanted = map(float, values.split(", not "))
    except ValueError:
        return False
    return math.isclose(found, wanted, rel_tol=_LIKE_ROUNDING)


@functools.cache
def _spec(backend: str) -> Spec:
    try:
        return Spec.parse(backend)
    except BackendError:
        return Spec(backend)


@functools.cache
def _settings(backend: str) -> str:
    """The options that differ from their defaults. The reducer has reset all that the fault does not need."""
    spec = _spec(backend)
    try:
        options = resolve(Spec(spec.name)).options()
    except BackendError:
        return ""
    changed = [
        f"{key}={value}" for key, value in spec.options.items() if key in options and value != options[key].default
    ]
    return f" ({', '.join(changed)})" if changed else ""

"""A title that states a fault, from a finding's details. Needs no torch."""

import functools
import math
import textwrap
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fuzz.backends.registry import find_backend
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.outcomes import Outcome
from fuzz.case.stand_ins import STAND_IN_NAMES
from fuzz.findings.blame import seen_in
from fuzz.findings.facts import facts_in
from fuzz.findings.trigger import THROUGH_VIEW

Details = Mapping[str, Any]

_MESSAGE = 100  # characters; trackers cut a title at about 250
_TELLING = 0.01  # a relative error below this reads as rounding, so worse data takes its place
_STEPS_IN_FULL = 2  # of a longer trigger, only the ops are named
#: Any other trait is the name of an argument.
_OPERANDS = {
    "int": "integers",
    "bool": "bools",
    "complex": "complex numbers",
    "f16": "float16",
    "f64": "float64",
    "rank0": "a 0-dim tensor",
    "empty": "an empty tensor",
    "nonfinite": "inf or NaN",
    "const": "constants",
    "dynamic": "a flexible shape",
    "state": "state",
    "size": "a traced size",
}
_ARGUMENTS = {"negdim": "a negative axis", "dtype_int": "an integer `dtype`", "dtype_bool": "`dtype=bool`"}
_SILENTLY: dict[str, str] = {
    Outcome.VALUE: "gives wrong values",
    Outcome.GRADIENT: "gives a wrong gradient",
    Outcome.SHAPE: "gives the wrong shape",
    Outcome.DTYPE: "gives the wrong dtype",
    Outcome.PRECISION: "loses precision",
    Outcome.OVERFLOW: "overflows",
}
_LOUDLY: dict[str, str] = {Outcome.CRASH: "crashes", Outcome.HANG: "hangs", Outcome.UNSUPPORTED: "is refused"}


def title_of(details: Details) -> str:
    """What goes wrong, for which ops on what, and under which settings."""
    steps, outcome = _steps(details), details.get("outcome", "")
    symptom = (details.get("facts") or {}).get("symptom", {})
    culprit = details.get("culprit")
    in_pass = culprit and (symptom.get("graph_pass") if symptom else culprit not in str(details.get("ops")).split())
    if facts := facts_in(details):  # a pass that only folds constants is not the one at fault
        in_pass = in_pass and facts.graph_pass
    verb = _SILENTLY.get(outcome) or _LOUDLY.get(outcome, "fails")
    if in_pass and steps:
        text = f"`{culprit}` {verb} {'for' if outcome in _SILENTLY else 'on'} {_subject(steps)}"
    else:
        text = f"{_subject(steps)} {verb}"
    evidence = symptom.get("named") or _evidence(details)
    return text + _settings(str(details.get("backend", ""))) + f": {evidence}" * bool(evidence)


def titles_of(causes: Mapping[str, Details]) -> dict[str, str]:
    """For each family, from the details of its first finding. No two of one backend are alike."""
    titles = {family: title_of(details) for family, details in causes.items()}
    particulars: list[Callable[[str], str]] = [
        lambda family: (causes[family].get("facts") or {}).get("symptom", {}).get("function", ""),
        lambda family: "; ".join(str(causes[family].get("program", "")).splitlines()[-2:]),
        lambda family: family,
    ]
    for particular in particulars:
        alike = defaultdict(list)
        for family, title in titles.items():
            alike[_spec(str(causes[family].get("backend", ""))).name, title].append(family)
        for families in alike.values():
            if len(set(map(particular, families))) > 1:
                titles |= {it: f"{titles[it]} (`{particular(it)}`)" for it in families if particular(it)}
    return titles


def _steps(details: Details) -> list[tuple[str, tuple[str, ...]]]:
    """Each op with its traits, without those that only stand for some producer or consumer."""
    steps = list(seen_in({"signature": ""}, details).steps)
    return [(op, traits) for op, traits in steps if op not in STAND_IN_NAMES or THROUGH_VIEW in traits] or steps


def _subject(steps: Sequence[tuple[str, tuple[str, ...]]]) -> str:
    if not steps or steps[0][0] == "input":
        return "a tensor that is only passed through"
    if len(steps) > _STEPS_IN_FULL:
        return f"a chain of {_listed(list(dict.fromkeys(f'`{op}`' for op, _ in steps)))}"
    parts = []
    for op, traits in steps:
        operands = _listed([_OPERANDS[each] for each in traits if each in _OPERANDS])
        arguments = _listed(
            [_ARGUMENTS.get(each, f"`{each}`") for each in traits if each not in (*_OPERANDS, THROUGH_VIEW)]
        )
        text = f"`{op}`" + f" of {operands}" * bool(operands) + f" with {arguments}" * bool(arguments)
        parts.append(text + " through a view" * (THROUGH_VIEW in traits))
    return " followed by ".join(parts)


def _evidence(details: Details) -> str:
    outcome, summary = details.get("outcome"), str(details.get("summary") or "")
    if outcome in (Outcome.SHAPE, Outcome.DTYPE):
        actual, expected = (str(details.get(key) or "").split() for key in ("actual", "expected"))
        if actual and expected and actual[0] != expected[0]:
            return f"{actual[0]}, not {expected[0]}"
    elif outcome in _SILENTLY:  # the name of the element means nothing without the program
        summary, facts = summary.rpartition(" is ")[2], facts_in(details)
        worst = facts and (facts.worst if facts.worst and facts.worst.relative >= _TELLING else facts.breaks)
        if worst and _looks_like_rounding(summary):
            return f"{'not finite' if worst.nonfinite else f'off by {worst.relative:.0%}'} on {worst.data}"
    return textwrap.shorten(summary.replace("`", "'"), _MESSAGE, placeholder=" ...")


def _looks_like_rounding(values: str) -> bool:
    try:
        found, wanted = map(float, values.split(", not "))
    except ValueError:
        return False
    return math.isclose(found, wanted, rel_tol=_TELLING)


@functools.cache
def _spec(backend: str) -> Spec:
    try:
        return Spec.parse(backend)
    except BackendError:
        return Spec(backend)


@functools.cache
def _settings(backend: str) -> str:
    """Those that are not the default, which the reducer could not do without."""
    spec = _spec(backend)
    try:
        options = find_backend(spec.name).options(Spec(spec.name))
    except BackendError:
        return ""
    own = [f"{key}={it}" for key, it in spec.options.items() if key in options and it != options[key].default]
    return f" ({', '.join(own)})" * bool(own)


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))

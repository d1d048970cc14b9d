"""Finds where tracing has fixed a size: the step that, with the traced call's numbers, gives what the trace gives."""

from collections.abc import Iterator
from dataclasses import replace

from fuzz.case.model import Case, CaseError
from fuzz.diagnose.model.own import Own
from fuzz.diagnose.model.subject import Subject
from fuzz.eager.places import shortened
from fuzz.eager.run import run_once
from fuzz.oracle.model_values import distance

_REPRODUCED = 1e-3  # of the scale


def fixed_steps(subject: Subject, own: Own) -> list[int]:
    """Their places. The recordings must be `alike`. Lines that the tracer warned of are tried first."""
    traced, failing = subject.recording, subject.calls[own.verdict.call].recording.case
    by_line: dict[str, list[int]] = {}
    for place, (first, then) in enumerate(zip(traced.case.steps, failing.steps, strict=True)):
        if first != then:
            by_line.setdefault(traced.sites.get(first.outs[0], "").rpartition(" [[")[0], []).append(place)

    cautions = set(map(shortened, own.seen.cautions))

    def warned(places: list[int]) -> bool:
        line = traced.places.get(traced.case.steps[places[0]].outs[0], "").partition(" (")[0]
        return line in cautions

    groups = sorted(by_line.values(), key=warned, reverse=True)
    return next(_reproducing(groups, traced.case, failing, own), [])


def _reproducing(groups: list[list[int]], traced: Case, failing: Case, own: Own) -> Iterator[list[int]]:
    for places in groups:
        steps = [traced.steps[place] if place in places else step for place, step in enumerate(failing.steps)]
        try:
            outputs = run_once(replace(failing, steps=steps)).outputs
        except CaseError:
            if own.seen.failure:
                yield places
            continue
        pairs = list(zip(outputs, own.seen.captured or (), strict=False))
        if pairs and all(list(it.shape) == array.shape and distance(it, array) < _REPRODUCED for it, array in pairs):
            yield places

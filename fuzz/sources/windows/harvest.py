"""Collects the windows of a model that have a feature which no earlier window has."""

import json
import random
from collections import Counter
from collections.abc import Hashable

import numpy as np

from fuzz.case.model import Step
from fuzz.eager.operators import is_axis, named_arguments, optional_arguments
from fuzz.sources.fitting import checked_run, described
from fuzz.sources.pool import Sample
from fuzz.sources.windows.cutting import Cut, Outline, cuts_of
from fuzz.sources.windows.shrinking import shrunk

_ROUNDS = 2  # how many windows are grown around each step
_TRIES = 3  # a feature is given up after this many windows with it have failed to shrink


class Harvest:
    def __init__(self, rng: random.Random) -> None:
        self.samples: list[Sample] = []
        self._rng, self._seen = rng, Counter[Hashable]()

    def add(self, model: str, outline: Outline) -> int:
        """Adds windows of the model `library/name`, and returns how many were kept."""
        before = len(self.samples)
        for cut in (cut for _ in range(_ROUNDS) for cut in cuts_of(outline, self._rng)):
            features = _features(cut)
            if any(self._seen[feature] < _TRIES for feature in features):
                self._seen.update(dict.fromkeys(features, _TRIES if self._try_to_keep(model, cut) else 1))
        return len(self.samples) - before

    def _try_to_keep(self, model: str, cut: Cut) -> bool:
        window = shrunk(cut, self._rng)
        if window is None or (eager := checked_run(case := window.filled(np.random.default_rng(0)))) is None:
            return False
        self.samples.append(described(model, model.partition("/")[0], case, eager, window.to_json()))
        return True


def _features(cut: Cut) -> set[Hashable]:
    """Each kind of step, each pair of ops with the rank that passes between them, and each chain of three ops."""
    case = cut.window.case
    feeding = [
        (step, name, producer) for step in case.steps for name in step.operands if (producer := case.producer(name))
    ]
    pairs = {
        (producer.op, len(cut.shapes[name]), step.operands.index(name) > 0, step.op) for step, name, producer in feeding
    }
    chains = {(first.op, mid.op, last.op) for last, _, mid in feeding for step, _, first in feeding if step is mid}
    return {*(_kind(step, cut) for step in case.steps), *pairs, *chains}


def _kind(step: Step, cut: Cut) -> Hashable:
    axes = json.dumps([value for key, value in named_arguments(step).items() if is_axis(key)])
    constants = cut.window.case.constants
    operands = tuple((len(cut.shapes[name]), name in constants) for name in step.operands[:3])
    return step.op, axes, tuple(optional_arguments(step)), operands

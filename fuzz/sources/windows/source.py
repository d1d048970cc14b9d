"""The source of windows."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

import numpy as np

from fuzz.case.model import Case
from fuzz.case.origin import WINDOWS, origin
from fuzz.case.profile import Profile
from fuzz.sources.pool import Sample, read_pool
from fuzz.sources.pooled import PooledSource
from fuzz.sources.windows.perturb import perturbed
from fuzz.sources.windows.window import Window

POOL = Path(__file__).with_name("pool.jsonl.gz")
_PERTURBED = 0.65  # the share of attempts; over a third of those fail, which leaves about half of the cases


class Windows(PooledSource):
    name = WINDOWS
    shares = MappingProxyType({"torchvision": 0.03, "timm": 0.05, "transformers": 0.07})

    def read(self) -> Sequence[Sample]:
        return read_pool(POOL)

    def build(self, sample: Sample, profile: Profile, rng: random.Random) -> Case | None:
        """Only an unperturbed window carries the model's name as its origin."""
        window, numbers = Window.from_json(sample.program), np.random.default_rng(rng.getrandbits(64))
        if rng.random() >= _PERTURBED:
            return replace(window.filled(numbers), origin=origin(self.name, sample.name))
        other = perturbed(window, profile, rng)
        return replace(other.filled(numbers), origin=self.name) if other else None

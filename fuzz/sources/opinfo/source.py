"""The source of OpInfo's samples."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

import msgspec

from fuzz.case.document import from_document
from fuzz.case.model import Case, Role
from fuzz.case.origin import OPINFO, origin
from fuzz.case.profile import Profile
from fuzz.sources.pool import Sample, read_pool
from fuzz.sources.pooled import PooledSource

POOL = Path(__file__).with_name("pool.jsonl.gz")
_RANK_0 = 0.1  # the share of 0-dim samples that is kept: they are common in tests, and rare in models


class OpInfo(PooledSource):
    name = OPINFO
    shares = MappingProxyType({"layers": 0.03, "elementwise": 0.015, "reductions": 0.01, "other": 0.025})

    def read(self) -> Sequence[Sample]:
        return read_pool(POOL)

    def build(self, sample: Sample, profile: Profile, rng: random.Random) -> Case | None:
        """Makes some operands constants, which a sample does not specify. A layer's weights nearly always are."""
        case = from_document(msgspec.json.decode(sample.program))
        first, *others = case.inputs
        if not case.tensors[first].shape and rng.random() >= _RANK_0:
            return None
        share = 0.9 if sample.group == "layers" else 0.5
        constants = {name: replace(case.tensors[name], role=Role.CONSTANT) for name in others if rng.random() < share}
        return replace(case, tensors=case.tensors | constants, origin=origin(self.name, sample.name))

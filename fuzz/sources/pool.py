"""A pool: programs that were harvested once, in a file that is quick to open. Needs no torch."""

import gzip
from collections.abc import Iterable
from pathlib import Path

import msgspec

from fuzz.case.profile import Profile

_ALWAYS = frozenset({"bool", "int64"})  # allowed in any profile, since comparisons and indices give them


class Sample(msgspec.Struct, frozen=True, array_like=True):
    """A program, with the facts that decide whether it suits a backend. The program is parsed only when drawn."""

    name: str  # of the model, or of the OpInfo
    group: str
    ops: tuple[str, ...]  # of each step
    leaf_dtypes: tuple[str, ...]
    result_dtypes: tuple[str, ...]
    rank: int  # the highest rank of any value
    elements: int  # the most elements in any value
    program: msgspec.Raw

    def suits(self, profile: Profile) -> bool:
        return (
            not profile.is_narrow
            and self.rank <= profile.max_rank
            and self.elements <= profile.max_elements
            and len(self.ops) <= profile.max_steps
            and (profile.ops is None or profile.ops.issuperset(self.ops))
            and (not profile.focus or not profile.focus.isdisjoint(self.ops))
            and all(dtype in profile.dtypes for dtype in self.leaf_dtypes)
            and all(dtype in _ALWAYS or dtype in profile.dtypes for dtype in self.result_dtypes)
        )


def read_pool(path: Path) -> list[Sample]:
    return msgspec.json.Decoder(Sample).decode_lines(gzip.decompress(path.read_bytes()))


def write_pool(path: Path, samples: Iterable[Sample]) -> None:
    """Writes one JSON array per line, compressed. The write is atomic, and equal samples give equal bytes."""
    draft = path.with_suffix(".draft")
    draft.write_bytes(gzip.compress(msgspec.json.Encoder().encode_lines(samples), mtime=0))
    draft.replace(path)

"""A pool: programs that were harvested once, in a file that is quick to open. Needs no torch."""

import gzip
from collections.abc import Iterable
from pathlib import Path

import msgspec

from fuzz.case.profile import Profile

_ALWAYS = frozenset({"bool", "int64"})  # comparisons and indices give these, whatever a backend's leaves may be


class Sample(msgspec.Struct, frozen=True, array_like=True):
    """All that says whether a program suits a backend. The program itself is only read once it is drawn."""

    name: str  # of the model, or of the OpInfo
    group: str
    ops: tuple[str, ...]  # of each step
    leaf_dtypes: tuple[str, ...]
    result_dtypes: tuple[str, ...]
    rank: int  # the largest of any value
    elements: int  # likewise
    program: msgspec.Raw

    def suits(self, profile: Profile) -> bool:
        return (
            not profile.is_narrow
            and self.rank <= profile.max_rank
            and self.elements <= profile.max_elements
            and len(self.ops) <= profile.max_steps
            and (profile.ops is None or profile.ops.issuperset(self.ops))
            and (not profile.focus or not profile.focus.isdisjoint(self.ops))
            and all(each in profile.dtypes for each in self.leaf_dtypes)
            and all(each in _ALWAYS or each in profile.dtypes for each in self.result_dtypes)
        )


def read_pool(path: Path) -> list[Sample]:
    return msgspec.json.Decoder(Sample).decode_lines(gzip.decompress(path.read_bytes()))


def write_pool(path: Path, samples: Iterable[Sample]) -> None:
    """One JSON array a line, compressed. The same samples give the same bytes, and the file is whole or absent."""
    draft = path.with_suffix(".draft")
    draft.write_bytes(gzip.compress(msgspec.json.Encoder().encode_lines(samples), mtime=0))
    draft.replace(path)

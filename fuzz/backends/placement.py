"""How much of a converted model runs where its author wants it: in fp16, or on the delegate. Standard library only."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Placement:
    place: str  # such as "fp16"
    ops: int
    weights: int  # elements
    #: For each op of which some are elsewhere: how many, and the elements of the weights that those read.
    outside: dict[str, tuple[int, int]] = field(default_factory=dict)

    def of_ops(self, names: Collection[str]) -> "Placement":
        return replace(self, outside={name: counts for name, counts in self.outside.items() if name in names})

    def __str__(self) -> str:
        ops, weights = (sum(counts[index] for counts in self.outside.values()) for index in (0, 1))
        if not ops:
            return f"no op and no weight is outside {self.place}"
        shares = f"{ops} of {self.ops} ops ({_share(ops, self.ops)}) and {_share(weights, self.weights)} of the weights"
        return f"{shares} are outside {self.place}"


def _share(part: int, whole: int) -> str:
    share = min(1.0, part / max(whole, 1))
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"

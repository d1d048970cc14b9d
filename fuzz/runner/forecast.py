"""What a runner expects of its next cases: how likely each is to fail, and how many are worth one conversion."""

import math
import statistics
from collections import defaultdict, deque
from collections.abc import Collection, Sequence

from fuzz.findings.trigger import LAYOUTS
from fuzz.runner.steering_keys import coarse

_FIRST_RISK, _FIRST_STEPS = 0.05, 10  # a step of a new op is taken to fail this often, as if so many had been seen
_WEIGHT = 0.7  # of a wider kind's rate against a narrower kind's own counts, in steps
_SAMPLES = 31  # timings of each sort that are kept
_FORGET = 60  # cases alone after which the timings of packs are dropped, so that packing is tried again
_MEMBERS = 200  # recent ones, from which the share that breaks a pack is taken
_FIRST_MARGINAL, _FIRST_WASTE = 0.5, 0.15  # as shares of a case alone, until packs have been timed
_MOST_WASTE = 2.0  # what halving can cost; a longer time was a hang or a worker's start
_LEAST_GAIN = 0.2  # the share of a case's time that packing must save, for it to be on
_LONGEST = 8.0  # seconds for one pack, which must end within a run's overtime


class Risks:
    """Learns the chance that a kind of step fails, from whole cases: one that fails shares its blame between its steps.

    A step has a steering key. Where that has seldom been seen, its coarse key decides, then its op, then all new ops.
    """

    def __init__(self) -> None:
        self._seen, self._blame = defaultdict[str, float](float), defaultdict[str, float](float)

    def of_case(self, keys: Collection[str]) -> float:
        return 1 - math.prod(1 - self._of_step(key) for key in set(keys))

    def passed(self, keys: Collection[str]) -> None:
        for key in set(keys):
            self._count(key, 0)

    def failed(self, keys: Collection[str]) -> None:
        """One of these steps is at fault, and the likelier ones get more of the blame."""
        risks = {key: self._of_step(key) for key in keys}
        total = sum(risks.values())
        for key, risk in risks.items():
            self._count(key, risk / total)

    def _of_step(self, key: str) -> float:
        risk = (self._blame[""] + _FIRST_RISK * _FIRST_STEPS) / (self._seen[""] + _FIRST_STEPS)
        for kind in _kinds(key):
            risk = (self._blame[kind] + risk * _WEIGHT) / (self._seen[kind] + _WEIGHT)
        return risk

    def _count(self, key: str, blame: float) -> None:
        """A wider kind counts each narrower kind once, since it stands in only for those that are new."""
        for kind in (*reversed(_kinds(key)), ""):
            is_new = not self._seen[kind]
            self._seen[kind] += 1
            self._blame[kind] += blame
            if not is_new:
                return


def _kinds(key: str) -> Sequence[str]:
    """Widest first: the op under any options, the op under these, its traits, and the key itself.

    On an operand that is not contiguous, a step is more like other ops on such operands than like its own op.
    """
    op, *traits = coarse(key).split(".")
    if layouts := [trait for trait in traits if trait in LAYOUTS]:
        return f"{op.rpartition(' ')[0]} *.{layouts[0]}", coarse(key), key
    return f"* {op.rpartition(' ')[2]}", f"{op}.*", coarse(key), key


class Costs:
    """The measured times of one converter.

    A pack of n takes `fixed + n * marginal` seconds, and each member that breaks it wastes `n * waste` more. With a
    share p of such members, the time for each case is least at `n = sqrt(fixed / (p * waste))`.
    """

    def __init__(self) -> None:
        self._alone, self._marginal, self._waste = (deque[float](maxlen=_SAMPLES) for _ in range(3))
        self._breaks = deque([True, *[False] * 9], maxlen=_MEMBERS)  # for each recent member
        self._since_a_pack = 0

    def ran(self, members: int, seconds: float) -> None:
        if members > 1:
            self._since_a_pack = 0
            self._marginal.append(max(0, seconds - self._one()) / (members - 1) / self._one())
            return
        self._alone.append(seconds)
        self._since_a_pack += 1
        if self._since_a_pack % _FORGET == 0:
            self._marginal.clear()
            self._waste.clear()

    def packed(self, members: int, breaking: int, broken: Sequence[float]) -> None:
        """`broken` has the seconds of each run that was split. Most splits also cost one more conversion."""
        if broken:
            wasted = sum(broken) / self._one() + max(0, len(broken) - breaking) * self._fixed()
            self._waste.append(min(wasted / members / max(breaking, 1), _MOST_WASTE))
        self._breaks.extend(position < breaking for position in range(members))

    def size(self, most: int) -> int:
        """The best number of members; 1 if packing does not pay."""
        if len(self._alone) < 3 or self._fixed() < _LEAST_GAIN:
            return 1
        share = max(sum(self._breaks), 1) / len(self._breaks)
        best = math.sqrt(self._fixed() / (share * self._wasted()))
        affordable = (_LONGEST / self._one() - self._fixed()) / max(1 - self._fixed(), 1 / most)
        return max(2, round(min(best, affordable, most)))

    def is_worth(self, risk: float, size: int) -> bool:
        """Whether a case with this risk saves more time in a pack of this size than it is likely to waste."""
        return size > 1 and (1 - risk) * self._fixed() * (1 - 1 / size) > risk * size * self._wasted()

    def _one(self) -> float:
        """The mean time of a case alone. The longest is left out, since it may include a worker's start."""
        return statistics.fmean(sorted(self._alone)[:-1])

    def _fixed(self) -> float:
        return 1 - statistics.median([_FIRST_MARGINAL, _FIRST_MARGINAL, *self._marginal])

    def _wasted(self) -> float:
        return statistics.fmean([_FIRST_WASTE] * 3 + list(self._waste))

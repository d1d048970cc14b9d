"""Learns which themes, ops and options reach what a campaign is aimed at, and chooses those."""

import random
import statistics
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Mapping

from fuzz.campaign.sharing import normalised
from fuzz.runner.aim import Aim, Choice, Mark, Menu
from fuzz.runner.replies import Probed

_EXPLORING, _SEARCHING = 0.2, 0.5  # the share of cases that look elsewhere, once every goal is reached and until then
_TRIES = 3  # cases in which a promising op is put at once
_LEADS = 3  # the ops of the first cases that reach a mark are tried; later cases mostly add unrelated ops
_PRIOR = 3  # misses credited to every candidate, so that one hit in one try does not beat a long record
_MAX_COST = 5  # the cap on a case's cost, in median cases, since it may have waited for a worker to start
_RECENT = 25  # cases from which the median time is taken
_REFRESH = 10  # cases between updates of the shares
_OP = "op "  # the prefix that tells an op from a theme


class _HitRates:
    """The cost and the marks reached for each candidate of one choice, such as each theme or each option value."""

    def __init__(self) -> None:
        self.cost = defaultdict[str, float](float)  # in median cases
        self._hits = defaultdict[Mark, Counter[str]](Counter)

    def note(self, candidate: str, cost: float, marks: Iterable[Mark]) -> None:
        self.cost[candidate] += cost
        for mark in marks:
            self._hits[mark][candidate] += 1

    def best(self, wanted: Mapping[Mark, float]) -> dict[str, float]:
        """Divides each mark's weight between the candidates that reach it, by the square of their hit rates."""
        shares = defaultdict[str, float](float)
        for mark, weight in wanted.items():
            rates = {
                candidate: (hits / (self.cost[candidate] + _PRIOR)) ** 2 for candidate, hits in self._hits[mark].items()
            }
            for candidate, share in normalised(rates).items():
                shares[candidate] += weight * share
        return normalised(shares)


class TargetedSampler:
    def __init__(self, aim: Aim, menu: Menu, seed: int) -> None:
        self._goals, self._menu, self._random = set(aim.goals), menu, random.Random(f"homing {seed}")
        self._hits, self._cases, self._recent = Counter[Mark](), 0, deque[float](maxlen=_RECENT)
        self._themes_and_ops, self._options = _HitRates(), {key: _HitRates() for key in menu.options}
        self._promising, self._untried = list[str](), deque[str]()
        self._shares, self._option_shares = dict[str, float](), dict[str, dict[str, float]]()
        self._try(aim.ops)
        self._refresh()

    def choose(self) -> Choice:
        candidate = (
            self._untried.popleft() if self._untried and self._random.random() < 0.5 else self._pick(self._shares)
        )
        options = {key: value for key, shares in self._option_shares.items() if (value := self._pick(shares))}
        return (
            Choice("", candidate.removeprefix(_OP), options)
            if candidate.startswith(_OP)
            else Choice(candidate, "", options)
        )

    def note(self, choice: Choice, probed: Probed, marks: Collection[Mark]) -> None:
        """Learns from one case. `marks` is empty if the case was not checked."""
        self._cases += 1
        self._recent.append(probed.seconds)
        cost = min(probed.seconds / usual, _MAX_COST) if (usual := statistics.median(self._recent)) else 1
        self._themes_and_ops.note(_OP + choice.op if choice.op else choice.theme, cost, marks)
        for key, record in self._options.items():
            # Every case costs 1 here, since a slow option may be the one with the fault.
            record.note(probed.options.get(key, ""), 1, marks)
        self._hits.update(marks)
        if any(self._hits[mark] <= _LEADS < self._cases - self._hits[mark] for mark in marks):
            self._try(probed.ops)
        if self._cases % _REFRESH == 0:
            self._refresh()

    def _try(self, ops: Iterable[str]) -> None:
        new = [_OP + op for op in dict.fromkeys(ops) if op in self._menu.ops and _OP + op not in self._promising]
        self._promising += new
        self._untried += new * _TRIES

    def _refresh(self) -> None:
        """The marks that are seldom reached count most, and one that every case reaches says nothing."""
        wanted = {mark: (1 - hits / self._cases) / hits**0.5 for mark, hits in self._hits.items() if hits < self._cases}
        elsewhere = _EXPLORING if self._goals <= self._hits.keys() else _SEARCHING
        evenly = normalised(dict.fromkeys([*self._menu.themes, *self._promising], 1))
        # A rare idiom is found sooner if all are tried alike, and a rare op if chains keep their share.
        self._shares = _mixed(
            self._themes_and_ops.best(wanted), _mixed(normalised(self._menu.themes), evenly, 0.7), elsewhere
        )
        for key, record in self._options.items():
            needed = {mark: weight for mark, weight in wanted.items() if self._needs_one_value(record, mark, key)}
            share = sum(needed.values()) / (sum(wanted.values()) or 1) * (1 - elsewhere)
            self._option_shares[key] = _mixed({"": 1}, record.best(needed), share)

    def _needs_one_value(self, record: _HitRates, mark: Mark, key: str) -> bool:
        """Whether the option's usual value does far worse than another. Otherwise it keeps its usual variety."""
        weights, best = self._menu.options[key], record.best({mark: 1})
        usual = max(weights, key=weights.__getitem__)
        return self._hits[mark] >= _LEADS and best.get(usual, 0) * 50 < max(best.values())

    def _pick(self, shares: Mapping[str, float]) -> str:
        return self._random.choices(list(shares), list(shares.values()))[0] if shares else ""


def _mixed(first: Mapping[str, float], second: Mapping[str, float], share: float) -> dict[str, float]:
    """Mixes two distributions, with `share` for the second. If one is empty, the result is the other."""
    return normalised(
        {key: (1 - share) * first.get(key, 0) + share * second.get(key, 0) for key in {**first, **second}}
    )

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
_LEADS = 3  # cases that reach a mark and have their ops tried; later ones would mostly add bystanders
_DOUBT = 3  # imagined cases that missed, so that one hit in one try does not beat a long record
_LONGEST = 5  # times a usual case is the most that one counts for, since it may have waited for a worker to start
_RECENT = 25  # cases, whose median time is the usual one
_REFRESH = 10  # cases between two workings-out of the shares
_OP = "op "  # before an op's name, among the themes


class _Record:
    """For the ways of deciding one thing about a case: what each has cost, and what it has reached."""

    def __init__(self) -> None:
        self.cost = defaultdict[str, float](float)  # in usual cases
        self._hits = defaultdict[Mark, Counter[str]](Counter)

    def note(self, way: str, cost: float, marks: Iterable[Mark]) -> None:
        self.cost[way] += cost
        for mark in marks:
            self._hits[mark][way] += 1

    def best(self, wanted: Mapping[Mark, float]) -> dict[str, float]:
        """Each mark hands its weight to the ways that reach it, by the square of their rates."""
        shares = defaultdict[str, float](float)
        for mark, weight in wanted.items():
            rates = {way: (hits / (self.cost[way] + _DOUBT)) ** 2 for way, hits in self._hits[mark].items()}
            for way, share in normalised(rates).items():
                shares[way] += weight * share
        return normalised(shares)


class TargetedSampler:
    def __init__(self, aim: Aim, menu: Menu, seed: int) -> None:
        self._goals, self._menu, self._random = set(aim.goals), menu, random.Random(f"homing {seed}")
        self._hits, self._cases, self._recent = Counter[Mark](), 0, deque[float](maxlen=_RECENT)
        self._ways, self._options = _Record(), {key: _Record() for key in menu.options}
        self._promising, self._untried = list[str](), deque[str]()
        self._shares, self._option_shares = dict[str, float](), dict[str, dict[str, float]]()
        self._try(aim.ops)
        self._refresh()

    def choose(self) -> Choice:
        way = self._untried.popleft() if self._untried and self._random.random() < 0.5 else self._pick(self._shares)
        options = {key: value for key, shares in self._option_shares.items() if (value := self._pick(shares))}
        return Choice("", way.removeprefix(_OP), options) if way.startswith(_OP) else Choice(way, "", options)

    def note(self, choice: Choice, probed: Probed, marks: Collection[Mark]) -> None:
        """`marks` are those that the case reached to some purpose: it was checked."""
        self._cases += 1
        self._recent.append(probed.seconds)
        cost = min(probed.seconds / usual, _LONGEST) if (usual := statistics.median(self._recent)) else 1
        self._ways.note(_OP + choice.op if choice.op else choice.theme, cost, marks)
        for key, record in self._options.items():
            record.note(
                probed.options.get(key, ""), 1, marks
            )  # by the case: an option that is slow may be the one at fault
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
        wanted = {it: (1 - hits / self._cases) / hits**0.5 for it, hits in self._hits.items() if hits < self._cases}
        elsewhere = _EXPLORING if self._goals <= self._hits.keys() else _SEARCHING
        evenly = normalised(dict.fromkeys([*self._menu.themes, *self._promising], 1))
        # A rare idiom is found sooner if all are tried alike, and a rare op if chains keep their share.
        self._shares = _mixed(self._ways.best(wanted), _mixed(normalised(self._menu.themes), evenly, 0.7), elsewhere)
        for key, record in self._options.items():
            needed = {mark: weight for mark, weight in wanted.items() if self._needs_one_value(record, mark, key)}
            share = sum(needed.values()) / (sum(wanted.values()) or 1) * (1 - elsewhere)
            self._option_shares[key] = _mixed({"": 1}, record.best(needed), share)

    def _needs_one_value(self, record: _Record, mark: Mark, key: str) -> bool:
        """Whether the option's usual value does far worse than another. Otherwise it keeps its usual variety."""
        weights, best = self._menu.options[key], record.best({mark: 1})
        usual = max(weights, key=weights.__getitem__)
        return self._hits[mark] >= _LEADS and best.get(usual, 0) * 50 < max(best.values())

    def _pick(self, shares: Mapping[str, float]) -> str:
        return self._random.choices(list(shares), list(shares.values()))[0] if shares else ""


def _mixed(first: Mapping[str, float], second: Mapping[str, float], share: float) -> dict[str, float]:
    """With that share for the second, unless one is empty."""
    return normalised(
        {key: (1 - share) * first.get(key, 0) + share * second.get(key, 0) for key in {**first, **second}}
    )

"""Divides a campaign's time between its backends, by the new causes that each has lately found in an hour."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from fuzz.backends.protocol import Status
from fuzz.campaign.sharing import relative_rates, worth_of
from fuzz.campaign.target import Target
from fuzz.case.outcomes import Outcome
from fuzz.findings.record import FindingRecord
from fuzz.store.run_records import RunRecord, Share
from fuzz.store.tables import Row

_FLOOR = 0.25  # of an equal share. A backend that finds nothing today may break with its next release.
_HOUR = 3600
_MEMORY = _HOUR / math.log(2)  # a find counts half as much after each further hour that is spent on its backend

Mode = tuple[str, str]  # a backend's name and its evidence, since a mock and a simulator find different causes


@dataclass(frozen=True)
class Yield:
    """The time spent on a backend and the worth of its new causes. Both fade as more time is spent on it."""

    seconds: float = 0
    worth: float = 0

    def after(self, seconds: float, worth: float) -> "Yield":
        """With a further stretch of time, over which `worth` is taken to be spread evenly."""
        kept = math.exp(-seconds / _MEMORY)
        counted = _MEMORY * (1 - kept)
        return Yield(self.seconds * kept + counted, self.worth * kept + worth * (counted / seconds if seconds else 1))


def stored_yields(
    runs: Iterable[RunRecord], findings: Mapping[str, Row], records: Mapping[str, FindingRecord]
) -> dict[Mode, Yield]:
    """`runs` are oldest first. A cause, as `findings` groups them today, is credited to the first run that hit it."""
    yields, seen = defaultdict[Mode, Yield](Yield), set[tuple[str, bool]]()
    for run in runs:
        seconds, worth = defaultdict[Mode, float](float), defaultdict[Mode, float](float)
        for row in run.runs:
            seconds[row["backend"], row["evidence"]] += _seconds_in(row)
        for sighting in run.sightings:
            if record := records.get(sighting.signature):
                family = findings.get(sighting.signature, {}).get("family") or record.family or record.signature
                if (cause := (family, record.outcome == Outcome.UNSUPPORTED)) not in seen:
                    seen.add(cause)
                    worth[record.backend_name, sighting.evidence] += worth_of(record.outcome, record.cause)
        for mode, spent in seconds.items():
            if spent:
                yields[mode] = yields[mode].after(spent, worth[mode])
    return dict(yields)


def _seconds_in(row: Row) -> float:
    """0 if the cell is empty or damaged: such a run says nothing about a rate."""
    try:
        seconds = float(row["seconds"])
    except ValueError:
        return 0
    return seconds if 0 < seconds < math.inf else 0


class BackendShares:
    def __init__(self, stored: Mapping[Mode, Yield], by_yield: bool = True) -> None:
        """Unless it is `by_yield`, the floor is the whole of an equal share."""
        self._stored, self._floor = stored, _FLOOR if by_yield else 1.0
        self._earned = defaultdict[str, float](float)  # in this run, by spec as text

    def earned(self, target: Target, worth: float) -> None:
        self._earned[str(target.spec)] += worth

    def in_turn(self, targets: Iterable[Target], ready: Mapping[str, Status]) -> list[Target]:
        """The ready targets: first those that are below their floor, then those furthest behind their share."""
        targets = [target for target in targets if str(target.spec) in ready]
        shares = self.shares(targets, ready)
        total = sum(target.seconds for target in targets)

        def urgency(target: Target) -> tuple[bool, float]:
            share = shares[str(target.spec)]
            return target.seconds >= share.floor * total, target.seconds / share.wanted

        return sorted(targets, key=urgency)

    def shares(self, targets: Iterable[Target], statuses: Mapping[str, Status]) -> dict[str, Share]:
        """By spec as text, for the targets that have a status. Above the floor, a share grows with the yield."""
        ready = {str(target.spec): target for target in targets if str(target.spec) in statuses}
        yields = {
            key: self._stored.get((target.spec.name, statuses[key].evidence), Yield()).after(
                target.seconds, self._earned[key]
            )
            for key, target in ready.items()
        }
        rates = relative_rates({key: (found.worth, found.seconds) for key, found in yields.items()})
        return {
            key: Share(
                backend=target.spec.portable,
                version=statuses[key].version,
                seconds=round(target.seconds, 1),
                hourly_yield=round(_HOUR * yields[key].worth / (yields[key].seconds or _HOUR), 2),
                floor=self._floor / len(ready),
                wanted=self._floor / len(ready) + (1 - self._floor) * rates[key] / sum(rates.values()),
            )
            for key, target in ready.items()
        }

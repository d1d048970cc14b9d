"""The cases that runners have drawn and not yet run, because each waits for a pack to fill."""

from collections import defaultdict
from collections.abc import Iterator

from fuzz.campaign.lanes import Lane
from fuzz.campaign.target import Target
from fuzz.case.outcomes import Outcome
from fuzz.runner.aim import Choice
from fuzz.runner.replies import Probed


class HeldCases:
    """For one backend. Every case that is handed out is either reported once, or goes back to the stream."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._choices = defaultdict[Lane, dict[int, Choice]](dict)  # then by the index of the case
        self._given_back: set[int] = set()

    def has_any(self, lane: Lane) -> bool:
        return bool(self._choices.get(lane))

    def may_hold(self, index: int) -> bool:
        """A case that was given back runs alone, since it may be the one that ended its runner."""
        return index not in self._given_back

    def finished(
        self, lane: Lane, drawn: tuple[int, Choice] | None, reply: object
    ) -> Iterator[tuple[int, Probed, Choice]]:
        """The cases that a reply reports. `drawn` is the index and the choice that its task added, if it added one."""
        held = self._choices[lane]
        held.update([drawn] if drawn else [])
        if isinstance(reply, dict):
            yield from ((index, probed, held.pop(index)) for index, probed in reply.items())
            return
        if drawn and (len(held) == 1 or not self.may_hold(drawn[0])):  # no other case can have raised it
            yield drawn[0], Probed(Outcome.UNCHECKED, str(reply).strip().split("\n")[-1]), held.pop(drawn[0])
        self.give_back(lane)

    def give_back(self, lane: Lane) -> None:
        """Call this when a lane's runner has lost its cases. It loses them in any probe that raises."""
        indices = self._choices.pop(lane, {})
        self._given_back.update(indices)
        self._target.returned.extend(indices)

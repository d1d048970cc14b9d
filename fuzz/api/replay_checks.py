"""What each result of a replay counts as in its exit status."""

from collections.abc import Sequence

from fuzz.api.tracking import Standing
from fuzz.backends.messages import Shortfall
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import NOT_JUDGED, Outcome
from fuzz.findings.exit_status import Answer, Check


class ReplayChecks:
    """`check` and `same` are the flags of those names."""

    def __init__(self, named: Sequence[Spec], check: bool, same: bool) -> None:
        self._named, self._check, self._same = list(map(str, named)), check, same
        self.checks = [Check(Answer.EXCUSED, name) for name in self._named]  # each needs a case that passes
        self.failing: list[Standing] = []
        self._broken: dict[str, str] = {}

    def add(self, standings: Sequence[Standing]) -> None:
        """Takes one case's results. Those on the named backends come first, in their order."""
        for index, standing in enumerate(standings):
            subject = self._named[index] if index < len(self._named) else _unnamed_subject(standing)
            self.checks.append(Check(self._answer(standing), subject))

    def problems(self) -> list[str]:
        """A sentence for each backend that was broken, or that had to judge a case and judged none."""
        judging = {check.subject for check in self.checks if check.answer != Answer.EXCUSED}
        idle = dict.fromkeys(check.subject for check in self.checks if check.subject and check.subject not in judging)
        return [*self._broken.values(), *(f"{backend}: no case was judged" for backend in idle)]

    def _answer(self, standing: Standing) -> Answer:
        result = standing.result
        if standing.needs_someone if self._check else result.is_finding:
            self.failing.append(standing)
            return Answer.MISSED if self._same and result.recorded and not result.is_recorded else Answer.FAILED
        if result.outcome not in NOT_JUDGED:
            return Answer.PASSED
        if result.shortfall == Shortfall.WORKER:
            reason = result.detail.partition("\n")[0]
            self._broken.setdefault(result.name, f"{result.name}: the backend is broken: {reason}")
            return Answer.MISSED
        return Answer.EXCUSED


def _unnamed_subject(standing: Standing) -> str:
    """The backend that a case records must judge some case, unless its cases are beyond it here by design."""
    result = standing.result
    by_design = result.outcome == Outcome.SKIPPED or result.shortfall not in (None, Shortfall.WORKER)
    return result.name if result.recorded and not by_design else ""

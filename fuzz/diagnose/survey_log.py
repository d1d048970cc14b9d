"""What a survey has found so far, in a case or in a user's own conversion."""

from dataclasses import dataclass, field, replace

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.diagnose.identify import as_seen
from fuzz.diagnose.records import Attempt, Cause, Tell
from fuzz.eager.arrays import without_weights
from fuzz.findings.result import result_of
from fuzz.oracle.verdict import Verdict


@dataclass
class SurveyLog:
    tell: Tell
    causes: dict[str | None, Cause] = field(default_factory=dict)  # by signature
    unchecked: list[str] = field(default_factory=list)
    unexplained: str = ""

    def add_cause(self, cause: Cause) -> None:
        """Shows it to the user at once. A cause that is found again gains the new source lines and steps."""
        self.tell(cause)
        earlier = self.causes.get(cause.result.signature)
        if earlier is not None:
            places = list(dict.fromkeys(earlier.places + cause.places))
            cause = replace(earlier, places=places, steps=earlier.steps + cause.steps)
        self.causes[cause.result.signature] = cause

    def add_unchecked_rest(self, what: str) -> None:
        """For the reason why the survey ends here."""
        self.unchecked.append(f"past the causes above: {what}" if self.causes else what)

    def add_unconfirmed(self, verdict: Verdict) -> None:
        self.unchecked.append(f"a small difference that no smaller case confirms: {verdict.detail}")

    def attempt(self, case: Case, spec: Spec, verdict: Verdict) -> Attempt:
        """`verdict` is that of the whole program, before any cause was removed."""
        result = result_of(without_weights(case), None, as_seen(spec, verdict), resolve(spec).status().caveat)
        causes = list(self.causes.values())
        return Attempt(result, causes, list(self.unchecked), self.unexplained, accuracy=list(verdict.accuracy))

"""Turns parts of a model's recording into causes, and remembers the steps that those have taken out."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from fuzz.backends.registry import status_of
from fuzz.backends.spec import Spec
from fuzz.case.model import USER_MODEL, Case
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.identify import as_seen
from fuzz.diagnose.locate import blame, cause_of, first_that_fails, reduced
from fuzz.diagnose.model.subject import Subject
from fuzz.diagnose.records import Cause, Coincidence, Found
from fuzz.eager.run import run_case
from fuzz.findings.result import result_of
from fuzz.findings.signature import slug
from fuzz.oracle.verdict import Verdict


class Locator:
    def __init__(self, examiner: Examiner, subject: Subject, spec: Spec, strict: bool) -> None:
        self.examiner, self.subject, self.spec, self._strict = examiner, subject, spec, strict
        self.cut: set[str] = set()  # names of results
        self.doubted = False  # whether a difference was reproduced, but then proved to be no fault

    def call(self, place: int) -> Case:
        """The recording of one call."""
        return replace(self.subject.calls[place].recording.case, origin=USER_MODEL)

    def cause_in(
        self, parts: Iterable[Case | None], whole: Case, alike: Callable[[Verdict], bool], spec: Spec | None = None
    ) -> Cause | None:
        """From the first of these parts of `whole` that fails alike, and whose failure is confirmed."""
        parts, spec = iter(parts), spec or self.spec
        while failing := first_that_fails(self.examiner, parts, spec, alike):
            found = reduced(self.examiner, failing[0], spec, failing[1], self._strict, list(spec.options))
            self.doubted |= isinstance(found, Coincidence)
            if isinstance(found, Found):
                blamed = blame(found, whole, run_case(whole))
                self.leave_out(blamed.cut)
                return cause_of(found, blamed.shown, self.subject.recording.places)
        return None

    def without_a_case(self, verdict: Verdict, culprit: str, places: list[str]) -> Cause:
        """For what only the model itself shows."""
        name = slug(self.spec.name, verdict.outcome, culprit)
        finding = replace(as_seen(self.spec, verdict), signature=name, family=name, culprit=culprit)
        result = result_of(Case({}, [], []), None, finding, status_of(self.spec).caveat)
        return Cause(replace(result, seen=verdict.symptom, in_pass=bool(verdict.graph_pass)), places)

    def leave_out(self, names: list[str]) -> None:
        """With the steps that the same call makes in other layers."""
        every = self.subject.recording.sites
        sites = {every.get(name) for name in names}
        self.cut.update(names, (name for name, site in every.items() if site in sites))

    def places(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.subject.recording.places.get, names))))

"""Turns parts of a model's recording into causes, and remembers which steps those causes remove."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from fuzz.backends.spec import Spec
from fuzz.case.dtypes import kind
from fuzz.case.model import USER_MODEL, Case, CaseError
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.locate import blame, cause_of, cause_without_a_case, first_that_fails, reduced
from fuzz.diagnose.model.source import ModelSource
from fuzz.diagnose.parts import in_parts
from fuzz.diagnose.records import Cause, Coincidence, Investigation
from fuzz.eager.run import run_case
from fuzz.oracle.verdict import Verdict


class Locator:
    def __init__(self, examiner: Examiner, source: ModelSource, spec: Spec, strict: bool) -> None:
        self.examiner, self.source, self.spec, self._strict = examiner, source, spec, strict
        self.cut: set[str] = set()  # the results of the steps to get past
        self.saw_coincidence = False  # whether a difference was reproduced, but then proved to be no fault

    def for_source(self, source: ModelSource) -> "Locator":
        return Locator(self.examiner, source, self.spec, self._strict)

    def call(self, index: int) -> Case:
        """The recording of one call."""
        return replace(self.source.calls[index].recording.case, origin=USER_MODEL)

    def cause_in(
        self, parts: Iterable[Case | None], whole: Case, alike: Callable[[Verdict], bool], spec: Spec | None = None
    ) -> Cause | None:
        """The cause in the first of these parts of `whole` whose verdict satisfies `alike`, and is confirmed."""
        parts, spec = self._candidates(parts), spec or self.spec
        while failing := first_that_fails(self.examiner, parts, spec, alike):
            found = reduced(self.examiner, failing[0], spec, failing[1], self._strict, list(spec.options))
            self.saw_coincidence |= isinstance(found, Coincidence)
            if isinstance(found, Investigation):
                blamed = blame(found, whole, run_case(whole))
                self.leave_out(blamed.cut)
                return cause_of(found, blamed.shown, self.source.recording.places)
        return None

    def _candidates(self, parts: Iterable[Case | None]) -> Iterator[Case | None]:
        """Each part, then each with the module's names. Those are the user's own words, so they come last."""
        tried = []
        for part in filter(None, parts):
            tried.append(self._cut_at_real_values(part))
            yield tried[-1]
        for part in tried:
            if (named := self.source.recording.named(part)) is not part:
                yield named

    def _cut_at_real_values(self, part: Case) -> Case:
        """A backend may compute with complex values, yet refuse one as the input or the output of a part."""
        model = self.source.case
        if any(kind(array.dtype) == "complex" for array in self.source.calls[0].eager.types.values()):
            with contextlib.suppress(CaseError):
                return in_parts(part, run_case(part), self.spec, kept={*model.tensors, *model.outputs})
        return part

    def without_a_case(self, verdict: Verdict, culprit: str, places: list[str]) -> Cause:
        """A cause with no minimal case, for a failure that only the model itself shows."""
        return cause_without_a_case(self.spec, verdict, culprit, places)

    def leave_out(self, names: list[str]) -> None:
        """Adds these results to `cut`, and those that the same call in the module gives in other layers."""
        sites_by_result = self.source.recording.sites
        sites = {sites_by_result.get(name) for name in names}
        self.cut.update(names, (name for name, site in sites_by_result.items() if site in sites))

    def places(self, names: Iterable[str]) -> list[str]:
        """The user's source lines for these results."""
        return list(dict.fromkeys(filter(None, map(self.source.recording.places.get, names))))

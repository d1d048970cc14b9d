"""Runs one case on every release of a backend."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from fuzz.api.replaying import Replayer
from fuzz.api.selection import Backends, as_specs
from fuzz.backends.registry import prepare, resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import NUMERIC, PASSES
from fuzz.case.reading import read_case
from fuzz.environments.cache import InstallError
from fuzz.findings.exit_status import Answer, Check
from fuzz.findings.result import Result


class ReleaseVerdict(StrEnum):
    BAD = "bad"
    GOOD = "good"
    OTHER = "other"  # a different failure
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Release:
    version: str
    result: Result | None  # None if the release does not install, or fails its trivial case
    problem: str = ""
    subject: str = ""  # of a commit, whose short hash is then the `version`
    age: int = 0  # of a commit: how many later ones change the package


@dataclass(frozen=True)
class Bisection:
    releases: list[Release]

    @property
    def reference(self) -> Result | None:
        """The failure that is followed: the recorded one, on the recorded version if possible; else the newest."""
        found = [release.result for release in self.releases if release.result and release.result.is_finding]
        if any(result.recorded for result in found):
            found = [result for result in found if result.is_recorded]
        on_record = [result for result in found if result.recorded and result.recorded.version == result.version]
        return next(reversed(on_record or found), None)

    def verdict(self, release: Release) -> ReleaseVerdict:
        result, reference = release.result, self.reference
        if result is None or not result.is_finding:
            if result is None or result.outcome not in PASSES:
                return ReleaseVerdict.UNKNOWN
            found_on_values = reference is not None and reference.outcome in NUMERIC and reference.values_checked
            return ReleaseVerdict.UNKNOWN if found_on_values and not result.values_checked else ReleaseVerdict.GOOD
        return ReleaseVerdict.BAD if reference and _shows_again(result, reference) else ReleaseVerdict.OTHER

    def checks(self, named: str | None = None) -> list[Check]:
        """Older releases may not run on this machine. The last one, and one that the user `named`, must be judged."""
        answers = {ReleaseVerdict.BAD: Answer.FAILED, ReleaseVerdict.GOOD: Answer.PASSED}
        checks = []
        for release in self.releases:
            is_needed = release is self.releases[-1] or release.version == named
            checks.append(Check(answers.get(self.verdict(release), Answer.MISSED if is_needed else Answer.EXCUSED)))
        return checks

    @property
    def first_bad(self) -> str | None:
        return next((release.version for release in self.releases if self.verdict(release) == ReleaseVerdict.BAD), None)

    @property
    def first_fixed(self) -> str | None:
        """The first good release after the last bad one."""
        verdicts = list(map(self.verdict, self.releases))
        last_bad = max(
            (index for index, verdict in enumerate(verdicts) if verdict == ReleaseVerdict.BAD), default=len(verdicts)
        )
        later = self.releases[last_bad:]
        return next((release.version for release in later if self.verdict(release) == ReleaseVerdict.GOOD), None)


def _shows_again(result: Result, reference: Result) -> bool:
    alike = reference.seen is not None and result.seen is not None and reference.seen.survives_in(result.seen)
    return result.signature == reference.signature or (alike and result.culprit == reference.culprit)


def bisect(case: str | os.PathLike[str] | Case, backend: Backends = None) -> Bisection:
    """Installs each release into the cache as it goes."""
    specs = as_specs(backend)
    return Bisection(list(each_release(case, specs[0] if specs else None, lambda line: None)))


def each_release(
    target: str | os.PathLike[str] | Case, given: Spec | None, say: Callable[[str], None]
) -> Iterator[Release]:
    case, path = (target, None) if isinstance(target, Case) else (read_case(Path(target)), Path(target))
    if given is None and not (case.finding and case.finding.backend):
        raise CaseError(f"{path or 'the case'} records no backend; name one with --backend")
    spec = given or Spec(Spec.parse((case.finding and case.finding.backend) or "").name)
    try:
        versions = resolve(spec).declared.releases()
    except InstallError as error:
        raise BackendError(str(error)) from None
    if not versions:
        raise BackendError(f"{spec.name} has no other releases to try")
    if spec.release is not None and spec.release not in versions:
        versions = [*versions, spec.release]
    for version in versions:
        yield on_release(case, path, replace(spec, release=version), say)


def on_release(case: Case, path: Path | None, spec: Spec, say: Callable[[str], None]) -> Release:
    try:
        with Replayer([prepare(str(spec), say)]) as replayer:
            result = replayer.run(case, path)[0]
    except BackendError as error:
        return Release(spec.release or "", None, str(error))
    broken = replayer.broken.get(spec.name, "")
    return Release(result.version, None if broken else result, broken)

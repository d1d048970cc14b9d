"""What `reduce` and `check` give back: whether to ship, the causes, and what was not checked."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fuzz.backends.registry import find_backend
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.records import Attempt, Cause
from fuzz.findings.exit_status import Answer, Check, ExitStatus, exit_status
from fuzz.findings.result import Result
from fuzz.reports.wording import listed


@dataclass(frozen=True)
class Reduction:
    """True when all is well, so that `assert fuzz.reduce(...)` is a test, and its failure shows every cause."""

    attempts: list[Attempt]
    stopped: str = field(default="", kw_only=True)  # why it ended before all was tried
    no_script: str = field(default="", kw_only=True)  # why the fix that was asked for was not written
    left_out: Sequence[str] = field(default=(), kw_only=True)  # named backends that cannot read the given package
    is_model: bool = field(default=True, kw_only=True)  # otherwise it is a case

    @property
    def script(self) -> Path | None:
        """The fix, if one was written."""
        return next((attempt.fix.script for attempt in self.attempts if attempt.fix and attempt.fix.script), None)

    @property
    def causes(self) -> list[Cause]:
        """One for each signature, from the first attempt that found it."""
        found = (cause for attempt in self.attempts for cause in attempt.causes)
        return list({cause.result.signature: cause for cause in reversed(list(found))}.values())[::-1]

    @property
    def fails(self) -> bool:
        return any(attempt.causes or attempt.unexplained for attempt in self.attempts)

    @property
    def ok(self) -> bool:
        return not self.fails and self.status == ExitStatus.OK

    @property
    def status(self) -> ExitStatus:
        """The command's exit status. It is also 0 for a model with faults, once its fix is checked and written."""
        checks = [Check(self._answer(attempt)) for attempt in self.attempts]
        if self.stopped or self.no_script or self.left_out:
            checks.append(Check(Answer.MISSED))
        return exit_status(checks)

    def _answer(self, attempt: Attempt) -> Answer:
        """The user may ship any of their own conversions, so each must be judged, as must each backend they named."""
        fails = bool(attempt.causes or attempt.unexplained)
        if fixed := next((other for other in self.attempts if other.fix and other.fix.script), None):
            if attempt is fixed:
                return Answer.PASSED
            needed = attempt.named and attempt.result.name != fixed.result.name  # the script picks the capture method
        elif fails:
            return Answer.FAILED
        else:
            needed = attempt.named or attempt.own
        if attempt.passes:
            return Answer.PASSED
        return Answer.MISSED if needed and not fails else Answer.EXCUSED

    @property
    def headline(self) -> str:
        """One line that says whether to ship the model, or whether the case passes."""
        if self.causes:
            return failure_headline(self.causes[0].result, self.is_model)
        if failed := next((attempt for attempt in self.attempts if attempt.unexplained), None):
            return failure_headline(failed.result, self.is_model)
        if not replace(self, no_script="").ok:
            opening = "Do not ship yet" if self.is_model else "No verdict"
            where = f" on {' or '.join(self._missed)}" if self._missed else ""
            return f"{opening}: no fault was found, but not everything was checked{where}."
        passed = [attempt for attempt in self.attempts if attempt.passes]
        where = listed([f"{_with_capture_method(done.result)} ({done.result.evidence})" for done in passed])
        others = [_with_capture_method(attempt.result) for attempt in self.attempts if not attempt.passes]
        opening = "OK to ship" if self.is_model else "It passes"
        return f"{opening} on {where}: {_how_close(passed)}." + (f" Not checked: {listed(others)}." if others else "")

    @property
    def not_checked(self) -> list[str]:
        """A line for each thing, with its backend if there are several."""
        lines = []
        for attempt in self.attempts:
            where = f"{_with_capture_method(attempt.result)}: " if len(self.attempts) > 1 else ""
            lines += [where + reason for reason in attempt.unchecked]
        lines += [f"{name}: it cannot read the given package" for name in self.left_out]
        if self.stopped:
            lines.append(f"the rest, since it {self.stopped}")
        return list(dict.fromkeys(lines))

    @property
    def _missed(self) -> list[str]:
        missed = [attempt.result for attempt in self.attempts if self._answer(attempt) == Answer.MISSED]
        return [*map(_with_capture_method, missed), *self.left_out]

    @property
    def advice(self) -> str:
        """What to do when one backend or capture method passed, and another could not be checked. Otherwise empty."""
        answers = [(self._answer(attempt), attempt.result) for attempt in self.attempts]
        passed = [result for answer, result in answers if answer == Answer.PASSED]
        missed = [result for answer, result in answers if answer == Answer.MISSED]
        if self.stopped or not passed or not (missed or self.left_out):
            return ""
        unchecked = " and ".join(self._missed)
        missed_names = {result.name for result in missed}
        same_backend = next((result.name for result in passed if result.name in missed_names), "")
        choice = find_backend(same_backend).capture_option if same_backend else ""
        return (
            f"{_with_capture_method(passed[0])} passes, but {unchecked} could not be checked. Name the "
            f"{choice or 'backend'} that you ship with, as in "
            f"`--backend {_with_capture_method(passed[0])}`."
        )

    def __bool__(self) -> bool:
        """Pytest cuts a long repr short, but shows all that a failing test printed."""
        if not self.ok and "PYTEST_CURRENT_TEST" in os.environ:
            print(self)
        return self.ok

    def __repr__(self) -> str:
        unexplained = [attempt.unexplained for attempt in self.attempts if attempt.unexplained]
        headroom = dict.fromkeys(f"headroom: {line}" for attempt in self.attempts for line in attempt.headroom)
        not_checked = (f"not checked: {line}" for line in self.not_checked)
        parts = [self.headline, *map(str, self.causes), *unexplained]
        parts += filter(None, ["\n".join(headroom), "\n".join(not_checked), self.advice])
        if self.script:
            parts.append(f"{self.script} converts it")
        if self.no_script:
            parts.append(f"no fix: {self.no_script}")
        return "\n\n".join(parts)


def failure_headline(first: Result, is_model: bool) -> str:
    """It needs only the first failure, so it can be shown while the search for the others goes on."""
    opening = "Do not ship" if is_model else "It fails"
    what = f"{first.outcome} in {first.culprit}" if first.culprit else first.outcome
    return f"{opening}: {what}, on {_with_capture_method(first)}."


def _how_close(passed: Sequence[Attempt]) -> str:
    rounded = [attempt for attempt in passed if attempt.lossy or attempt.result.outcome == Outcome.PRECISION]
    if not (ratios := [output.snr for attempt in rounded for output in attempt.accuracy]):
        return "the results agree with eager PyTorch"
    source = "compression" if any(attempt.lossy for attempt in rounded) else "rounding"
    return f"the conversion is right, and {source} leaves a signal to noise of {min(ratios):.1f} dB at worst"


def _with_capture_method(result: Result) -> str:
    option = find_backend(result.name).capture_option
    method = Spec.parse(result.backend).options.get(option)
    return f"{result.name}:{option}={method}" if method else result.name

"""Shows a reduction as it goes."""

import contextlib
import math
import textwrap
import time
from collections.abc import Iterator
from dataclasses import replace

from rich.status import Status
from rich.text import Text

from fuzz.api.reducing import Event, Reduction
from fuzz.case.outcomes import Outcome
from fuzz.cli.common import counted, err, out, print_json, printable, style_of
from fuzz.cli.remedy_view import fix_json, remedy_lines, script_line
from fuzz.diagnose.records import Attempt, Cause, StatusLine
from fuzz.findings.result import Result
from fuzz.oracle.verdict import Accuracy

_QUIET_SECONDS = 10  # a log gets no progress lines from a reduction that is over by then


class _View:
    def __init__(self) -> None:
        self._shown: set[str | None] = set()  # signatures
        self._remedies: set[str] = set()
        self._status: Status | None = None
        self._started = time.monotonic()

    @contextlib.contextmanager
    def progress(self) -> Iterator[None]:
        with (
            Status("", console=out)
            if out.is_terminal and isinstance(self, TextView)
            else contextlib.nullcontext() as self._status
        ):
            yield

    def _show_progress(self, progress: StatusLine) -> None:
        seconds = time.monotonic() - self._started
        if self._status:
            self._status.update(Text(printable(progress.text), style="dim"))
        elif seconds > _QUIET_SECONDS or progress.lasting:
            err.print(printable(f"{seconds:.0f} s: {progress.text}"), style="dim")


class JsonView(_View):
    def show(self, event: Event) -> None:
        if isinstance(event, StatusLine):
            self._show_progress(event)
        if not isinstance(event, Attempt):
            return
        figures = [{key: _number(value) for key, value in vars(output).items()} for output in event.accuracy]
        whole = {"unchecked": event.unchecked, "outputs": figures, "notes": event.notes}
        for cause in event.causes:
            if cause.result.signature not in self._shown:
                self._shown.add(cause.result.signature)
                own = {key: getattr(cause, key) for key in ("places", "workaround", "effect", "note")}
                own["user_data"] = cause.result.program.may_hold_user_data
                print_json(cause.result.to_json() | own | whole | fix_json(cause, event.fix))
        if event.unexplained or not event.causes:
            detail = {"detail": event.unexplained or event.result.detail}
            print_json(event.result.to_json() | detail | whole | fix_json(None, event.fix))

    def close(self, reduction: Reduction) -> None:
        if reduction.stopped:
            err.print(printable(reduction.stopped))
        if reduction.advice:
            err.print(printable(reduction.advice))
        if line := script_line(reduction):
            err.print(printable(line))


class TextView(_View):
    def show(self, event: Event) -> None:
        if isinstance(event, Result):
            out.print(Text.assemble((event.backend, "bold"), f" ({event.version}, {event.evidence})"))
        elif isinstance(event, StatusLine) and event.lasting:
            out.print(printable(f"  {event.text}"))
        elif isinstance(event, StatusLine):
            self._show_progress(event)
        elif isinstance(event, Cause):
            self._show_cause(event)
        else:
            self._show_attempt(event)

    def close(self, reduction: Reduction) -> None:
        if reduction.stopped:
            out.print(printable(f"It {reduction.stopped}, so there may be more."), style="yellow")
        out.print(printable(_summary(reduction)))
        if reduction.advice:
            out.print(printable(reduction.advice), style="yellow")
        if line := script_line(reduction):
            out.print(printable(line))

    def _show_cause(self, cause: Cause) -> None:
        result, again = cause.result, cause.result.signature in self._shown
        self._shown.add(result.signature)
        title = f"in {result.culprit}, as above" if again else cause.title
        out.print(Text.assemble("\n  ", (result.outcome.upper(), style_of(result.outcome)), printable(f" {title}")))
        if not again:
            _indented([*cause.lines, f"written to {result.case}"] if result.case else cause.lines, 4)

    def _show_attempt(self, attempt: Attempt) -> None:
        result = attempt.result
        verdict = counted(len(attempt.causes), "cause") if attempt.causes else result.outcome
        size = f"{counted(len(result.program.steps), 'step')}: " if result.program.outputs else ""
        if attempt.causes:
            out.print()
        out.print(Text.assemble(f"  {size}", (verdict, style_of(result.outcome))))
        _indented([*map(_figures, attempt.accuracy), *attempt.notes], 2)
        unchecked = (f"not checked: {reason}" for reason in attempt.unchecked)
        for note in filter(None, [attempt.unexplained, *unchecked, result.caveat]):
            out.print(printable(f"  {note}"), style="yellow")
        _indented(list(remedy_lines(attempt, self._remedies)), 2)
        out.print()


def _indented(lines: list[str], spaces: int) -> None:
    if lines:
        out.print(printable(textwrap.indent("\n".join(lines), " " * spaces)))


def _figures(accuracy: Accuracy) -> str:
    error = (
        f"largest error {accuracy.largest:.3g}, signal to noise {accuracy.snr:.1f} dB" if accuracy.largest else "exact"
    )
    return f"{accuracy.name}: {error}, {math.floor(accuracy.judged * 100)}% of elements judged"


def _number(value: object) -> object:
    """An infinity or NaN becomes a string, as in a case."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _failure_summary(reduction: Reduction) -> str:
    if reduction.causes:
        sentences = [f"{counted(len(reduction.causes), 'cause')}."]
    else:
        sentences = ["It fails, but no cause could be isolated."]
    passing = [
        attempt.result.backend
        for attempt in reduction.attempts
        if attempt.own and attempt.result.ok and Reduction([attempt]).ok
    ]
    if passing:
        sentences.append(f"No fault was found with {' or '.join(passing)}.")
    if any(cause.result.case for cause in reduction.causes):
        sentences.append("`fuzz repro CASE --issue` writes a bug report for one.")
    return " ".join(sentences)


def _summary(reduction: Reduction) -> str:
    attempts = reduction.attempts
    if reduction.fails:
        return _failure_summary(reduction)
    if reduction.advice:
        return "Not everything was checked."
    if not replace(reduction, no_script="").ok:
        return "The results were not judged: see what was not checked."
    rounded = [attempt for attempt in attempts if attempt.result.outcome == Outcome.PRECISION]
    if ratios := [output.snr for attempt in rounded for output in attempt.accuracy]:
        worst = f"the signal to noise is {min(ratios):.1f} dB at worst"
        return f"Rounding moves the results: {worst}. `--strict` names the step."
    if any(attempt.unchecked or attempt.result.caveat or not attempt.result.ok for attempt in attempts):
        return "No fault found, apart from what was not checked."
    if any(attempt.lossy for attempt in attempts):
        return "All is well: the conversion is right, and compression loses what the figures show."
    return "All is well: the results agree with eager PyTorch."

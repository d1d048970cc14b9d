"""Shows a reduction as it goes."""

import contextlib
import math
import textwrap
import time
from collections.abc import Iterator

from rich.status import Status
from rich.text import Text

from fuzz.api.reducing import Event
from fuzz.api.reduction import Reduction, failure_headline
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
        whole["headroom"] = event.headroom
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
        err.print(printable(reduction.headline))
        if reduction.stopped:
            err.print(printable(reduction.stopped))
        if reduction.advice:
            err.print(printable(reduction.advice))
        if line := script_line(reduction):
            err.print(printable(line))


class TextView(_View):
    """The verdict comes first. The first cause settles it, so causes are shown at once, and passes wait for the end."""

    def __init__(self, is_model: bool) -> None:
        super().__init__()
        self._is_model, self._has_headline = is_model, False
        self._unopened: Result | None = None  # the attempt under way, until its heading is shown
        self._waiting: list[Attempt] = []  # those without a failure
        self._remarks: list[str] = []  # lasting status lines, until what they are about is shown

    def show(self, event: Event) -> None:
        if isinstance(event, Result):
            self._unopened = event
        elif isinstance(event, StatusLine) and event.lasting:
            self._remarks.append(event.text)
        elif isinstance(event, StatusLine):
            self._show_progress(event)
        elif isinstance(event, Cause):
            self._open(event.result)
            self._show_cause(event)
        elif event.causes or event.unexplained:
            self._open(event.result)
            self._show_attempt(event)
        else:
            self._waiting.append(event)

    def close(self, reduction: Reduction) -> None:
        self._show_headline(reduction.headline, "green" if reduction.ok else "yellow")
        for attempt in self._waiting:
            _show_heading(attempt.result)
            self._show_attempt(attempt)
        _indented(self._remarks, 2)
        if reduction.not_checked:
            out.print("\nNot checked:", style="yellow")
            _indented([f"- {line}" for line in reduction.not_checked], 2)
        if lines := list(filter(None, [_next_step(reduction), reduction.advice, script_line(reduction)])):
            out.print(printable("\n".join(["", *lines])))

    def _open(self, failure: Result) -> None:
        self._show_headline(failure_headline(failure, self._is_model), "red")
        if self._unopened:
            _show_heading(self._unopened)
        _indented(self._remarks, 2)
        self._unopened, self._remarks = None, []

    def _show_headline(self, line: str, colour: str) -> None:
        if not self._has_headline:
            out.print(printable(line), style=f"bold {colour}")
        self._has_headline = True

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
        _indented([f"headroom: {line}" for line in attempt.headroom], 2)
        for note in filter(None, [attempt.unexplained, result.caveat]):
            out.print(printable(f"  {note}"), style="yellow")
        _indented(list(remedy_lines(attempt, self._remedies)), 2)


def _show_heading(result: Result) -> None:
    out.print(Text.assemble("\n", (result.backend, "bold"), f" ({result.version}, {result.evidence})"))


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


def _next_step(reduction: Reduction) -> str:
    if not reduction.fails:
        is_rounded = any(attempt.result.outcome == Outcome.PRECISION for attempt in reduction.attempts)
        return "`--strict` names the step where rounding starts to move the results." if is_rounded else ""
    count = f"{counted(len(reduction.causes), 'cause')}." if reduction.causes else "No cause could be isolated."
    sentences = [count]
    if passing := [attempt.result.backend for attempt in reduction.attempts if attempt.own and attempt.passes]:
        sentences.append(f"No fault was found with {' or '.join(passing)}.")
    if any(cause.result.case for cause in reduction.causes):
        sentences.append("`fuzz repro CASE --issue` writes a bug report for one.")
    return " ".join(sentences)

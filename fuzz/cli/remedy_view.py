"""An attempt's remedies, as text and as JSON."""

import textwrap
from collections.abc import Iterator
from typing import Any

from fuzz.api.reduction import Reduction
from fuzz.case.remedy import SETTINGS, RemedyKind
from fuzz.cli.common import counted
from fuzz.diagnose.fixes import Fix, FixOutcome, is_short
from fuzz.diagnose.records import Attempt, Cause

_MOST_TRIALS = 8
_EDIT = (
    "You can make this edit in your own code instead. An edited copy was converted and checked; your file is unchanged."
)


def remedy_lines(attempt: Attempt, shown: set[str]) -> Iterator[str]:
    """`shown` holds the workarounds that earlier attempts printed. This attempt's are added to it."""
    for cause in attempt.causes:
        if cause.workaround and cause.workaround in shown:
            yield from ["", f"Remedy for {cause.result.culprit}: as above."]
        elif cause.remedy is not None:
            yield from ["", *_lines_for(cause)]
    shown.update(cause.workaround for cause in attempt.causes)
    if attempt.fix and any(cause.remedy and cause.remedy.lines_checked for cause in attempt.causes):
        yield from ["", _whole_program_line(attempt.fix, len(attempt.causes))]
        yield from [f"In it, {attempt.fix.cost}."] if attempt.fix.cost else []
    if attempt.fix and attempt.fix.edit and attempt.fix.edit not in shown:
        shown.add(attempt.fix.edit)
        yield from ["", _EDIT, textwrap.indent(attempt.fix.edit, "  ", lambda _: True)]


def fix_json(cause: Cause | None, fix: Fix | None) -> dict[str, Any]:
    remedy = cause.remedy.to_json() if cause and cause.remedy is not None else None
    return {
        "remedy": remedy,
        "last_resort": bool(cause and cause.remedy and cause.remedy.is_last_resort),
        "cost": cause.cost if cause else "",
        "edit": fix.edit if fix else "",
        "mended": fix and fix.whole,
        "script": fix and fix.script and str(fix.script),
    }


def script_line(reduction: Reduction) -> str:
    for attempt in reduction.attempts:
        if (fix := attempt.fix) and fix.script:
            return (
                f"Wrote {fix.script}. Its convert() was run in a clean process, and the result "
                f"agrees with your module in {counted(fix.calls, 'call')}{_worst_snr(fix)}. {fix.caveat}"
            ).strip()
    if reduction.no_script:
        return f"No script was written: {reduction.no_script}."
    fixes = (attempt.fix for attempt in reduction.attempts if attempt.own and attempt.causes)
    can_be_fixed = any(fix and fix.whole == FixOutcome.RIGHT for fix in fixes)
    return "`--fix FILE.py` writes a script that converts the model with its remedies." if can_be_fixed else ""


def _lines_for(cause: Cause) -> Iterator[str]:
    remedy, culprit = cause.remedy, cause.result.culprit
    assert remedy is not None
    if not remedy:
        yield f"No remedy for {culprit}" + (" works. Tried:" if remedy.tried else " applies.")
        yield from (f"  {trial}" for trial in remedy.tried[:_MOST_TRIALS])
        if len(remedy.tried) > _MOST_TRIALS:
            yield f"  and {len(remedy.tried) - _MOST_TRIALS} more"
        return
    changes = ", then ".join(map(str, remedy.changes))
    if not remedy.lines_checked:
        yield f"Possible remedy for {culprit}, not checked, since only the whole program can show it: {changes}."
        return
    yield f"{'Last resort' if remedy.is_last_resort else 'Remedy'} for {culprit}: {changes}."
    yield from (f"  Then {change.gives_up}." for change in remedy.changes if change.gives_up)
    yield from [f"  Then {cause.cost}."] if cause.cost and not remedy.is_last_resort else []
    is_rewrite = remedy.lines and remedy.changes[0].kind not in (*SETTINGS, RemedyKind.CLAMP_CONSTANT)
    if is_rewrite and (is_short(remedy.lines) or cause.workaround == remedy.lines) and cause.result.program.outputs:
        yield "  # on the minimal case:"
    if remedy.lines and is_short(remedy.lines):
        yield textwrap.indent(remedy.lines, "  ")
    if cause.workaround_file:
        purpose = "" if cause.workaround == remedy.lines else " for your module"
        yield f"  # the lines to paste{purpose} are in {cause.workaround_file}"
    elif cause.workaround and not (remedy.lines and is_short(remedy.lines)):
        yield textwrap.indent(cause.workaround, "  ")


def _whole_program_line(fix: Fix, causes: int) -> str:
    with_them = "With these remedies" if causes > 1 else "With this remedy"
    if fix.whole == FixOutcome.RIGHT:
        return f"{with_them}, the whole program agrees with eager PyTorch{_worst_snr(fix)}."
    if fix.whole == FixOutcome.RUNS:
        return f"{with_them}, the whole program runs. Not checked: {fix.detail}."
    return f"These hold for the minimal cases only. The whole program is not right: {fix.detail}."


def _worst_snr(fix: Fix) -> str:
    worst = min(fix.accuracy, key=lambda output: output.snr, default=None)
    return f" (signal to noise {worst.snr:.1f} dB at worst)" if worst and worst.largest else ""

"""Ten real models under the converter's defaults: no finding when healthy, and a planted 5% fault located."""

from pathlib import Path

import typer

import fuzz
from benchmarks import planted, zoo
from benchmarks.common import cpu_seconds

_MUST_LOCATE = 0.9


def main(backend: str = "coreml:frontend=trace", only: str = "", plant: bool = True) -> None:
    """`only` is a comma-separated list of the models to run."""
    names = only.split(",") if only else [build.__name__ for build in zoo.CONVERTING]
    alarms = located = 0
    for name in names:
        start = cpu_seconds()
        healthy = fuzz.reduce(f"{zoo.__file__}:{name}", backend)
        figures = [output for attempt in healthy.attempts for output in attempt.accuracy]
        worst = (
            f"{min(output.snr for output in figures):.0f} dB, {min(output.judged for output in figures):.0%} judged"
            if figures
            else ""
        )
        print(
            f"{name:28}{'passes' if healthy else repr(healthy)}, {worst}, {cpu_seconds() - start:.0f} CPU s", flush=True
        )
        alarms += not healthy
        if not plant:
            continue
        start = cpu_seconds()
        faulty = fuzz.reduce(f"{planted.__file__}:{name}", backend)
        here = Path(planted.__file__).name
        found = any(
            cause.result.culprit == planted.OP and any(here in at for at in cause.places) for cause in faulty.causes
        )
        print(
            f"{'  with the fault':28}{'located' if found else repr(faulty)}, {cpu_seconds() - start:.0f} CPU s",
            flush=True,
        )
        located += found
    summary = f"{alarms} of {len(names)} healthy models do not pass"
    print(f"{summary}; the fault is located in {located}" if plant else summary)
    raise typer.Exit(bool(alarms) or (plant and located < _MUST_LOCATE * len(names)))

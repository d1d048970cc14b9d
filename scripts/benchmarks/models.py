"""Ten real models under the converter's defaults: no finding when healthy, and a planted 5% fault located."""

from pathlib import Path

import typer

import fuzz
from benchmarks import planted, zoo
from benchmarks.common import cpu_seconds

_MUST_LOCATE = 0.9


def main(backend: str = "coreml:frontend=trace", only: str = "", plant: bool = True) -> None:
    """`only` has names of models, joined by commas."""
    names = only.split(",") if only else [each.__name__ for each in zoo.CONVERTING]
    alarms = located = 0
    for name in names:
        start = cpu_seconds()
        healthy = fuzz.reduce(f"{zoo.__file__}:{name}", backend)
        figures = [each for attempt in healthy.attempts for each in attempt.accuracy]
        worst = (
            f"{min(it.snr for it in figures):.0f} dB, {min(it.judged for it in figures):.0%} judged" if figures else ""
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
        found = any(it.result.culprit == planted.OP and any(here in at for at in it.places) for it in faulty.causes)
        print(
            f"{'  with the fault':28}{'located' if found else repr(faulty)}, {cpu_seconds() - start:.0f} CPU s",
            flush=True,
        )
        located += found
    print(f"{alarms} of {len(names)} healthy models do not pass" + f"; the fault is located in {located}" * plant)
    raise typer.Exit(bool(alarms) or (plant and located < _MUST_LOCATE * len(names)))

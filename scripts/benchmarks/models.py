"""Real models on Core ML and on ExecuTorch with XNNPACK: no finding when healthy, and a planted 5% fault located."""

from pathlib import Path

import typer

import fuzz
from benchmarks import planted, zoo
from benchmarks.common import cpu_seconds
from fuzz.backends.spec import Spec

_MUST_LOCATE = 0.9
_HERE = Path(__file__).parent
#: By backend: what comes before a model's name, when it is healthy and when it has the fault.
_TARGETS = {
    "coreml": (f"{zoo.__file__}:", f"{planted.__file__}:"),
    "executorch": (f"{_HERE}/on_xnnpack.py:", f"{_HERE}/on_xnnpack.py:planted_"),
}


def _passes(target: str, backend: str, name: str) -> bool:
    start, healthy = cpu_seconds(), fuzz.reduce(target, backend)
    words = ["passes" if healthy else repr(healthy)]
    if figures := [output for attempt in healthy.attempts for output in attempt.accuracy]:
        words.append(f"{min(output.snr for output in figures):.0f} dB")
        words.append(f"{min(output.judged for output in figures):.0%} judged")
    print(f"{name:28}{', '.join(words)}, {cpu_seconds() - start:.0f} CPU s", flush=True)
    return healthy.ok


def _locates(target: str, backend: str) -> bool:
    start, faulty, file = cpu_seconds(), fuzz.reduce(target, backend), Path(planted.__file__).name
    causes = (cause for cause in faulty.causes if cause.result.culprit == planted.OP)
    found = any(file in place for cause in causes for place in cause.places)
    print(
        f"{'  with the fault':28}{'located' if found else repr(faulty)}, {cpu_seconds() - start:.0f} CPU s", flush=True
    )
    return found


def _meets_targets(backend: str, names: list[str], plant: bool) -> bool:
    healthy, faulty = _TARGETS[Spec.parse(backend).name]
    alarms = located = 0
    print(backend, flush=True)
    for name in names:
        alarms += not _passes(healthy + name, backend, name)
        located += plant and _locates(faulty + name, backend)
    summary = f"{alarms} of {len(names)} healthy models do not pass"
    print(f"{summary}; the fault is located in {located}" if plant else summary)
    return not alarms and (not plant or located >= _MUST_LOCATE * len(names))


def main(backend: str = "", only: str = "", plant: bool = True) -> None:
    """`only` is a comma-separated list of the models to run."""
    names = only.split(",") if only else [build.__name__ for build in zoo.CONVERTING]
    backends = [backend] if backend else ["coreml:frontend=trace", "executorch"]
    met = [_meets_targets(spec, names, plant) for spec in backends]
    raise typer.Exit(not all(met))

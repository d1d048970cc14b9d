"""Fuzzes Core ML from an empty corpus, and says when each known fault is found again."""

import statistics
from collections import Counter, defaultdict
from pathlib import Path

import fuzz
from benchmarks.common import CORES, KNOWN, ROOT, campaign, resident_megabytes
from fuzz.api.selection import specs_for
from fuzz.backends.spec import Spec
from fuzz.campaign.events import NewFinding, Progress
from fuzz.case.dtypes import kind
from fuzz.case.model import Case
from fuzz.eager.run import run_case
from fuzz.findings.result import Result
from fuzz.findings.stored import identity_of
from fuzz.runner.client import Runner
from fuzz.runner.replies import Filed

_WINDOWS, _REASONS = 6, 15
_EARLY = 600  # seconds
_SAMPLES = ("flexible_resize", "palettised_with_scale")  # models from public reports


def known_findings(folder: Path, only: str) -> dict[str, Case]:
    """Reduces the known cases. They share one runner, since starting one takes longer than a reduction."""
    with Runner() as runner:
        cases = {path.stem: fuzz.read_case(path) for path in sorted(folder.glob(f"{only or '*'}.json"))}
        found = {name: runner.session().investigate(case, specs_for(case, [])[0]) for name, case in cases.items()}
    filed = {name: reply.case for name, reply in found.items() if isinstance(reply, Filed)}
    assert filed.keys() == cases.keys(), "a known case does not fail"
    return filed


def is_known_fault(known: Case, stored: Case) -> bool:
    """Whether a stored finding is the known fault, by the rule with which a campaign recognises known failures."""
    ours, theirs = identity_of(known), identity_of(stored)
    return bool(ours and theirs and theirs.find_in(ours) is not None)


def _features(new: NewFinding) -> set[str]:
    """The features that the fault needs. The reducer has already removed the others from its case."""
    case, options = new.case, Spec.parse(new.finding.backend or "").options
    dtypes = {array.dtype for array in run_case(case).types.values()}
    found = {
        "dynamic shapes": any(tensor.varies() for tensor in case.tensors.values()),
        "state": bool(case.states),
        "compression": "compress" in options,
        "half precision": "float16" in dtypes or options["precision"] == "fp16",
        "complex numbers": any(kind(dtype) == "complex" for dtype in dtypes),
    }
    return {name for name, present in found.items() if present}


def _print_features(bugs: list[NewFinding]) -> None:
    """A cause is counted only if every one of its findings needs some feature."""
    causes = defaultdict[str | None, list[set[str]]](list)
    for new in bugs:
        causes[new.finding.family].append(_features(new))
    needing = [set[str]().union(*found) for found in causes.values() if all(found)]
    counts = Counter(name for names in needing for name in names)
    print(f"{len(needing)} causes need one of:", ", ".join(f"{name} {count}" for name, count in counts.most_common()))
    for name in _SAMPLES:
        reduction = fuzz.reduce(f"{ROOT}/tests/models/conversions.py:{name}", "coreml:frontend=trace")
        for result in (cause.result for cause in reduction.causes):
            same = [f"{new.finding.signature} ({new.seconds:.0f} s)" for new in bugs if _is_like(result, new)]
            print(f"{name}, whose cause is {result.family}:", *same or ["not found"], sep="\n  ")


def _is_like(result: Result, new: NewFinding) -> bool:
    """Whether both have one cause. A model's compression fault has no minimal case, so it is matched by its pass."""
    in_one_pass = (result.outcome, result.culprit) == (new.finding.outcome, new.finding.culprit)
    return new.finding.family == result.family or (in_one_pass and "compression" in _features(new))


def main(
    minutes: float = 30,
    seed: int = 1,
    jobs: int = CORES,
    steer: bool = True,
    known: Path = KNOWN,
    keep: Path | None = None,
    until: str = "",
) -> None:
    """`until` names the one known case to look for; the run ends when it is found."""
    samples = defaultdict[int, list[tuple[float, ...]]](list)

    def watch(progress: Progress) -> None:
        window = samples[min(_WINDOWS - 1, int(progress.seconds / (minutes * 60) * _WINDOWS))]
        if progress.tallies and (not window or progress.seconds > window[-1][0] + 2):
            tally = progress.tallies[0]
            window.append((progress.seconds, tally.cases, tally.compared, resident_megabytes()))

    wanted = known_findings(known, until)
    last = (lambda new: is_known_fault(wanted[until], new.case)) if until else None
    done = campaign("coreml", keep, watch, until=last, seed=seed, seconds=minutes * 60, jobs=jobs, steer=steer)
    times = {
        name: next((new.seconds for new in done.found if is_known_fault(case, new.case)), None)
        for name, case in wanted.items()
    }
    for name, seconds in times.items():
        print(f"{name:36}{'not found' if seconds is None else f'{seconds:5.0f} s'}")
    print(f"{sum(at is not None for at in times.values())} of {len(times)} known faults found again")
    print(f"{sum(at is not None and at <= _EARLY for at in times.values())} of them in the first {_EARLY} s")
    if not until:
        _print_features(done.bugs)
    print(f"{len(done.bugs)} bug signatures in {len(done.causes)} causes, from {done.tally.cases} cases")
    print(f"{done.tally.outcomes['unchecked'] / done.tally.cases:.1%} unchecked, most often for:")
    print(*(f"{count:6} {reason}" for reason, count in done.tally.gaps.most_common(_REASONS)), sep="\n")
    for window in samples.values():
        if len(window) > 1:
            seconds, cases, compared, _ = (last - first for first, last in zip(window[0], window[-1], strict=True))
            rates = f"{cases / seconds:.1f} cases a second, {compared / max(cases, 1):.0%} have their values compared"
            print(f"to {window[-1][0]:5.0f} s: {rates}, {statistics.mean(sample[3] for sample in window):.0f} MB")

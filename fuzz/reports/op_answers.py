"""Answers for ops by name from stored results. Runs nothing, and imports no torch."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fuzz.backends.registry import find_backend, resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.outcomes import SILENT, Evidence, Outcome
from fuzz.findings.accuracy import Measurement
from fuzz.findings.blame import OpBlame, blames
from fuzz.findings.op_support import Support
from fuzz.reports.conditions import condition
from fuzz.reports.op_names import op_named
from fuzz.reports.op_results import OpResults, PassedOps


@dataclass(frozen=True)
class KnownFailure:
    text: str
    outcome: str
    version: str
    detail: str
    example: str  # the smallest program that shows it
    signatures: list[str]  # of every finding that it stands for; the example's is the first


@dataclass(frozen=True)
class OpAnswer:
    op: str
    backend: str
    version: str
    evidence: str
    status: Support
    values_checked: bool
    caveat: str
    conditions: list[KnownFailure]
    every_dtype: bool = False  # it works, and a sweep of this release tried it on every dtype
    accuracy: tuple[Measurement, ...] = ()  # of every release and dtype that a sweep has measured


def answers(results: OpResults, names: Sequence[str], backends: Sequence[str]) -> Iterator[OpAnswer]:
    """Without names, for every op. Without backends, for each that has results."""
    blamed = defaultdict(list)
    for blame in blames(results.failures):
        blamed[blame.op, blame.finding.backend_name].append(blame)
    measured = defaultdict(list)
    for measurement in results.accuracy:
        measured[measurement.op_name, measurement.backend_name].append(measurement)
    known = sorted({*results.ops, *(op for op, _ in blamed)})
    ops = list(dict.fromkeys(op_named(name, known) for name in names)) or known
    stored = sorted({tried.backend for tried in results.tried} | {name for _, name in blamed})
    for name in set(backends) - set(stored):
        find_backend(name)
    for op in ops:
        for backend in backends or stored:
            own = [tried for tried in results.tried if tried.backend == backend]
            yield replace(_answer(op, backend, own, blamed[op, backend]), accuracy=tuple(measured[op, backend]))


def _answer(op: str, backend: str, tried: list[PassedOps], blamed: list[OpBlame]) -> OpAnswer:
    agreeing = [runs for runs in tried if op in runs.agreed]
    passing = agreeing or [runs for runs in tried if op in runs.ran]
    if not blamed and not passing:
        return OpAnswer(op, backend, "", "", Support.UNCHECKED, False, "no stored run has judged it", [])
    source = [*passing, *tried, PassedOps(backend, "", (), ())][0]
    # Where both a mock and something else ran, a row from an earlier release does not say which of them agreed.
    on_mock = Evidence.MOCK in source.evidence
    evidence = ", ".join(source.evidence)
    refused = all(blame.finding.outcome == Outcome.UNSUPPORTED for blame in blamed)
    status = Support.WORKS if not blamed else Support.UNSUPPORTED if refused else Support.FAILS
    caveat = ""
    if on_mock:
        caveat = "values were not checked on the mock" if len(source.evidence) > 1 else "values were not checked"
    elif not (blamed or agreeing):
        caveat = "no stored run has shown its values to agree"
    same_release = (runs for runs in tried if (runs.version, runs.evidence) == (source.version, source.evidence))
    every_dtype = not blamed and any(op in runs.every_dtype for runs in same_release)
    return OpAnswer(op, backend, source.version, evidence, status, not caveat, caveat, _conditions(blamed), every_dtype)


def _conditions(blamed: list[OpBlame]) -> list[KnownFailure]:
    """The op's own failures first, and the most general first. A special case of an earlier one is folded into it."""
    kept: list[tuple[OpBlame, KnownFailure]] = []
    for blame in sorted(blamed, key=_narrowness):
        finding = blame.finding
        if wider := next((listed for earlier, listed in kept if _narrows(blame, earlier)), None):
            wider.signatures.append(finding.signature)
        else:
            text = condition(blame, _needed_options(finding.backend))
            example = (finding.outcome, finding.version, finding.summary, finding.program)
            kept.append((blame, KnownFailure(text, *example, [finding.signature])))
    return [listed for _, listed in kept]


def _narrowness(blame: OpBlame) -> tuple[int, ...]:
    options = _needed_options(blame.finding.backend)
    return bool(blame.graph_pass), len(blame.before + blame.after), len(blame.traits), len(options)


def _narrows(blame: OpBlame, wider: OpBlame) -> bool:
    has_its_options = _needed_options(wider.finding.backend).items() <= _needed_options(blame.finding.backend).items()
    return _failure(blame) == _failure(wider) and set(wider.traits) <= set(blame.traits) and has_its_options


def _failure(blame: OpBlame) -> tuple[object, ...]:
    """An op's own failures are told apart by their messages, except wrong results, whose messages quote numbers."""
    message = "" if blame.graph_pass or blame.finding.outcome in SILENT else blame.finding.summary
    return blame.finding.outcome, message, blame.graph_pass, blame.before, blame.after


@functools.cache
def _needed_options(backend: str) -> dict[str, str]:
    """The options that differ from their defaults. The reducer has reset all that the fault does not need."""
    try:
        spec = Spec.parse(backend)
    except BackendError:
        return {}
    try:
        declared = resolve(spec).options()
    except BackendError:  # a plugin that is not installed here
        declared = {}
    plain = {key for key, option in declared.items() if option.local or spec.options.get(key) == option.default}
    return {key: value for key, value in spec.options.items() if key not in plain}

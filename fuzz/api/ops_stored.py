"""Answers for ops by name from stored results. Runs nothing, and imports no torch."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fuzz.api.foreign_results import is_foreign
from fuzz.api.ops_facts import Facts, Tried, bundled_results, facts_in
from fuzz.api.ops_names import op_named
from fuzz.backends.registry import find_backend
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.outcomes import SILENT, Evidence, Outcome
from fuzz.findings.blame import Blame, Seen, blames
from fuzz.findings.op_support import Support
from fuzz.reports.conditions import condition
from fuzz.store.files import StoreError
from fuzz.store.results import Results


@dataclass(frozen=True)
class Condition:
    text: str
    outcome: str
    version: str
    detail: str
    example: str  # the smallest program that shows it
    signatures: list[str]  # of every finding that it stands for; the example's is the first


@dataclass(frozen=True)
class Answer:
    op: str
    backend: str
    version: str
    evidence: str
    status: Support
    values_checked: bool
    caveat: str
    conditions: list[Condition]


def known_facts(folder: Path, alone: bool) -> Facts:
    """The folder's results, and unless they are to stand `alone` the shipped ones beneath them."""
    if not (folder / "ops.csv").exists() or is_foreign(folder):
        if alone:
            raise StoreError(f"{folder} holds no results; `fuzz run` makes them")
        return bundled_results()
    facts = facts_in(Results(folder))
    return facts if alone else facts.over(bundled_results())


def answers(facts: Facts, names: Sequence[str], backends: Sequence[str]) -> Iterator[Answer]:
    """Without names, for every op. Without backends, for each that has results."""
    blamed = defaultdict(list)
    for blame in blames(facts.failures):
        blamed[blame.op, blame.seen.name].append(blame)
    known = sorted({*facts.ops, *(op for op, _ in blamed)})
    ops = list(dict.fromkeys(op_named(name, known) for name in names)) or known
    stored = sorted({each.backend for each in facts.tried} | {name for _, name in blamed})
    for name in set(backends) - set(stored):
        find_backend(name)
    for op in ops:
        for backend in backends or stored:
            yield _answer(op, backend, [each for each in facts.tried if each.backend == backend], blamed[op, backend])


def _answer(op: str, backend: str, tried: list[Tried], blamed: list[Blame]) -> Answer:
    agreeing = [each for each in tried if op in each.agreed]
    passing = agreeing or [each for each in tried if op in each.ran]
    if not blamed and not passing:
        return Answer(op, backend, "", "", Support.UNCHECKED, False, "no stored run has judged it", [])
    source = [*passing, *tried, Tried(backend, "", (), ())][0]
    # Where both a mock and something else ran, a row from an earlier release does not say which of them agreed.
    on_mock = Evidence.MOCK in source.evidence
    evidence = ", ".join(source.evidence)
    refused = all(each.seen.outcome == Outcome.UNSUPPORTED for each in blamed)
    status = Support.WORKS if not blamed else Support.UNSUPPORTED if refused else Support.FAILS
    caveat = "values were not checked" + " on the mock" * (len(source.evidence) > 1) if on_mock else ""
    if not (on_mock or blamed or agreeing):
        caveat = "no stored run has shown its values to agree"
    return Answer(op, backend, source.version, evidence, status, not caveat, caveat, _conditions(blamed))


def _conditions(blamed: list[Blame]) -> list[Condition]:
    """The op's own first, and the widest first. One that only narrows an earlier one is folded into it."""
    kept: list[tuple[Blame, Condition]] = []
    for blame in sorted(blamed, key=_narrowness):
        seen, text = blame.seen, condition(blame, _needed_options(blame.seen))
        if wider := next((each for it, each in kept if _narrows(blame, it)), None):
            wider.signatures.append(seen.signature)
        else:
            kept.append(
                (blame, Condition(text, seen.outcome, seen.version, seen.summary, seen.program, [seen.signature]))
            )
    return [each for _, each in kept]


def _narrowness(blame: Blame) -> tuple[int, ...]:
    return bool(blame.graph_pass), len(blame.before + blame.after), len(blame.traits), len(_needed_options(blame.seen))


def _narrows(blame: Blame, wider: Blame) -> bool:
    """An op's own failures are told apart by their messages, but for wrong results, whose messages quote numbers."""

    def failure(it: Blame) -> tuple[object, ...]:
        message = "" if it.graph_pass or it.seen.outcome in SILENT else it.seen.summary
        return it.seen.outcome, message, it.graph_pass, it.before, it.after

    options = _needed_options(wider.seen).items() <= _needed_options(blame.seen).items()
    return failure(blame) == failure(wider) and set(wider.traits) <= set(blame.traits) and options


@functools.cache
def _needed_options(seen: Seen) -> dict[str, str]:
    """The reducer returns every option that it can to its default."""
    try:
        spec = Spec.parse(seen.backend)
    except BackendError:
        return {}
    try:
        declared = find_backend(spec.name).options(spec)
    except BackendError:  # a plugin that is not installed here
        declared = {}
    plain = {key for key, option in declared.items() if option.local or spec.options.get(key) == option.default}
    return {key: value for key, value in spec.options.items() if key not in plain}

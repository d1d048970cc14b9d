"""A verification as Markdown for a pull request, and as JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from fuzz.api.verification import Verification, with_effect
from fuzz.case.display import program_text
from fuzz.case.document import to_document, to_text
from fuzz.case.model import Case, Finding
from fuzz.case.outcomes import FINDINGS
from fuzz.cli.common import counted
from fuzz.findings.exit_status import ExitStatus
from fuzz.reports.markdown import code, fenced
from fuzz.runner.trials import Effect, Trial

_SHOWN = 5  # cases under one heading
_COLUMNS = {
    Effect.CURED: "Cured",
    Effect.REMAINS: "Still fail",
    Effect.FURTHER: "Fail for another cause",
    Effect.BROKEN: "Newly fail",
    Effect.UNCHECKED: "Not judged",
}


def markdown(found: Verification) -> str:
    against = f", against {code(found.aim.since)}" if found.aim.since else ""
    parts = [f"## {_headline(found)}", f"`fuzz verify` on {code(found.backend)}{against}, with `--seed {found.seed}`."]
    if found.causes:
        parts += ["\n".join(_table(found)), _generated(found)]
    for title, blocks in _sections(found):
        if blocks:
            parts += [f"### {title}", *blocks]
    return "\n\n".join(parts)


def as_json(found: Verification) -> dict[str, Any]:
    causes = [
        {"name": cause.name, "stored": _counts(cause.stored), "variants": _counts(cause.variants)}
        | {"smallest": next((to_document(trial.case) for trial in with_effect(cause.trials, Effect.REMAINS)), None)}
        for cause in found.causes
    ]
    return {
        "status": int(found.status),
        "backend": found.backend,
        "base": found.aim.since,
        "seed": found.seed,
        "causes": causes,
        "neighbours": _counts(list(found.neighbours.values())),
        "generated": found.generated,
        "broken": list(map(to_document, _broken(found))),
        "faults": found.faults,
        "further": [to_document(trial.case) for trial in found.further_causes],
        "unchecked": found.unchecked,
    }


def _counts(trials: Sequence[Trial]) -> dict[str, int]:
    effects = Counter(trial.effect for trial in trials)
    on_base = sum(trial.on_base in FINDINGS for trial in trials)
    return {"tried": len(trials), "fail_on_base": on_base} | {str(effect): effects[effect] for effect in _COLUMNS}


def _headline(found: Verification) -> str:
    if found.status == ExitStatus.NOT_JUDGED:
        return "The patch could not be checked" if found.has_run or not found.trials else "The patch's lines never ran"
    if found.status == ExitStatus.OK:
        return f"The patch cures {', '.join(code(cause.name) for cause in found.causes)}"
    remaining = [code(cause.name) for cause in found.causes if with_effect(cause.trials, Effect.REMAINS)]
    return f"The patch does not cure {', '.join(remaining)}" if remaining else "The patch breaks something else"


def _table(found: Verification) -> Iterator[str]:
    rows: list[tuple[str, Sequence[Trial]]] = []
    for cause in found.causes:
        rows += [
            (f"Stored, of {code(cause.name)}".replace("|", r"\|"), cause.stored),
            ("Their variants", cause.variants),
        ]
    rows.append(("Others of the corpus, with the same ops or passes", list(found.neighbours.values())))
    yield f"| Cases | Tried | Fail on the base | {' | '.join(_COLUMNS.values())} |"
    yield "|---|" + "--:|" * (2 + len(_COLUMNS))
    for title, trials in rows:
        yield f"| {title} | {' | '.join(map(str, _counts(trials).values()))} |"


def _generated(found: Verification) -> str:
    if not found.generated:
        return "No further cases were generated."
    new = counted(len(found.generated_failures), "finding")
    return (
        f"{counted(found.generated, 'further case')} aimed at the changed lines gave {new} that the base does not have."
    )


def _sections(found: Verification) -> Iterator[tuple[str, list[str]]]:
    for cause in found.causes:
        remaining = with_effect(cause.trials, Effect.REMAINS)
        yield (
            f"The smallest case of {code(cause.name)} that still fails",
            [_case(trial.case) for trial in remaining[:1]],
        )
    yield "Fails only with the patch", [*map(fenced, found.faults), *map(_case, _broken(found)[:_SHOWN])]
    if not found.is_refuted:
        yield "Not checked", _listed([code(reason) for reason in found.unchecked])
        yield "Changes that no passing case reached", _listed(_unreached(found))
    cured = [signature for signature, trial in found.neighbours.items() if trial.effect == Effect.CURED]
    yield "Also cured", _listed(list(map(code, cured)))
    yield (
        "Further causes, which do not change the status",
        [_case(trial.case) for trial in found.further_causes[:_SHOWN]],
    )


def _broken(found: Verification) -> list[Case]:
    """The smallest case of each culprit and outcome."""
    smallest: dict[tuple[str | None, str | None], Case] = {}
    for case in [*found.generated_failures, *(trial.case for trial in with_effect(found.trials, Effect.BROKEN))]:
        finding = case.finding or Finding()
        smallest.setdefault((finding.culprit, finding.outcome), case)
    return list(smallest.values())


def _unreached(found: Verification) -> list[str]:
    lines = defaultdict[tuple[str, str], list[str]](list)
    for goal in found.unreached:
        lines[goal.name, goal.file].append(str(goal.line))
    return [
        f"{code(name)} in {code(file)}, at {', '.join(numbers)}" if file else f"the pass {code(name)}"
        for (name, file), numbers in lines.items()
    ]


def _listed(items: Sequence[str]) -> list[str]:
    return ["\n".join(f"- {item}" for item in items)] if items else []


def _case(case: Case) -> str:
    finding = case.finding or Finding()
    return (
        f"{code(finding.outcome or '')} in {code(finding.culprit or 'input')}, on {code(finding.backend or '')}: "
        f"{code(finding.summary or finding.symptom or '')}\n\n{fenced(program_text(case))}\n\n"
        f"<details><summary>The case, for <code>fuzz replay</code></summary>\n\n"
        f"{fenced(to_text(case).strip(), 'json')}\n\n</details>"
    )

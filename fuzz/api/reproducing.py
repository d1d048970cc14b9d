"""A case or a cause as a standalone program, or as a bug report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fuzz.api.selection import specs_for
from fuzz.backends.registry import status_of
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import CaseError
from fuzz.case.origin import model_of
from fuzz.case.reading import located, read_case
from fuzz.findings.real_models import models_in
from fuzz.findings.states import State
from fuzz.reports.cause_report import for_cause, naming_models
from fuzz.reports.titles import Details, titles_of
from fuzz.runner.client import Runner, RunnerDied
from fuzz.store.corpus import case_file
from fuzz.store.decisions import Triage
from fuzz.store.files import StoreError
from fuzz.store.results import Results
from fuzz.store.shards import Shard
from fuzz.store.tables import Row
from fuzz.store.workspace import last_night


@dataclass(frozen=True)
class _Subject:
    path: Path
    finding: Details = field(default_factory=dict)  # as the results have it, if they do
    title: str = ""
    others: Sequence[Details] = ()
    links: Sequence[str] = ()


def reproducer(
    name: Path, named: Sequence[Spec], as_issue: bool, stored: Shard | None = None, include_my_data: bool = False
) -> tuple[str, str]:
    """The text, and a warning if the case does not fail here. A report is written only for a failure that was seen.

    `name` is a case's file or, with `stored`, a family or a signature. A user's own numbers are replaced by made-up
    ones, and there is no text if those do not show the fault, unless `include_my_data` is set.
    """
    is_file, notes = name.exists() or name.suffix == ".json", []
    try:
        subject = _subject(name, is_file, stored) if stored and (as_issue or not is_file) else _Subject(name)
    except StoreError as error:
        if not is_file:
            raise
        subject = _Subject(name)
        notes.append(f"the cause's other symptoms are left out: {error}")
    path, case = subject.path, read_case(subject.path)
    try:
        specs = specs_for(case, named)
        if len(specs) != 1:
            raise BackendError(f"{path}: a reproducer is for one backend; name it with --backend")
        with Runner() as runner:
            if case.may_hold_user_data and include_my_data:
                notes.append(f"{path} may hold your model's own weights and inputs, and so may what is printed")
            elif case.may_hold_user_data:
                made_up = runner.session().make_up_data(case, specs[0]) if status_of(specs[0]).ready else None
                if made_up is None:
                    return "", _withheld(path, specs[0])
                case = made_up
                notes.append(f"{path} may hold your model's own weights and inputs, so made-up numbers replace them")
            verdict, text = runner.session().reproduce(case, specs[0], as_issue)
    except (CaseError, RunnerDied) as error:
        raise located(path, CaseError(str(error))) from None
    status = status_of(specs[0])
    if not verdict.is_finding():
        said = ": ".join(filter(None, [verdict.outcome, verdict.detail, status.caveat]))
        return text, "\n".join([*notes, f"{path} does not fail on {specs[0].name} {status.version} here ({said})"])
    recorded = subject.finding.get("backend"), subject.finding.get("symptom")
    if as_issue and recorded == (specs[0].portable, str(verdict.symptom)):  # else it is another fault now
        text = for_cause(text, f"{specs[0].name} {status.version}: {subject.title}", subject.others, subject.links)
        text = naming_models(text, models_in(subject.finding, *subject.others))
    elif as_issue and model_of(case):
        text = naming_models(text, [model_of(case)])
    return text, "\n".join(notes)


def _withheld(path: Path, spec: Spec) -> str:
    status = status_of(spec)
    why = "no made-up numbers show its fault here" if status.ready else f"{spec.name} is not ready: {status.advice}"
    return (
        f"Nothing is printed: {path} may hold your model's own weights and inputs, and {why}. "
        "If you may share those numbers, add --include-my-data."
    )


def _subject(name: Path, is_file: bool, stored: Shard) -> _Subject:
    stored = last_night(stored.results, stored.corpus) or stored
    if not (stored.results / "findings.csv").exists():
        return _Subject(name)
    results = Results(stored.results)
    triage = Triage(results)
    if is_file:
        finding = read_case(name).finding
        signatures = [each for each in [finding and finding.signature] if each in triage.rows]
        if not signatures:
            return _Subject(name)
    else:
        signatures = triage.named([str(name)])
    rows, details = triage.ranked(), results.details()
    wanted = [row for row in rows if row["signature"] in signatures]
    chosen = wanted[0] if is_file else _with_case(wanted, stored.corpus, name)
    cause = [row for row in rows if row["family"] == chosen["family"]]
    firsts = {row["family"]: details.get(row["signature"], {}) for row in [*reversed(rows), chosen]}
    others = [details.get(row["signature"], {}) for row in cause if row is not chosen and row["state"] != State.FIXED]
    links = list(dict.fromkeys(row["link"] for row in cause if row["link"]))
    path = name if is_file else stored.corpus / chosen["case"]
    return _Subject(path, firsts[chosen["family"]], titles_of(firsts)[chosen["family"]], others, links)


def _with_case(rows: Sequence[Row], corpus: Path, name: Path) -> Row:
    for row in rows:
        if case_file(corpus, row["case"]):
            return row
    raise StoreError(f'{corpus} has no case of "{name}"; name the folder with --corpus')

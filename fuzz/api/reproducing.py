"""A case or a cause as a standalone program, or as a bug report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fuzz.api.selection import specs_for
from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import CaseError
from fuzz.case.origin import model_of
from fuzz.case.reading import located, read_case
from fuzz.findings.real_models import models_in
from fuzz.findings.record import NO_RECORD, FindingRecord
from fuzz.findings.states import State
from fuzz.reports.cause_report import for_cause, naming_models
from fuzz.reports.titles import titles_of
from fuzz.runner.client import Runner, RunnerDied
from fuzz.store.corpus import case_file
from fuzz.store.files import StoreError
from fuzz.store.results import Results
from fuzz.store.shards import Shard
from fuzz.store.tables import Row
from fuzz.store.triage import Triage
from fuzz.store.workspace import last_night


@dataclass(frozen=True)
class _StoredCase:
    """A case file, with what the results folder knows about it, if anything."""

    path: Path
    record: FindingRecord = NO_RECORD
    title: str = ""
    others: Sequence[FindingRecord] = ()  # the cause's other findings
    links: Sequence[str] = ()


def reproducer(
    name: Path, named: Sequence[Spec], as_issue: bool, stored: Shard | None = None, include_my_data: bool = False
) -> tuple[str, str]:
    """The text, and a warning if the case does not fail here. A report is written only for a failure that was seen.

    `name` is a case's file or, with `stored`, the name of a cause or a signature. Unless `include_my_data` is set,
    made-up numbers replace a user's own, and there is no text if those do not show the fault.
    """
    is_file, notes = name.exists() or name.suffix == ".json", []
    try:
        entry = _look_up(name, is_file, stored) if stored and (as_issue or not is_file) else _StoredCase(name)
    except StoreError as error:
        if not is_file:
            raise
        entry = _StoredCase(name)
        notes.append(f"the cause's other symptoms are left out: {error}")
    path, case = entry.path, read_case(entry.path)
    try:
        specs = specs_for(case, named)
        if len(specs) != 1:
            raise BackendError(f"{path}: a reproducer is for one backend; name it with --backend")
        with Runner() as runner:
            if case.may_hold_user_data and include_my_data:
                notes.append(f"{path} may hold your model's own weights and inputs, and so may what is printed")
            elif case.may_hold_user_data:
                made_up = runner.session().make_up_data(case, specs[0]) if resolve(specs[0]).status().ready else None
                if made_up is None:
                    return "", _withheld(path, specs[0])
                case = made_up
                notes.append(f"{path} may hold your model's own weights and inputs, so made-up numbers replace them")
            verdict, text = runner.session().reproduce(case, specs[0], as_issue)
    except (CaseError, RunnerDied) as error:
        raise located(path, CaseError(str(error))) from None
    status = resolve(specs[0]).status()
    if not verdict.is_finding():
        outcome = ": ".join(filter(None, [verdict.outcome, verdict.detail, status.caveat]))
        return text, "\n".join([*notes, f"{path} does not fail on {specs[0].name} {status.version} here ({outcome})"])
    recorded = entry.record.backend, entry.record.symptom
    if as_issue and recorded == (specs[0].portable, str(verdict.symptom)):  # else it is another fault now
        text = for_cause(text, f"{specs[0].name} {status.version}: {entry.title}", entry.others, entry.links)
        text = naming_models(text, models_in(entry.record, *entry.others))
    elif as_issue and model_of(case):
        text = naming_models(text, [model_of(case)])
    return text, "\n".join(notes)


def _withheld(path: Path, spec: Spec) -> str:
    status = resolve(spec).status()
    why = "no made-up numbers show its fault here" if status.ready else f"{spec.name} is not ready: {status.advice}"
    return (
        f"Nothing is printed: {path} may hold your model's own weights and inputs, and {why}. "
        "If you may share those numbers, add --include-my-data."
    )


def _look_up(name: Path, is_file: bool, stored: Shard) -> _StoredCase:
    stored = last_night(stored.results, stored.corpus) or stored
    if not (stored.results / "findings.csv").exists():
        return _StoredCase(name)
    results = Results(stored.results)
    triage = Triage(results)
    if is_file:
        finding = read_case(name).finding
        if finding is None or finding.signature is None or finding.signature not in triage.rows:
            return _StoredCase(name)
        signatures = [finding.signature]
    else:
        signatures = triage.named([str(name)])
    rows, records = triage.ranked(), results.finding_records()
    wanted = [row for row in rows if row["signature"] in signatures]
    chosen = wanted[0] if is_file else _with_case(wanted, stored.corpus, name)
    cause = [row for row in rows if row["family"] == chosen["family"]]
    firsts = {row["family"]: records.get(row["signature"], NO_RECORD) for row in [*reversed(rows), chosen]}
    others = [
        records.get(row["signature"], NO_RECORD) for row in cause if row is not chosen and row["state"] != State.FIXED
    ]
    links = [row["link"] for row in [chosen, *cause]]
    path = name if is_file else stored.corpus / chosen["case"]
    return _StoredCase(path, firsts[chosen["family"]], titles_of(firsts)[chosen["family"]], others, links)


def _with_case(rows: Sequence[Row], corpus: Path, name: Path) -> Row:
    for row in rows:
        if case_file(corpus, row["case"]):
            return row
    raise StoreError(f'{corpus} has no case of "{name}"; name the folder with --corpus')

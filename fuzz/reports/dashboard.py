"""Turns the result files into one static page that works offline."""

import json
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from fuzz.case.outcomes import Outcome
from fuzz.findings.rank import SEVERITY
from fuzz.store import changes
from fuzz.store.files import StoreError, write_whole
from fuzz.store.results import STATUSES, TABLES, Results

_PAGE = Path(__file__).with_name("page")
_DETAILS = ("program", "expected", "actual", "error", "caveat", "others", "report", "backend")


def write_dashboard(results_folder: Path, corpus: Path) -> Path:
    if not (results_folder / "findings.csv").exists():
        raise StoreError(f"{results_folder} has no findings.csv; `fuzz run` writes it")
    results = Results(results_folder)
    details = results.details()
    findings = _findings(results, details)
    runs = _frame(results, "runs", numbers=("seconds", "cases"))
    data = {
        "findings": findings.to_dict("records"),
        "growth": _growth(findings, runs),
        "throughput": _throughput(runs),
        "ops": _frame(results, "ops", numbers=("findings",))[["op", "backend", "status", "findings"]]
        .to_numpy()
        .tolist(),
        "corpus": (Path(corpus.name) if corpus.is_absolute() else corpus).as_posix(),
        "outcomes": SEVERITY,
        "statuses": STATUSES,
    }
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_PAGE), autoescape=True)
    page = environment.get_template("index.html").render(
        data=_as_script(data),
        details=_as_script({key: {name: each.get(name, "") for name in _DETAILS} for key, each in details.items()}),
        style=Markup((_PAGE / "style.css").read_text()),
        script=Markup("\n".join((_PAGE / name).read_text() for name in ("dom.js", "findings.js", "charts.js"))),
        last_run=runs["started"].max() if len(runs) else "",
        runs=runs["run"].nunique(),
        cases=int(runs["cases"].sum()),
    )
    write_whole(results_folder / "index.html", page)
    return results_folder / "index.html"


def _frame(results: Results, name: str, numbers: tuple[str, ...]) -> pd.DataFrame:
    """Through our own reader, which also takes a file that a spreadsheet has saved."""
    frame = pd.DataFrame(results.table(name), columns=list(TABLES[name][0]), dtype=object)
    return frame.assign(**{column: pd.to_numeric(frame[column], errors="coerce").fillna(0) for column in numbers})


def _findings(results: Results, details: dict[str, dict[str, Any]]) -> pd.DataFrame:
    frame, latest = _frame(results, "findings", numbers=("hits", "steps")), changes.latest(results)
    change = {row["signature"]: kind for kind in ("new", "regressed", "fixed") for row in getattr(latest, kind)}
    return frame.assign(
        status=[status.strip().lower() or "new" for status in frame["status"]],
        family=frame["family"].where(frame["family"] != "", frame["signature"]),
        change=[change.get(signature, "") for signature in frame["signature"]],
        summary=[str(details.get(signature, {}).get("summary", "")) for signature in frame["signature"]],
    )


def _growth(findings: pd.DataFrame, runs: pd.DataFrame) -> dict[str, list[list[Any]]]:
    """For each backend: after each of its runs, how many distinct bugs it has."""
    bugs = findings[findings["outcome"] != Outcome.UNSUPPORTED]
    series = {}
    for backend, own in runs.groupby("backend"):
        seen = bugs.loc[bugs["backend"] == backend, "first_seen"].sort_values().to_numpy()
        series[backend] = [[time, int(seen.searchsorted(time, side="right"))] for time in sorted(set(own["started"]))]
    return series


def _throughput(runs: pd.DataFrame) -> dict[str, list[list[Any]]]:
    totals = runs[runs["seconds"] > 0].groupby(["backend", "started"])[["cases", "seconds"]].sum()
    series: dict[str, list[list[Any]]] = {}
    for (backend, time), rate in (totals["cases"] / totals["seconds"]).items():
        series.setdefault(backend, []).append([time, round(float(rate), 1)])
    return series


def _as_script(value: Any) -> Markup:
    """JSON in which no text can end the script element."""
    return Markup(json.dumps(value, separators=(",", ":")).replace("<", "\\u003c"))

"""Turns the result files into one static page that works offline."""

import base64
import gzip
import json
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from fuzz.case.outcomes import Outcome
from fuzz.findings.rank import SEVERITY
from fuzz.findings.states import OnRuntime, State, TriageStatus
from fuzz.reports.page import runs as charts
from fuzz.reports.page.causes import NOT_RUN, Causes
from fuzz.store.corpus import Corpus
from fuzz.store.files import StoreError
from fuzz.store.report_files import PAGE, write_report
from fuzz.store.results import Results

_PAGE = Path(__file__).with_name("page")
_SCRIPTS = ("dom.js", "commands.js", "cause.js", "list.js", "charts.js", "ops.js")
_PACK = 40  # causes that are compressed together: enough to share their text, and unpacked in milliseconds
_LAUNCHER = "scripts/fuzz"


def write_dashboard(results: Results, corpus: Corpus) -> Path:
    results_folder = results.folder
    if not (results_folder / "findings.csv").exists():
        raise StoreError(f"{results_folder} has no findings.csv; `fuzz run` writes it")
    causes, runs = Causes(results, corpus), charts.frame_of(results.table("runs"))
    names, batches = list(causes.ranked), charts.batches(runs)
    entries = list(map(causes.entry, names))
    bugs = [entry for entry in entries if entry["outcome"] != [Outcome.UNSUPPORTED]]
    ops = results.ops(causes.rows)
    data = {
        "causes": entries,
        "pack": _PACK,
        "batches": batches,
        "from": charts.last_long(batches),
        "growth": charts.growth(bugs, runs),
        "throughput": charts.throughput(runs),
        "ops": [[row["op"], row["backend"], row["status"]] for row in ops],
        "evidence": {backend: sorted(set(own["evidence"])) for backend, own in runs.groupby("backend")},
        "corpus": _portable_path(corpus.folder),
        "results": _portable_path(results_folder),
        "choices": {
            "outcome": SEVERITY,
            "state": list(State),
            "status": list(TriageStatus),
            "runtime": [*OnRuntime, NOT_RUN],
        },
    }
    packs = [list(map(causes.body, names[start : start + _PACK])) for start in range(0, len(names), _PACK)]
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_PAGE), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # the default would sort the keys
    page = environment.get_template("index.html").render(
        data=data,
        packs=list(map(_packed, packs)),
        style=Markup((_PAGE / "style.css").read_text()),
        script=Markup("\n".join((_PAGE / name).read_text() for name in _SCRIPTS)),
        command=_LAUNCHER if (_PAGE.parents[2] / _LAUNCHER).exists() else "fuzz",
        bugs=len(bugs),
        refusals=len(entries) - len(bugs),
        last_run=runs["started"].max() if len(runs) else "",
        runs=runs["run"].nunique(),
        cases=int(runs["cases"].sum()),
    )
    write_report(results_folder / PAGE, page)
    return results_folder / PAGE


def _portable_path(folder: Path) -> str:
    """The page is read on other machines, where an absolute path of this one means nothing."""
    return (Path(folder.name) if folder.is_absolute() else folder).as_posix()


def _packed(value: Any) -> str:
    return base64.b64encode(gzip.compress(json.dumps(value).encode(), compresslevel=6, mtime=0)).decode()

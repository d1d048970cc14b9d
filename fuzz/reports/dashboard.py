"""Turns the result files into one static page that works offline."""

import base64
import gzip
import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from fuzz.case.outcomes import Outcome
from fuzz.findings.rank import SEVERITY
from fuzz.findings.states import OnRuntime, State, TriageStatus
from fuzz.reports.page.causes import NEW_REFUSAL, NOT_RUN, OPEN, UPSTREAM, Causes
from fuzz.reports.page.ops import OpViews
from fuzz.reports.page.runs import Runs
from fuzz.store.corpus import Corpus
from fuzz.store.files import StoreError
from fuzz.store.report_files import PAGE, write_report
from fuzz.store.results import Results

_PAGE = Path(__file__).with_name("page")
_SCRIPTS = ("dom.js", "commands.js", "cause.js", "health.js", "op.js", "list.js", "charts.js", "grid.js")
_PACK = 40  # causes or ops that are compressed together: enough to share their text, and unpacked in milliseconds
_LAUNCHER = "scripts/fuzz"


def write_dashboard(results: Results, corpus: Corpus) -> Path:
    results_folder = results.folder
    if not (results_folder / "findings.csv").exists():
        raise StoreError(f"{results_folder} has no findings.csv; `fuzz run` writes it")
    causes = Causes(results, corpus)
    runs, names = Runs(results.runs(), causes.ranked.values(), results.finding_records()), list(causes.ranked)
    entries = list(map(causes.entry, names))
    grid = {(row["op"], row["backend"]): row["status"] for row in results.ops(causes.rows)}
    ops, views = sorted({op for op, _ in grid}), OpViews(results, causes.rows, grid)
    evidence: dict[str, set[str]] = {}
    for row in runs.rows:
        evidence.setdefault(row["backend"], set()).add(row["evidence"])
    data = {
        "causes": entries,
        "pack": _PACK,
        "batches": runs.entries(),
        "from": runs.last(),
        "growth": runs.growth(),
        "opNames": ops,
        "ops": [[*cell, status] for cell, status in grid.items()],
        "evidence": {backend: sorted(kinds) for backend, kinds in evidence.items()},
        "corpus": _portable_path(corpus.folder),
        "results": _portable_path(results_folder),
        "choices": {
            "backend": sorted({backend for _, backend in grid}),
            "outcome": SEVERITY,
            "state": [OPEN, *State, UPSTREAM],
            "change": ["any", "new", NEW_REFUSAL, "regressed", "fixed"],
            "status": list(TriageStatus),
            "runtime": [*OnRuntime, NOT_RUN],
        },
    }
    packs = _packs("cause", causes.body, names) | _packs("op", views.view, ops)
    still_open = Counter(entry["outcome"] == [Outcome.UNSUPPORTED] for entry in entries if OPEN in entry["state"])
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_PAGE), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # the default would sort the keys
    page = environment.get_template("index.html").render(
        data=data,
        packs=packs,
        style=Markup((_PAGE / "style.css").read_text()),
        script=Markup("\n".join((_PAGE / name).read_text() for name in _SCRIPTS)),
        command=_LAUNCHER if (_PAGE.parents[2] / _LAUNCHER).exists() else "fuzz",
        bugs=still_open[False],
        refusals=still_open[True],
        last_run=runs.rows[-1]["started"] if runs.rows else "",
        runs=len({row["run"] for row in runs.rows}),
        cases=sum(int(row["cases"]) for row in runs.rows),
    )
    write_report(results_folder / PAGE, page)
    return results_folder / PAGE


def _portable_path(folder: Path) -> str:
    """The page is read on other machines, where an absolute path of this one means nothing."""
    return (Path(folder.name) if folder.is_absolute() else folder).as_posix()


def _packs(kind: str, body_of: Callable[[str], Any], names: Sequence[str]) -> dict[str, str]:
    """By the id of the element that holds each."""
    starts = enumerate(range(0, len(names), _PACK))
    return {
        f"{kind}-pack-{number}": _packed(list(map(body_of, names[start : start + _PACK]))) for number, start in starts
    }


def _packed(value: Any) -> str:
    return base64.b64encode(gzip.compress(json.dumps(value).encode(), compresslevel=6, mtime=0)).decode()

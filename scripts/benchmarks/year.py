"""A year of nightly results, made by repeating the committed ones under other names."""

import itertools
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.common import ROOT
from fuzz.case.document import to_text
from fuzz.case.model import Finding
from fuzz.store.corpus import Corpus
from fuzz.store.results import Results
from fuzz.store.run_records import new_run_id

FINDINGS, RUNS, SIGHTINGS_A_RUN = 10_000, 365, 700


def make_year(folder: Path, backend: str = "control") -> None:
    """Writes corpus/ and results/. Every finding belongs to `backend`, so a run of it has to load them all."""
    committed, results = Results(ROOT / "results"), Results(folder / "results")
    records = committed.finding_records()
    entries, names = itertools.cycle(Corpus(ROOT / "corpus").entries.items()), []
    for inner in ("corpus", "results/details"):
        (folder / inner).mkdir(parents=True)
    for number, (signature, entry) in enumerate(itertools.islice(entries, FINDINGS)):
        finding, copy = entry.case.finding or Finding(), number // len(records)
        names.append(name := f"{signature}-{copy}")
        finding = replace(finding, backend=backend, signature=name, family=f"{finding.family}-{copy}")
        own = {"backend": backend, "signature": name, "family": finding.family, "case": f"{name}.json"}
        (folder / f"corpus/{name}.json").write_text(to_text(replace(entry.case, finding=finding)))
        (folder / f"results/details/{name}.json").write_text(json.dumps({**records[signature].stored, **own}, indent=1))
    ops = [row | {"backend": backend} for row in committed.ops(committed.findings()) if row["backend"] == "coreml"]
    steering = {backend: {key: (counts[0], counts[1]) for key, counts in committed.steering("coreml").items()}}
    for night in range(RUNS):
        started = (datetime.now(UTC) - timedelta(days=RUNS - night)).strftime("%Y-%m-%dT%H:%M:%SZ")
        ran = {"run": new_run_id(started), "version": "9.0", "evidence": "native"}
        row = ran | {"started": started, "finished": started, "backend": backend, "seconds": 3600, "cases": 40000}
        newest = max(SIGHTINGS_A_RUN, FINDINGS * (night + 1) // RUNS)
        seen = names[newest - SIGHTINGS_A_RUN : newest]
        sightings = [ran | {"signature": name, "outcome": "error", "hits": 3} for name in seen]
        results.save_run(ran["run"], None if night else steering, runs=[row], sightings=sightings, ops=ops)
    results.update()

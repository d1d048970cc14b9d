from dataclasses import replace

import pytest
from support import program, tensor

from fuzz.case.model import Finding
from fuzz.findings.record import FindingRecord
from fuzz.store.corpus import Corpus
from fuzz.store.results import Results


@pytest.fixture
def store():
    """Makes a folder that holds one run, with a finding for each `signature=outcome`."""

    def make(folder, run, steps=1, summary="t is wrong", **outcomes):
        results, corpus = Results(folder / "results"), Corpus(folder / "corpus")
        case = program("; ".join(f"t{n + 1} = neg(t{n})" for n in range(steps)), t0=tensor(2))
        for signature, outcome in outcomes.items():
            finding = Finding("coreml", "9.0", outcome, signature, signature[0], "neg", summary, evidence="interpreter")
            results.describe(
                corpus.add(replace(case, finding=finding)), FindingRecord().updated(report=f"# {signature}")
            )
        ran = {"run": run, "version": "9.0", "evidence": "interpreter"}
        results.save_run(
            str(run),
            runs=[ran | {"started": f"2026-01-0{run}T00:00:00Z", "backend": "coreml", "seconds": 10, "cases": 100}],
            sightings=[ran | {"signature": key, "outcome": outcome, "hits": 2} for key, outcome in outcomes.items()],
        )
        results.update()
        return results

    return make

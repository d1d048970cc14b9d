"""What steering pays on Core ML: causes found in equal CPU time with and without it, seed by seed."""

import tempfile
from pathlib import Path

from benchmarks.common import campaign
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.findings.facts import facts_in
from fuzz.findings.rank import Usage, usage_of
from fuzz.store.changes import causes_in
from fuzz.store.results import Results


def main(cpu: float = 300, seeds: int = 3, backend: str = "coreml") -> None:
    for seed in range(1, seeds + 1):
        for steer in (True, False):
            with tempfile.TemporaryDirectory() as scratch:
                done = campaign(backend, Path(scratch, "run"), cpu=cpu, seed=seed, jobs=1, steer=steer)
                details = Results(Path(scratch, "run/results")).details()
            bugs, tally = (
                [row for row in done.finished.changes.new if row["outcome"] != Outcome.UNSUPPORTED],
                done.tally,
            )
            silent = [row for row in bugs if row["outcome"] in SILENT]
            likely = [it for it in bugs if usage_of(it["outcome"], facts_in(details[it["signature"]])) <= Usage.UNUSUAL]
            print(
                f"seed {seed}, {'steered' if steer else 'plain'}: {causes_in(bugs)} causes ({causes_in(silent)} silent,"
                f" {causes_in(likely)} in ordinary or unusual code) in {len(bugs)} signatures; {tally.cases} cases,"
                f" {tally.compared / tally.cases:.0%} reach the values,"
                f" {tally.outcomes[Outcome.UNSUPPORTED] / tally.cases:.1%} are refused",
                flush=True,
            )

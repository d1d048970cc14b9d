"""Fuzzes the control backend. Its arithmetic is right, so every failure reported there is a false alarm."""

from pathlib import Path

import typer

from benchmarks.common import campaign


def main(cases: int = 20_000, gradients: bool = False, seed: int = 1, keep: Path | None = None) -> None:
    done = campaign(f"control:gradients={'yes' if gradients else 'no'}", keep, seed=seed, cases=cases, steer=False)
    tally = done.tally
    raised = tally.suspicions + tally.sightings.total() - len(done.found)
    print(f"{tally.cases} cases:", ", ".join(f"{count} {outcome}" for outcome, count in tally.outcomes.most_common()))
    print(f"{tally.packed} of them in packs, and {tally.further_inputs} further inputs besides")
    print(f"{raised} suspicions ({raised / tally.cases:.3%}), {len(done.found)} stored")
    for new in done.found:
        print(f"  {new.finding.signature}: {new.finding.summary}")
    raise typer.Exit(bool(done.found) or raised > tally.cases / 1000)

"""What steering pays on Core ML: bugs found in equal CPU time with and without it, seed by seed."""

from benchmarks.common import campaign


def main(cpu: float = 240, seeds: int = 3) -> None:
    for seed in range(1, seeds + 1):
        for steer in (True, False):
            done = campaign("coreml", cpu=cpu, seed=seed, jobs=1, steer=steer)
            counts = f"{len(done.bugs)} signatures in {len(done.families)} causes, {done.tally.cases} cases"
            share = f"{done.tally.compared / done.tally.cases:.0%} reach the values"
            print(f"seed {seed}, {'steered' if steer else 'plain'}: {counts}, {share}", flush=True)

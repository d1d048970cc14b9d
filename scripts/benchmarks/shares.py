"""How much CPU time is inside the backend: for cases as a runner probes them, and for a whole campaign.

Whatever the workers do not count as the backend's (`fuzz.backends.cpu_account`) is ours.
"""

import contextlib
import gc
import importlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from benchmarks.common import campaign, cpu_seconds
from fuzz.backends.cpu_account import ACCOUNT_FILE, backend_seconds
from fuzz.backends.registry import prepare, resolve
from fuzz.campaign.events import Progress
from fuzz.findings.knowledge import Knowledge
from fuzz.runner import wire
from fuzz.runner.parent import IMPORTS
from fuzz.runner.replies import Probed
from fuzz.runner.session import Session

SEED = 1
_WARM_UP = 0.15  # as many more cases run first, from another seed, so that imports and first uses are not counted


@dataclass(frozen=True)
class Cost:
    """In CPU seconds."""

    total: float
    inside: float
    here: float  # in this process: the runner for probed cases, and the driver for a campaign

    def __sub__(self, earlier: "Cost") -> "Cost":
        return Cost(self.total - earlier.total, self.inside - earlier.inside, self.here - earlier.here)


@contextlib.contextmanager
def accounted() -> Iterator[Callable[[], Cost]]:
    """Gives a function that reads the cost so far. Only workers that start inside the block are counted."""
    with tempfile.TemporaryDirectory() as folder:
        account = Path(folder, "account")
        with mock.patch.dict(os.environ, {ACCOUNT_FILE: str(account)}):
            yield lambda: Cost(cpu_seconds(), backend_seconds(account), time.process_time())


def cost_of_cases(backend: str, cases: int) -> Cost:
    """What a runner does for these cases, with packs, further inputs and the diagnosis of silent faults."""
    given, session = prepare(backend, print, install=True), Session(lambda news: None)
    for name in IMPORTS:  # as a runner's parent does
        importlib.import_module(name)
    gc.freeze()
    session.learn(given, Knowledge())

    def probe(seed: int, count: int) -> None:
        done = 0
        for index in range(count):
            done += _sent(session.probe(given, seed, index, may_hold=True))
        while done < count:
            done += _sent(session.probe_held(given))

    with accounted() as cost, contextlib.closing(session.examiner):
        for launched in resolve(given).one_for_each_launch():
            session.examiner.examine(launched.trivial_case(), launched.spec)
        probe(SEED + 1, round(cases * _WARM_UP))
        start = cost()
        probe(SEED, cases)
        return cost() - start


def _sent(reply: dict[int, Probed]) -> int:
    wire.encode(reply)
    return len(reply)


def print_shares(backend: str, probed: Cost, cases: int, seconds: float) -> None:
    """A campaign of `seconds` gives the driver's cost for a case, and the backend's share of all of a campaign."""
    ours, inside, driver = (probed.total - probed.inside) / cases, probed.inside / cases, 0.0
    if seconds:
        with accounted() as cost:
            start, when_ready = cost(), list[Cost]()

            def note_ready(progress: Progress) -> None:
                if not (when_ready or progress.starting):
                    when_ready.append(cost())

            count = campaign(backend, watch=note_ready, seed=SEED, seconds=seconds, jobs=1).tally.cases
            end = cost()
        whole, running = end - start, end - when_ready[0]
        driver = running.here / count
        print(
            f"  inside the backend, of a campaign of {seconds:.0f} s and {count} cases: "
            f"{whole.inside / whole.total:.0%} of {whole.total:.0f} CPU s, "
            f"and {running.inside / running.total:.0%} once it has started"
        )
    runner = probed.here / cases
    parts = f"runner {runner * 1e3:.1f}, worker {(ours - runner) * 1e3:.1f}, driver "
    parts += f"{driver * 1e3:.1f}" if seconds else "not measured"
    share = (ours + driver) / (ours + driver + inside)
    print(f"  in our own code, of a case: {share:.0%} (ms: backend {inside * 1e3:.1f}, {parts})", flush=True)

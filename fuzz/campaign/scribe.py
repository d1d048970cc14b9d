"""Keeps a campaign's counts on disk, without making the loop wait for the tables."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from fuzz.store.results import Results
from fuzz.store.tables import Row

THREAD = "tables"
_SHARE = 0.01  # of the time, at most, goes to deriving the tables while the campaign runs
_FIRST_GUESS = 0.0004  # seconds that deriving takes for each finding, until it has been timed


class Scribe:
    def __init__(self, results: Results, run: str) -> None:
        self._results, self._run = results, run
        self._thread = ThreadPoolExecutor(1, THREAD)
        self._deriving: Future[None] | None = None
        self._due = time.monotonic() + len(results.details()) * _FIRST_GUESS / _SHARE

    def note(self, tables: Mapping[str, Sequence[Mapping[str, object]]]) -> None:
        self._results.note_progress(self._run, **tables)

    def derive_when_due(self) -> BaseException | None:
        """Gives what stopped the last attempt, such as a half-edited `findings.csv`. The counts are safe meanwhile."""
        if self._deriving and not self._deriving.done():
            return None
        error = self._deriving.exception() if self._deriving else None
        self._deriving = self._thread.submit(self._derive) if time.monotonic() >= self._due else None
        return error

    def finish(self) -> dict[str, Row]:
        self._thread.shutdown()
        return self._results.update()

    def _derive(self) -> None:
        started = time.thread_time()
        self._results.update()
        self._due = time.monotonic() + (time.thread_time() - started) / _SHARE

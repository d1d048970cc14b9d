"""Builds the CSV files now and then while a campaign runs, in a thread, so that the loop never waits for them."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

from fuzz.store.results import Results
from fuzz.store.tables import Row

THREAD = "tables"
_SHARE = 0.01  # the largest share of the campaign's time that building the tables may take
_FIRST_GUESS = 0.0004  # seconds that building takes for each finding, until it has been timed


class TableWriter:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._thread = ThreadPoolExecutor(1, THREAD)
        self._writing: Future[None] | None = None
        self._due = time.monotonic() + len(results.finding_records()) * _FIRST_GUESS / _SHARE

    def write_when_due(self) -> BaseException | None:
        """Returns the error of the last attempt, such as a half-edited `findings.csv`. No counts are lost by one."""
        if self._writing and not self._writing.done():
            return None
        error = self._writing.exception() if self._writing else None
        self._writing = self._thread.submit(self._write) if time.monotonic() >= self._due else None
        return error

    def finish(self) -> dict[str, Row]:
        self._thread.shutdown()
        return self._results.update()

    def _write(self) -> None:
        started = time.thread_time()
        self._results.update()
        self._due = time.monotonic() + (time.thread_time() - started) / _SHARE

"""Replays one backend's findings in several jobs at once."""

import contextlib
import math
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from fuzz.api.replaying import Replayer
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, CaseError
from fuzz.findings.result import Depth, Result
from fuzz.store.corpus import Entry

_CASES_FOR_A_JOB = 50  # each job imports torch and the backend, which takes as long as dozens of replays


class ReplayJobs(contextlib.ExitStack):
    """Each case runs with its own options. Leaving the context stops the replays that are still running."""

    def __init__(self, spec: Spec, entries: Sequence[Entry], jobs: int, depth: Callable[[Case], Depth]) -> None:
        super().__init__()
        count = max(1, min(resolve(spec).status().jobs_allowed(jobs), math.ceil(len(entries) / _CASES_FOR_A_JOB)))
        depths = {id(entry.case): depth(entry.case) for entry in entries}  # `depth` need not be safe in a thread
        self._entries, self._threads = entries, self.enter_context(ThreadPoolExecutor(count))
        self._replayers = [
            self.enter_context(Replayer([spec], keep_options=True, depth=lambda case: depths[id(case)]))
            for _ in range(count)
        ]
        self.callback(self._threads.shutdown, wait=False, cancel_futures=True)
        self._idle = queue.SimpleQueue[Replayer]()
        for replayer in self._replayers:
            self._idle.put(replayer)

    def results(self) -> Iterator[Result | CaseError]:
        """In the order of the entries."""
        return self._threads.map(self._run, self._entries)

    @property
    def broken(self) -> dict[str, str]:
        return {name: error for replayer in self._replayers for name, error in replayer.broken.items()}

    def _run(self, entry: Entry) -> Result | CaseError:
        replayer = self._idle.get()
        try:
            (result,) = replayer.run(entry.case, entry.path)
            return result
        except CaseError as error:
            return error
        finally:
            self._idle.put(replayer)

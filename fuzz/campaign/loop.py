"""The campaign: keeps every lane busy, promising reductions first, and shares the time between the backends."""

import functools
import itertools
import math
import queue
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fuzz.backends.spec import BackendError, NoLowering
from fuzz.campaign.events import Event, Finished, Notice, Plan, Progress, Tally
from fuzz.campaign.held import HeldCases
from fuzz.campaign.lanes import Lane, Lanes, LanesLost, LocalLanes
from fuzz.campaign.ledger import Ledger
from fuzz.campaign.starting import wait_until_ready
from fuzz.campaign.suspects import Promise, Suspect
from fuzz.campaign.target import Target
from fuzz.campaign.unfinished import Unfinished
from fuzz.case.model import CaseError
from fuzz.case.outcomes import BUGS
from fuzz.findings.knowledge import Knowledge
from fuzz.runner.aim import Choice, Menu
from fuzz.runner.client import RunnerDied
from fuzz.runner.tasks import Task, session_proxy
from fuzz.store.changes import Changes

if TYPE_CHECKING:
    from fuzz.runner.session import Session

_TICK = 0.25  # seconds between progress events
_STEER = 3  # seconds between updates of the steering that is sent to lanes
_SAVE = 10  # seconds between writes of the counts; findings themselves are written at once
_FOR_REPORTS = 0.05  # the share of the time, at its end, in which causes get their remedies and reports
_LEAST_FOR_REPORTS = 10  # seconds; a shorter time would go on starting the other backends
_LAST_SECONDS, _LAST_SHARE = 10, 0.1  # in the shorter of these, at the end of a run, no case waits for a pack
_OVERTIME = 15  # seconds for running reductions to finish after the time is up
_BACKLOG = 200  # a sweep's own waiting failures, at which it reduces whatever share of its time that takes


@dataclass
class _Job:
    target: Target
    tally: Tally
    preamble: list[Task]  # run before the cases, to ask the runner for lists and to update its knowledge
    indices: list[int] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)  # for each index
    suspect: Suspect | None = None
    unfinished: Unfinished | None = None
    listing: str | None = None  # as `Sweep.take_listing` gave it
    started: float = field(default_factory=time.monotonic)


def run_campaign(plan: Plan, stop: threading.Event | None = None, lanes: Lanes | None = None) -> Iterator[Event]:
    """Ends with `Finished`. Setting `stop` ends it at once, with everything saved."""
    if lanes is None and plan.cluster:
        from fuzz.campaign.cluster import ClusterLanes  # Dask is optional

        lanes = ClusterLanes(plan.cluster, plan.backends, plan.others)
    lanes = lanes or LocalLanes(plan.backends, plan.jobs, plan.others)
    try:
        ledger = Ledger(plan)  # it reads the corpus, while the backends start
    except BaseException:
        lanes.close()
        raise
    loop = _Loop(plan, ledger, lanes, stop or threading.Event())
    try:
        yield from loop.run()
    except LanesLost as error:
        loop.lost = str(error)
    finally:
        seconds = ledger.seconds
        lanes.close()
        changes = ledger.close()
    yield loop.finished(seconds, changes)


class _Loop:
    def __init__(self, plan: Plan, ledger: Ledger, lanes: Lanes, stop: threading.Event) -> None:
        self._plan, self._ledger, self._lanes, self._stop = plan, ledger, lanes, stop
        self._jobs: dict[Lane, _Job] = {}
        self._idle: list[Lane] = []
        self._done: queue.SimpleQueue[tuple[Lane, _Job, list[object]]] = queue.SimpleQueue()
        self._sent_versions: dict[tuple[Lane, str], int] = {}  # of the knowledge, by lane and backend
        self._held = {str(target.spec): HeldCases(target) for target in ledger.targets}
        self._dropped: set[tuple[Lane, str]] = set()
        self._broken: dict[str, str] = {}
        self._excused: set[str] = set()  # backends that nobody named, and that can take none of the ops asked for
        self.lost = ""
        self._due = {"tick": 0.0, "steer": 0.0, "save": float(_SAVE)}

    def run(self) -> Iterator[Event]:
        ledger, limit = self._ledger, self._plan.seconds
        yield from wait_until_ready(self._plan, self._lanes, self._stop)
        ledger.start_clock()
        while not self._stop.is_set() and (limit is None or ledger.seconds < limit + _OVERTIME):
            if self._is_due("steer", _STEER) and self._plan.steer and not self._plan.aims:
                for target in ledger.targets:
                    target.knowledge_log.add(Knowledge(avoid=target.steering.changed_chances()))
            if self._is_due("tick", _TICK) or not self._jobs:
                self._sync_workers()
                yield Progress(ledger.seconds, ledger.tallies)
            if self._is_due("save", _SAVE):
                for target in ledger.targets:
                    ledger.count_explained(target)
                ledger.save()
            self._idle = [lane for lane in self._idle if not self._assign(lane)]
            if not self._jobs and (self._idle or not self._may_probe()):
                break
            try:
                self._collect(*self._done.get(timeout=_TICK))
            except queue.Empty:
                continue
            finally:
                while ledger.events:
                    yield ledger.events.popleft()
        for target in ledger.targets:
            ledger.count_explained(target)
        if self._plan.cluster and not self._stop.is_set():
            self._check_served()

    def finished(self, seconds: float, changes: Changes) -> Finished:
        ledger = self._ledger
        pending = sum(len(target.suspects) for target in ledger.targets)
        undecided = 0
        for target in ledger.targets:
            for suspect in target.suspects:
                is_from_this_run = suspect.choice is not None
                if not is_from_this_run or target.knowledge.explain(suspect.hit.identity):
                    continue
                if suspect.hit.outcome in BUGS:
                    undecided += 1
                if suspect.hit.is_regression and suspect.counted_in and suspect.counted_in.reach:
                    suspect.counted_in.reach.unreduced += 1
        return Finished(
            ledger.run,
            seconds,
            ledger.tallies,
            self._broken,
            pending,
            self._stop.is_set(),
            changes,
            self.lost,
            expected=tuple(spec for spec in self._plan.backends if spec.name not in self._excused),
            ops=self._plan.ops,
            undecided=undecided,
            other_releases=ledger.other_releases(),
            is_whole_grid_wanted=self._plan.sweep is not None and self._plan.seconds is self._plan.cases is None,
        )

    def _check_served(self) -> None:
        if not self._lanes.current():
            raise LanesLost("the cluster has no usable worker")
        served = {str(tally.spec) for tally in self._ledger.tallies}
        if unserved := [str(spec) for spec in self._plan.backends if str(spec) not in served]:
            raise LanesLost(f"no worker of the cluster ran {', '.join(unserved)}; `fuzz backends` there says why")

    def _is_due(self, name: str, period: float) -> bool:
        due = self._ledger.seconds >= self._due[name]
        if due:
            self._due[name] = self._ledger.seconds + period
        return due

    def _may_probe(self) -> bool:
        return self._plan.seconds is None or self._ledger.seconds < self._plan.seconds

    def _is_ending(self) -> bool:
        limit = self._plan.seconds
        return limit is not None and limit - self._ledger.seconds < min(_LAST_SECONDS, _LAST_SHARE * limit)

    def _give_back(self, lane: Lane) -> None:
        for held in self._held.values():
            held.give_back(lane)

    def _sync_workers(self) -> None:
        """Requeues the work of lanes that have left, and finds the lanes that have joined."""
        alive = self._lanes.current()
        self._ledger.events += map(Notice, self._lanes.notices)
        self._lanes.notices.clear()
        for lane in self._jobs.keys() - set(alive):
            self._requeue(self._jobs.pop(lane), 0)
            self._give_back(lane)
            self._ledger.events.append(Notice("a cluster worker left; its work goes to the others"))
        for lane in set(self._idle) - set(alive):
            self._give_back(lane)
        self._idle = [lane for lane in alive if lane not in self._jobs]

    def _assign(self, lane: Lane) -> bool:
        for target in self._ledger.shares.in_turn(self._ledger.targets, lane.ready):
            key = str(target.spec)
            if (lane, key) in self._dropped:
                continue
            if not self._ledger.may_run(target, status := lane.ready[key]):
                self._dropped.add((lane, key))
                release = f"{key} {status.version} ({status.evidence})"
                self._ledger.events.append(Notice(f"a worker with {release} is not used: this sweep is of another"))
                continue
            job = _Job(target, self._ledger.tally(target, status), [])
            if tasks := self._work_for(job, lane):
                self._jobs[lane] = job
                lane.start(job.preamble + tasks, functools.partial(self._report, lane, job))
                return True
        return False

    def _report(self, lane: Lane, job: _Job, results: list[object]) -> None:
        """Called from a lane's thread."""
        self._done.put((lane, job, results))

    def _work_for(self, job: _Job, lane: Lane) -> list[Task]:
        plan, target = self._plan, job.target
        tasks: list[Task] = []
        preamble, work = session_proxy(job.preamble.append), session_proxy(tasks.append)
        held, may_hold = self._held[str(target.spec)], target.has_cases(plan.cases) and not self._is_ending()
        if self._may_probe() and held.has_any(lane) and not may_hold:
            work.probe_held(target.spec)
            return tasks
        if self._reduce_next(job, work) or self._finish_next(job, work):
            return tasks
        if not self._may_probe() or not target.has_cases(plan.cases):
            return []
        if target.sweep and not (target.returned or target.sweep.has_work_now):
            return []  # other lanes are listing what is left
        if not self._ledger.all_ops:
            preamble.list_ops(plan.ops)
        if not (target.sharing or target.sampler) and (target.aim or (plan.steer and not plan.ops)):
            preamble.list_choices(target.spec, plan.ops)
        if (version := self._sent_versions.get((lane, str(target.spec)))) != target.knowledge_log.version:
            self._sent_versions[lane, str(target.spec)] = target.knowledge_log.version
            preamble.learn(target.spec, target.knowledge_log.after(version))
        if target.sweep and not target.returned and (listing := target.sweep.take_listing()) is not None:
            job.listing = listing
            if listing:
                work.list_cells(target.spec, listing)
            else:
                work.list_grid(target.spec, plan.ops)
            return tasks
        left = math.inf if plan.seconds is None else plan.seconds - self._ledger.seconds
        job.indices = target.next_indices(min(lane.batch_seconds, left), plan.cases)
        job.choices = [target.choose() for _ in job.indices]
        for index, choice in zip(job.indices, job.choices, strict=True):
            may_wait = may_hold and held.may_hold(index)
            if sweep := target.sweep:
                work.probe_cell(target.spec, index, sweep.cell(index), may_wait and sweep.is_worth_packing(index))
            else:
                work.probe(target.spec, plan.seed, index, plan.ops, choice, target.aim, may_wait)
        return tasks

    def _reduce_next(self, job: _Job, work: "Session") -> bool:
        target = job.target
        is_rationed = self._plan.seconds is not None
        if target.sweep:  # what earlier runs left must not keep it from its cells
            is_rationed = sum(suspect.choice is not None for suspect in target.suspects) < _BACKLOG
        if not self._may_probe():
            kinds = [Promise.NEW, Promise.FAMILIAR]  # these decide the exit status
        elif is_rationed and target.has_cases(self._plan.cases):
            kinds = target.suspects.kinds_within_share(target.seconds)
        else:
            kinds = list(Promise)
        while (suspect := target.suspects.start_next(kinds)) is not None:
            if not self._ledger.count_if_explained(target, job.tally, suspect):
                job.suspect, hit = suspect, suspect.hit
                others = tuple(spec for spec in self._plan.others if spec.name != target.spec.name)
                work.investigate(hit.case, hit.spec, others, tuple(target.spec.options), target.aim, suspect.lead)
                return True
            target.suspects.finish(suspect)
        return False

    def _finish_next(self, job: _Job, work: "Session") -> bool:
        """Reports come last, when each cause's best finding is known. What an aimed run finds needs its checkout."""
        plan, target = self._plan, job.target
        reserved = _FOR_REPORTS * (plan.seconds or 0)
        is_late = reserved >= _LEAST_FOR_REPORTS and self._ledger.seconds + reserved >= (plan.seconds or 0)
        if not self._may_probe() or not (is_late or target.aim or not target.has_cases(plan.cases)):
            return False
        if next_up := self._ledger.take_unfinished(target, job.tally.status):
            job.unfinished, spec = next_up
            work.finish(job.unfinished.case, spec, job.unfinished.record, job.unfinished.others_among(plan.others))
        return next_up is not None

    def _collect(self, lane: Lane, job: _Job, results: list[object]) -> None:
        if self._jobs.get(lane) is not job:
            return  # its work has been requeued already
        del self._jobs[lane]
        self._idle.append(lane)
        self._count(lane, job, results)
        if any(isinstance(result, RunnerDied) for result in results):
            self._sent_versions = {key: version for key, version in self._sent_versions.items() if key[0] is not lane}
            self._give_back(lane)
        if (lane, str(job.target.spec)) in self._dropped:
            self._held[str(job.target.spec)].give_back(lane)

    def _count(self, lane: Lane, job: _Job, results: list[object]) -> None:
        target, seconds = job.target, time.monotonic() - job.started
        target.seconds += seconds
        job.tally.seconds += seconds
        for result in results[: len(job.preamble)]:
            if isinstance(result, CaseError):
                raise result
            if isinstance(result, RunnerDied):
                results = [*job.preamble, BackendError(f"a runner does not start: {result}")]
            if isinstance(result, Menu):
                target.start_choosing(result, self._plan.seed)
            if isinstance(result, list):
                self._ledger.all_ops = result
        results = results[len(job.preamble) :]
        if job.listing == "" and isinstance(failure := results[0], Exception):
            if isinstance(failure, CaseError):
                raise failure
            if not isinstance(failure, BackendError):
                results = [BackendError(f"the grid of {target.spec} cannot be listed: {failure}")]
        errors = (index for index, result in enumerate(results) if isinstance(result, BackendError))
        usable = next(errors, len(results))
        if usable < len(results) and isinstance(error := results[usable], BackendError):
            self._drop(lane, target, error)
            if target.sweep and job.indices and error.suspect is not None:  # or it would end every later sweep too
                target.sweep.note_unchecked(job.indices[usable])
        if job.listing is not None and usable:
            self._ledger.listed(target, job.tally, job.listing, results[0])
            return
        if job.unfinished:
            self._ledger.finished(job.unfinished, results[0])
            return
        if job.suspect and usable:
            target.suspects.finish(job.suspect, seconds)
            self._ledger.investigated(target, job.tally, job.suspect, results[0], seconds)
            return
        drawn = zip(job.indices[:usable], job.choices, strict=False)
        for result, added in itertools.zip_longest(results[:usable], drawn):
            for index, probed, choice in self._held[str(target.spec)].finished(lane, added, result):
                self._ledger.probed(target, job.tally, probed, choice, index)
        target.probes += usable
        target.probe_seconds += seconds
        self._requeue(job, usable)

    def _requeue(self, job: _Job, finished: int) -> None:
        job.target.returned.extend(job.indices[finished:])
        if job.suspect:
            job.target.suspects.put_back(job.suspect)
        if job.target.sweep and job.listing is not None:
            job.target.sweep.put_back_listing(job.listing)

    def _drop(self, lane: Lane, target: Target, error: BackendError) -> None:
        self._dropped.add((lane, str(target.spec)))
        if target.spec.name not in {*self._broken, *self._excused}:
            self._ledger.events.append(Notice(str(error)))
        if isinstance(error, NoLowering) and self._plan.by_default:
            self._excused.add(target.spec.name)
        else:
            self._broken[target.spec.name] = str(error)
        if error.suspect is not None:
            self._ledger.set_aside(error.suspect, target.spec, "the backend has not worked since this case hung")

"""Counts what a campaign's tasks report, and keeps it on disk. Only the driver writes files."""

import time
from collections import deque
from dataclasses import replace

from fuzz.backends.protocol import Status
from fuzz.backends.registry import complete
from fuzz.backends.spec import BackendError, Spec
from fuzz.campaign.backend_shares import BackendShares, stored_yields
from fuzz.campaign.events import Event, NewFinding, Notice, Plan, Reach, Tally
from fuzz.campaign.sharing import worth_of
from fuzz.campaign.steering import Steering
from fuzz.campaign.suspects import Suspect
from fuzz.campaign.sweep import Sweep
from fuzz.campaign.table_writer import TableWriter
from fuzz.campaign.target import Target
from fuzz.campaign.unfinished import Unfinished, unfinished_causes
from fuzz.case.model import Case, Finding
from fuzz.case.origin import model_of
from fuzz.case.outcomes import NOT_JUDGED, Evidence, Outcome
from fuzz.diagnose.records import Coincidence, Unstable
from fuzz.findings.knowledge import Knowledge
from fuzz.findings.leads import lead_in
from fuzz.findings.record import NO_RECORD, FindingRecord
from fuzz.findings.states import OpStatus, State
from fuzz.findings.stored import identity_of, with_identity
from fuzz.runner.aim import Choice
from fuzz.runner.listed_cells import GridOps
from fuzz.runner.replies import Aside, Filed, Hit, Inherited, Probed
from fuzz.store.changes import Changes, between
from fuzz.store.corpus import Corpus
from fuzz.store.leftovers import keep_case, kept_cases
from fuzz.store.lifecycle import is_fixed_on
from fuzz.store.ownership import require_ours
from fuzz.store.results import Results
from fuzz.store.run_records import Share, new_run_id, now
from fuzz.store.schema import PENDING, UNSTABLE
from fuzz.store.sweep_coverage import Coverage, Sweeps

_GAP_LENGTH = 90  # characters of a reason that are kept, so that similar reasons are counted together


class Ledger:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._started = plan, now()
        self.run = new_run_id(self._started)
        require_ours(plan.results, plan.corpus)
        self._corpus, self._results = Corpus(plan.corpus), Results(plan.results)
        self._tallies: dict[tuple[str, str, str], Tally] = {}
        left_out = [*self._corpus.unreadable.values(), *self._corpus.left_out]
        self.events: deque[Event] = deque(Notice(str(reason)) for reason in left_out)
        self.all_ops: list[str] = []
        sheet = self._results.sheet().rows
        self._results.follow(self._corpus)
        self._known_at_start = sheet.keys() | self._results.finding_records().keys()
        if not sheet:
            self._results.update()
        self._new: set[str] = set()
        self._unfinished: list[Unfinished] | None = None  # None when a new finding may have changed the list
        self._taken: set[str] = set()  # the signatures that this run has tried to finish
        self._tables = TableWriter(self._results)
        self.targets = [self._target(spec) for spec in plan.backends]
        yields = stored_yields(self._results.runs().values(), sheet, self._results.finding_records())
        self.shares = BackendShares(yields, by_yield=plan.steer and not plan.aims)
        self._sweeps = Sweeps(self._results.runs().values() if plan.sweep else ())
        self._clock: float | None = None

    def start_clock(self) -> None:
        """The budget is for fuzzing, however long the corpus took to read and the backends took to start."""
        self._clock = time.monotonic()

    @property
    def seconds(self) -> float:
        return 0 if self._clock is None else time.monotonic() - self._clock

    @property
    def tallies(self) -> list[Tally]:
        return list(self._tallies.values())

    def tally(self, target: Target, status: Status) -> Tally:
        key = (str(target.spec), status.version, status.evidence)
        if key not in self._tallies:
            self._tallies[key] = Tally(target.spec, status, reach=Reach(target.aim) if target.aim else None)
        return self._tallies[key]

    def may_run(self, target: Target, status: Status) -> bool:
        """A sweep is of one release: that of the first lane to ask. Only on a cluster can lanes differ."""
        if not (plan := self._plan.sweep):
            return True
        release, harness = plan.release_of(target.spec, status), plan.harnesses[str(target.spec)]
        if target.sweep is None:
            target.sweep = Sweep(self._sweeps.of(release, harness), harness, bool(self._plan.ops), plan.retry)
        return target.sweep.coverage.release == release

    def listed(self, target: Target, tally: Tally, op: str, result: object) -> None:
        """Gives a sweep the reply to `Session.list_cells` for this op, or for "" the reply to `list_grid`."""
        assert target.sweep is not None
        if isinstance(result, GridOps):
            target.sweep.grid_listed(result)
            tally.coverage = target.sweep.coverage
        elif isinstance(result, list):
            target.sweep.cells_listed(op, result)
            tally.judged_ops |= target.sweep.judged_ops
        else:
            target.sweep.cells_listed(op, None)
            reason = str(result).strip().rpartition("\n")[2]
            self.events.append(Notice(f"{target.spec.name}: the cells of {op} could not be listed: {reason}"))

    def other_releases(self) -> list[Coverage]:
        """What earlier sweeps did on the other releases of the backends that this run swept."""
        swept = [target.sweep.coverage.release for target in self.targets if target.sweep]
        backends = {release.backend for release in swept}
        others = (release for release in self._sweeps.releases if release.backend in backends and release not in swept)
        return [self._sweeps.of(release).coverage() for release in others if not release.build]

    def probed(
        self, target: Target, tally: Tally, result: Probed, choice: Choice | None = None, index: int | None = None
    ) -> None:
        cell = index if target.sweep else None
        tally.outcomes[result.outcome] += 1
        tally.compared += result.values_checked
        tally.steps += result.steps
        tally.packed += result.is_packed
        tally.further_inputs += result.further_inputs
        tally.sightings.update(result.known)
        for signature, _ in result.known:
            self._results.note_models(signature, [result.model])
        tally.judged_ops.update(result.judged_ops)
        tally.passed_ops.update(result.passed_ops)
        if tally.status.evidence != Evidence.MOCK:
            tally.agreed_ops.update(result.agreed_ops)
        if result.target:
            on_target = tally.ops_by_target.setdefault(result.target, {OpStatus.AGREES: set(), OpStatus.RUNS: set()})
            on_target[OpStatus.AGREES].update(result.agreed_ops)
            on_target[OpStatus.RUNS].update(result.passed_ops)
        if result.outcome == Outcome.UNCHECKED:
            tally.gaps[result.detail[:_GAP_LENGTH]] += 1
        target.steering.learn(result.passed, result.blamed)
        checked = frozenset() if result.outcome in NOT_JUDGED or result.aside else result.marks
        if tally.reach:
            tally.reach.count(checked)
            tally.reach.inherited += result.aside == Aside.INHERITED
            tally.reach.astray += result.aside == Aside.ASTRAY
        if choice:
            tally.themes[choice.theme] += 1
            if target.sharing:
                target.sharing.spent(choice, result.seconds)
            if target.sampler:
                target.sampler.note(choice, result, checked)
        if result.unstable:
            self._unstable(result.unstable)
        for hit in filter(None, [result.hit, *result.other_hits]):
            finding = with_identity(Finding(backend=hit.spec.portable, summary=hit.detail), hit.identity)
            path = keep_case(self._plan.results, PENDING, replace(hit.case, finding=finding))
            counted_in, lead = (
                tally if hit is result.hit and not result.known else None,
                lead_in(hit.identity, hit.detail),
            )
            own_cell = cell if counted_in else None
            target.suspects.waiting.append(Suspect(hit, path, counted_in, choice, checked, lead, own_cell))
        if target.sweep and cell is not None:
            target.sweep.note(cell, result)

    def count_if_explained(self, target: Target, tally: Tally, suspect: Suspect) -> bool:
        """Counts a waiting failure if something found since explains it."""
        if known := target.knowledge.explain(suspect.hit.identity):
            tally.sightings[known.signature, suspect.hit.outcome] += 1
            self._results.note_models(known.signature, [model_of(suspect.hit.case)])
        elif not suspect.hit.is_regression and target.inherited.explain(suspect.hit.identity):
            _uncount(suspect, inherited=True)
        else:
            return False
        suspect.path.unlink(missing_ok=True)
        return True

    def count_explained(self, target: Target) -> None:
        """Counts this run's waiting failures that have been explained meanwhile."""
        target.suspects.waiting = [
            suspect
            for suspect in target.suspects.waiting
            if not (suspect.counted_in and self.count_if_explained(target, suspect.counted_in, suspect))
        ]

    def investigated(self, target: Target, tally: Tally, suspect: Suspect, result: object, seconds: float = 0) -> None:
        tally.suspicions += 1
        worth = 0.0
        if isinstance(result, Filed):
            worth = self._found(target, tally, result)
            self.shares.earned(target, worth)
        elif isinstance(result, Inherited):
            target.inherited.add(result.case)
            _uncount(suspect, inherited=True)
        else:
            if isinstance(result, Unstable):
                self._unstable(result)
            if isinstance(result, Exception):
                self.set_aside(suspect.hit.case, suspect.hit.spec, f"its reduction ended early: {result}")
            if counted := suspect.counted_in:
                counted.outcomes[suspect.hit.outcome] -= 1
                counted.outcomes[Outcome.UNCHECKED] += 1
                if isinstance(result, Coincidence):
                    counted.gaps["other data did not show a wrong value"] += 1
                else:
                    counted.gaps["a failure was not confirmed"] += 1
            if target.sweep and suspect.cell is not None:
                target.sweep.note_unchecked(suspect.cell)
            _uncount(suspect)
        suspect.path.unlink(missing_ok=True)
        if target.sweep and suspect.cell is not None:
            target.sweep.earned(suspect.cell, worth)
        if target.sharing and suspect.choice:
            target.sharing.spent(suspect.choice, seconds)
            if worth:
                target.sharing.earned(suspect.choice, worth)

    def take_unfinished(self, target: Target, status: Status) -> tuple[Unfinished, Spec] | None:
        """The most important cause that this target can finish, and the options for it. Each is given once."""
        if self._unfinished is None:
            self._unfinished = unfinished_causes(self._results, self._corpus)
        for unfinished in self._unfinished:
            signature = unfinished.record.signature
            is_wanted = signature not in self._taken and (signature in self._new or not target.aim)
            if is_wanted and (spec := unfinished.spec_on(target.spec, status)):
                self._taken.add(signature)
                return unfinished, spec
        return None

    def finished(self, unfinished: Unfinished, result: object) -> None:
        if isinstance(result, FindingRecord):
            self._results.finish(result)
        elif isinstance(result, Exception):
            self.events.append(Notice(f"the report of {unfinished.record.signature} was not written: {result}"))

    def set_aside(self, case: Case, spec: Spec, why: str) -> None:
        finding = Finding(backend=spec.portable, summary=why.partition("\n")[0])
        path = keep_case(self._plan.results, UNSTABLE, replace(case, finding=finding))
        self.events.append(Notice(f"{spec.name}: kept {path}: {why}"))

    def save(self) -> None:
        """Writes the counts so far. The time that this takes does not grow with the results folder."""
        self._save_counts()
        if error := self._tables.write_when_due():
            self.events.append(Notice(str(error)))

    def close(self) -> Changes:
        """Writes the tables. Returns the causes that this run found, or hit again after their fix."""
        self._save_counts()
        after, histories = self._tables.finish(), self._results.histories()
        before = {signature: row for signature, row in after.items() if signature in self._known_at_start}
        for tally in self.tallies:
            for signature in {signature for signature, _ in tally.sightings} & before.keys():
                if is_fixed_on(histories[signature], tally.status.version, tally.status.evidence):
                    after[signature] = after[signature] | {"state": State.REGRESSED}
        return between(before, {key: row for key, row in after.items() if key in before or key in self._new}, histories)

    def _save_counts(self) -> None:
        runs, sightings, ops = [], [], []
        for tally in self.tallies:
            ran = {"run": self.run, "version": tally.status.version, "evidence": tally.status.evidence}
            counts = {outcome: tally.outcomes[outcome] for outcome in Outcome} | {"new": len(tally.new)}
            counts["further_inputs"] = tally.further_inputs
            options = ",".join(f"{key}={value}" for key, value in tally.spec.options.items())
            named = {"backend": tally.spec.name, "options": options, "started": self._started, "seed": self._plan.seed}
            runs.append(
                ran | named | counts | {"seconds": round(tally.seconds, 1), "cases": tally.cases, "finished": now()}
            )
            for (signature, outcome), hits in tally.sightings.items():
                sightings.append(ran | {"signature": signature, "outcome": outcome, "hits": hits})
            statuses = dict.fromkeys(self.all_ops, OpStatus.NEVER_TRIED)
            statuses |= dict.fromkeys(tally.passed_ops, OpStatus.RUNS)
            statuses |= dict.fromkeys(tally.agreed_ops, OpStatus.AGREES)
            ops += [{"op": op, "backend": tally.spec.name, "status": status} for op, status in statuses.items()]
        steered = self.targets if self._plan.steer and not self._plan.aims else []
        steering = {target.spec.name: news for target in steered if (news := target.steering.news())}
        sweeps = [record for target in self.targets if target.sweep and (record := target.sweep.record())]
        if runs and (sweeps or sightings or not self._plan.sweep):  # a sweep of a finished grid leaves no record
            shares = [] if self._plan.sweep else self._time_shares()
            self._results.save_run(
                self.run,
                steering,
                shares,
                sweeps=sweeps,
                ops_by_target=self._ops_by_target(),
                runs=runs,
                sightings=sightings,
                ops=ops,
            )

    def _ops_by_target(self) -> dict[str, dict[str, list[str]]]:
        found: dict[str, dict[str, list[str]]] = {}
        for tally in self.tallies:
            for target, ops in tally.ops_by_target.items():
                own = found.setdefault(f"{tally.spec.name}:{target}", {OpStatus.AGREES: [], OpStatus.RUNS: []})
                own[OpStatus.AGREES] = sorted(ops[OpStatus.AGREES].union(own[OpStatus.AGREES]))
                own[OpStatus.RUNS] = sorted(ops[OpStatus.RUNS].union(own[OpStatus.RUNS]) - {*own[OpStatus.AGREES]})
        return found

    def _time_shares(self) -> list[Share]:
        """Empty unless several backends had to share a limited time."""
        shares = self.shares.shares(self.targets, {str(tally.spec): tally.status for tally in self.tallies})
        return list(shares.values()) if len(shares) > 1 and self._plan.seconds is not None else []

    def _target(self, spec: Spec) -> Target:
        target = Target(spec, Steering(self._results.steering(spec.name) if self._plan.steer else None))
        target.aim = self._plan.aims.get(str(spec))
        records = self._results.finding_records()
        for entry in self._corpus.entries.values():
            if (known := entry.case.finding) and known.backend_name == spec.name:
                (target.inherited if target.has_base else target.knowledge).add(entry.case)
                record = records.get(known.signature or "", NO_RECORD)
                if identity := identity_of(entry.case):
                    target.suspects.know(identity.symptom, record)
                target.causes.add((record.family or known.family or "", known.outcome == Outcome.UNSUPPORTED))
        for path, case in () if target.aim else kept_cases(self._plan.results, PENDING):
            finding = case.finding or Finding()
            try:
                recorded = Spec.parse(finding.backend or "")
                if recorded.name == spec.name and (identity := identity_of(case)):
                    full = complete(spec, recorded.options)
                    hit = Hit(replace(case, finding=None), full, identity)
                    target.suspects.waiting.append(Suspect(hit, path, lead=lead_in(identity, finding.summary or "")))
            except BackendError as error:
                self.events.append(Notice(f"{path}: {error}"))
        return target

    def _found(self, target: Target, tally: Tally, found: Filed) -> float:
        """Stores a finding. Returns the worth of its cause for `Sharing`, or 0 if the cause was known."""
        finding = found.case.finding
        assert finding is not None and finding.signature is not None and finding.outcome is not None
        entry = self._corpus.add(found.case)
        self._results.describe(entry, found.record)
        self._results.note_models(finding.signature, [model_of(found.case)])
        tally.sightings[finding.signature, finding.outcome] += 1
        target.steering.learn([], found.blamed)
        self._unfinished = None
        if identity := identity_of(found.case):
            target.suspects.know(identity.symptom, found.record)
        update = Knowledge()
        update.add(found.case)
        for other in self.targets:
            if other.spec.name == target.spec.name:
                other.knowledge_log.add(update)
        if finding.signature not in self._new and (target.has_base or finding.signature not in self._known_at_start):
            self._new.add(finding.signature)
            tally.new.append(finding)
            # The corpus's case of that signature may be one that the base fails on too.
            path = entry.path if entry.case == found.case else keep_case(self._plan.results, PENDING, found.case)
            self.events.append(NewFinding(finding, path, self.seconds, found.case))
        cause = (finding.family or "", finding.outcome == Outcome.UNSUPPORTED)
        if cause in target.causes:
            return 0
        target.causes.add(cause)
        return worth_of(finding.outcome, found.record.cause)

    def _unstable(self, unstable: Unstable) -> None:
        why = f"{unstable.verdict.outcome} ({unstable.verdict.detail}) shows only sometimes, or only after other cases"
        self.set_aside(unstable.case, unstable.spec, why)


def _uncount(suspect: Suspect, inherited: bool = False) -> None:
    """Stops counting a case as having reached the campaign's goals, since it checked nothing about them."""
    if reach := suspect.counted_in and suspect.counted_in.reach:
        reach.count(suspect.marks, -1)
        reach.inherited += inherited

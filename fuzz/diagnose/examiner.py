"""Runs one case on eager and on a backend, and has the oracle judge it."""

import signal
from collections.abc import Iterator
from dataclasses import replace

import torch

from fuzz.backends.messages import Call, Observation, Reply, Request, Shortfall
from fuzz.backends.protocol import Ability, Launch
from fuzz.backends.registry import find_backend
from fuzz.backends.spec import BackendError, Spec
from fuzz.backends.worker import Worker
from fuzz.case.calls import each_call, further_inputs
from fuzz.case.dtypes import kind
from fuzz.case.model import USER_MODEL, Case
from fuzz.case.outcomes import DEATHS, PASSES, SILENT, Outcome
from fuzz.diagnose.parts import in_parts
from fuzz.diagnose.records import Unstable
from fuzz.diagnose.watch import Watch
from fuzz.eager.run import Run, run_case, run_once
from fuzz.oracle.judge import judge
from fuzz.oracle.shipped import judge_shipped
from fuzz.oracle.verdict import Verdict

_CPU_SECONDS = 300  # for eager and the oracle on one case; the system then ends the runner with SIGPROF


class Examiner:
    """Owns a runner's workers. Every `spec` holds a value for each option."""

    def __init__(self) -> None:
        self._workers: dict[Launch, Worker] = {}
        self._hung_on: dict[Launch, Case | None] = {}
        self._proved_with: dict[Launch, Spec] = {}  # a later spec may be a remedy that the backend declines
        self.runs = 0
        self._is_copied = False
        self.unstable: Unstable | None = None  # the last death that a second worker did not repeat
        self.watch: Watch | None = None

    def examine(
        self,
        case: Case,
        spec: Spec,
        eager: Run | None = None,
        diagnose: bool = False,
        twice: bool = True,
    ) -> Verdict:
        """With `diagnose`, a silent fault names its graph pass. Without `twice`, one death counts as a crash."""
        self.renew_time_limit()
        eager = eager or run_case(case)
        if (real := in_parts(case, eager, spec)) is not case:
            return self.examine(real, spec, None, diagnose, twice)
        if lacking := _lacking(case, spec):
            return Verdict(Outcome.UNCHECKED, f"{spec.name} {lacking}", shortfall=Shortfall.ABILITY)
        request = Request(case, dict(spec.options), eager.types, diagnose, shipped=case.origin == USER_MODEL)
        verdict = _of_all_calls(case, self._each_verdict(request, eager, spec))
        self._hung_on[find_backend(spec.name).launch(spec)] = case if verdict.outcome == Outcome.HANG else None
        if verdict.outcome not in DEATHS or not twice:
            return verdict
        again = self.examine(case, spec, eager, diagnose, twice=False)
        if again.outcome not in DEATHS:
            self.unstable = Unstable(case, spec, verdict)
        return again

    def diagnosed(self, case: Case, spec: Spec, eager: Run) -> Verdict:
        """Pays for a diagnosis only where there is something to diagnose."""
        verdict = self.examine(case, spec, eager)
        return self.examine(case, spec, eager, diagnose=True) if verdict.outcome in SILENT else verdict

    def fresh(self, spec: Spec) -> None:
        """The next case gets a worker that has seen nothing but the trivial case."""
        self._worker(spec)[1].supervisor.stop()

    def share_imports(self) -> None:
        """From now on, workers that can start as copies of this process do, which saves importing torch again."""
        self._is_copied = True

    def hold_model(self) -> None:
        """Says that this process has just loaded a model. Workers that can share it start again, as copies of it."""
        self.share_imports()
        for launch in [launch for launch in self._workers if launch.inherits]:
            self._workers.pop(launch).close()

    def renew_time_limit(self) -> None:
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)

    def close(self, gently: bool = True) -> None:
        signal.setitimer(signal.ITIMER_PROF, 0)
        for worker in list(self._workers.values()):
            worker.close() if gently else worker.supervisor.abandon()

    def _each_verdict(self, request: Request, eager: Run, spec: Spec) -> Iterator[Verdict]:
        """One for each call, for as long as they are wanted."""
        backend, case = find_backend(spec.name), request.case
        cases, judging = each_call(case), judge_shipped if request.shipped else judge
        runs = [run_once(cases[0]) if case.states else eager, *eager.later]
        at_once = Ability.CALLS in backend.abilities(spec)
        if at_once:
            calls = [Call(it, run.types) for it, run in zip(further_inputs(case), eager.later, strict=True)]
            request = replace(request, calls=calls)
        first = self.observe(request, spec, sum(run.seconds for run in runs))
        yield judging(cases[0], runs[0], with_states(first, case), backend, spec)
        for place, (call, run) in enumerate(zip(cases[1:], runs[1:], strict=True)):
            if not at_once:
                seen = self.observe(replace(request, case=call, types=run.types, compiled_for=case), spec, run.seconds)
                if not (seen.reused or seen.gap):
                    gap = f"{spec.name} builds the program anew for each call, so one that takes both was not checked"
                    seen = replace(seen, gap=gap, shortfall=Shortfall.ABILITY)
            elif place < len(first.later):
                seen = first.later[place]
            else:
                seen = Observation(gap="the worker did not answer this call", shortfall=Shortfall.WORKER)
            yield judging(call, run, with_states(seen, case), backend, spec)

    def observe(self, request: Request, spec: Spec, eager_seconds: float = 0) -> Observation:
        launch, worker = self._worker(spec)
        if not worker.supervisor.running:
            self._prove(worker, self._proved_with.get(launch, spec), self._hung_on.get(launch))
            self._proved_with.setdefault(launch, spec)
        self.runs += 1
        torch.default_generator.manual_seed(0)
        if self.watch:
            return self.watch.noting(worker.observe(self.watch.asking(request), eager_seconds))
        return worker.observe(request, eager_seconds)

    def _worker(self, spec: Spec) -> tuple[Launch, Worker]:
        backend = find_backend(spec.name)
        launch = backend.launch(spec)
        if launch not in self._workers:
            self._workers[launch] = Worker(launch, backend.clean_up, self._is_copied and launch.inherits)
        return launch, self._workers[launch]

    def _prove(self, worker: Worker, spec: Spec, hung_on: Case | None) -> None:
        backend = find_backend(spec.name)
        options = backend.options(spec)
        defaults = {key: each.default for key, each in options.items() if each.weights}
        plain = spec.with_options(
            {key: "" for key, each in options.items() if each.checks_less or each.grammar} | defaults
        )
        case = backend.trivial_case(plain)
        eager = run_case(case)
        verdict = judge(case, eager, worker.observe(Request(case, dict(plain.options), eager.types)), backend, plain)
        if verdict.outcome != Outcome.AGREE:
            worker.supervisor.stop()
            said = verdict.failure.message if verdict.failure else ""
            lines = [f"{spec.name} fails its trivial case ({verdict.outcome}: {verdict.detail})", said]
            error = BackendError("\n".join(filter(None, [*lines, backend.recovery if hung_on else ""])))
            error.suspect = hung_on
            raise error


def _lacking(case: Case, spec: Spec) -> str:
    """What keeps the case from being sent at all."""
    abilities = find_backend(spec.name).abilities(spec)
    if case.states and not {Ability.STATE, Ability.CALLS} <= abilities:
        return "keeps no state between calls"
    if Ability.COMPLEX not in abilities and any(kind(each.dtype) == "complex" for each in case.tensors.values()):
        return "takes no complex tensors"
    if Ability.CALLS not in abilities and any(each.flexible for each in case.tensors.values()):
        return "compiles no program with flexible axes"
    return ""


def with_states(seen: Observation, case: Case) -> Observation:
    """States are judged as further outputs."""
    if not case.states or seen.reply != Reply.RAN or seen.outputs is None:
        return seen
    if not case.states.keys() <= seen.states.keys():
        return Observation(gap=seen.gap or "the worker gave no state", shortfall=seen.shortfall or Shortfall.WORKER)
    variants = {key: with_states(each, case) for key, each in seen.variants.items()}
    return replace(seen, outputs=[*seen.outputs, *(seen.states[name] for name in case.states)], variants=variants)


def _of_all_calls(case: Case, verdicts: Iterator[Verdict]) -> Verdict:
    """The first call's, unless it shows no fault and a later one does worse."""
    worst = next(verdicts)
    for place, verdict in enumerate(verdicts if worst.ran_without_fault else (), 1):
        if verdict.outcome != Outcome.AGREE and (worst.outcome in PASSES or verdict.is_finding()):
            where = f"in call {place + 1}" if place <= len(case.calls) else "at the second size"
            worst = replace(verdict, call=place, detail=f"{where}, {verdict.detail}")
        if worst.is_finding():
            break
    return worst

"""Runs a program on a backend, and has the oracle compare every call of it with eager."""

import signal
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from fuzz.backends.interface import SETTINGS
from fuzz.backends.messages import Call, Observation, Request, Shortfall
from fuzz.backends.model_context import ModelContext
from fuzz.backends.protocol import Ability, Launch
from fuzz.backends.registry import ResolvedBackend, resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.backends.worker import Worker
from fuzz.case.calls import further_inputs
from fuzz.case.model import Case
from fuzz.case.outcomes import DEATHS, SILENT, Outcome
from fuzz.case.policy import policy_for
from fuzz.diagnose.abilities import missing_ability, strides_not_taken
from fuzz.diagnose.calls import EagerCall, JudgedCall, calls_of, with_states, worst_call
from fuzz.diagnose.parts import in_parts
from fuzz.diagnose.quantised import judge_quantised
from fuzz.diagnose.records import Unstable
from fuzz.diagnose.watch import ReachRecorder
from fuzz.eager.run import Run, run_case
from fuzz.eager.weights import checksum_of
from fuzz.oracle.judge import judge_call
from fuzz.oracle.verdict import Verdict

_CPU_SECONDS = 300  # for eager and the oracle on one case; the system then ends the runner with SIGPROF
_NEEDS_ITS_MODEL = "a case that needs the settings of the model in which it was found; check that model instead"
_NOT_REPEATED = (
    "its values: the module or its recording gives other outputs on a second run, "
    "as when it keeps something outside its buffers"
)


class Examiner:
    """Owns a runner's workers. Every `spec` holds a value for each option."""

    def __init__(self) -> None:
        self._workers: dict[Launch, Worker] = {}
        self._hung_on: dict[Launch, Case | None] = {}
        #: The options with which each worker first passed its trivial case. A restarted worker is tested with the
        #: same ones, since later options may come from a remedy that the backend declines.
        self._tested_with: dict[Launch, ResolvedBackend] = {}
        self._forks_workers = False
        self._weights: dict[str, int] = {}  # the checksum of each model that a worker will build again
        self._model = ""  # the last that was loaded; with the option `SETTINGS`, a case is converted as it is
        self.runs = 0  # of any backend, so far
        self.unstable: Unstable | None = None  # the last crash or hang that a second worker did not repeat
        self.reach: ReachRecorder | None = None

    def examine(
        self,
        case: Case,
        spec: Spec,
        eager: Run | None = None,
        diagnose: bool = False,
        twice: bool = True,
        min_snr: float | None = None,
    ) -> Verdict:
        """The verdict on a case's worst call. With `diagnose`, a silent fault names its graph pass."""
        self.renew_time_limit()
        eager, backend = eager or run_case(case), resolve(spec)
        if (real := in_parts(case, eager, spec)) is not case:
            return self.examine(real, spec, None, diagnose, twice, min_snr)
        if unchecked := missing_ability(case, backend):
            return unchecked
        shipped = policy_for(case).asks_for_full_precision
        request = Request(case, dict(spec.options), eager.types, diagnose, shipped=shipped)
        if SETTINGS in spec.options:
            if not self._model:
                return Verdict(Outcome.UNCHECKED, _NEEDS_ITS_MODEL)
            request = replace(request, settings_from=self._model)
        if Ability.CALLS in backend.abilities():
            later = zip(further_inputs(case), eager.later, strict=True)
            request = replace(request, calls=[Call(inputs, run.types) for inputs, run in later])
        return worst_call(self.run_calls(request, calls_of(case, eager, min_snr), backend, twice)).verdict

    def run_calls(
        self, request: Request, calls: Sequence[EagerCall], backend: ResolvedBackend, twice: bool = True
    ) -> list[JudgedCall]:
        """Runs and judges the calls of a case or of a user's model.

        With `twice`, a crash or a hang counts only if a second worker repeats it.
        """
        judged = list(self._judge_calls(request, calls, backend))
        verdict = worst_call(judged).verdict
        self._hung_on[backend.launch()] = request.case if verdict.outcome == Outcome.HANG else None
        if verdict.outcome in DEATHS and twice:
            self.renew_time_limit()
            judged = self.run_calls(request, calls, backend, twice=False)
            if worst_call(judged).verdict.outcome not in DEATHS:
                self.unstable = Unstable(request.case, backend.spec, verdict)
        return judged

    def diagnosed(self, case: Case, spec: Spec, eager: Run) -> Verdict:
        """As `examine` with `diagnose`, but the costly diagnosis runs only if the case has a silent fault."""
        verdict = self.examine(case, spec, eager)
        return self.examine(case, spec, eager, diagnose=True) if verdict.outcome in SILENT else verdict

    def observe(self, request: Request, spec: Spec, eager_seconds: float = 0) -> Observation:
        """Sends one request, and returns the answer without judging it."""
        backend = resolve(spec)
        if request.model and (gaps := strides_not_taken(request.case, backend)):
            return Observation(gap=gaps[0], shortfall=Shortfall.ABILITY)
        if files := backend.declared.not_run(backend.spec):
            gap = f"your change to {files[0]} is not what runs; build it, and name that environment as the PATH"
            return Observation(gap=gap, shortfall=Shortfall.WORKER)
        launch, worker = self.start(backend)
        self.runs += 1
        if request.model or request.settings_from:
            weights = None if _can_inherit(launch) else self._weights.get(request.model)
            request = replace(request, context=ModelContext.here(launch.command[0], weights))
        torch.default_generator.manual_seed(0)
        if self.reach is None:
            return worker.observe(request, eager_seconds)
        seen = worker.observe(self.reach.add_to(request), eager_seconds)
        self.reach.record(seen)
        return seen

    def start(self, backend: ResolvedBackend) -> tuple[Launch, Worker]:
        """A worker that has passed the trivial case. Raises `BackendError` if a new one does not."""
        launch, worker = self._worker(backend)
        if not worker.supervisor.running:
            _run_trivial_case(worker, self._tested_with.get(launch, backend), self._hung_on.get(launch))
            self._tested_with.setdefault(launch, backend)
        return launch, worker

    def fresh(self, spec: Spec) -> None:
        """The next case gets a worker that has seen nothing but the trivial case."""
        self._worker(resolve(spec))[1].supervisor.stop()

    def share_imports(self) -> None:
        """From now on, workers are forked from this process where they can be, which saves importing torch again."""
        self._forks_workers = True

    def note_weights(self, model: str, specs: Sequence[Spec]) -> None:
        """Call this once a model is loaded, before it runs. A worker that builds it again must get these weights."""
        self._model = model
        if any(backend.declared.takes_models and not _can_inherit(backend.launch()) for backend in map(resolve, specs)):
            self._weights[model] = checksum_of(model)

    def hold_model(self) -> None:
        """Call this after loading a model. Workers that are forked from this process restart, and so inherit it."""
        self.share_imports()
        for launch in [launch for launch in self._workers if launch.inherits]:
            self._workers.pop(launch).close()

    def renew_time_limit(self) -> None:
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)

    def close(self, gently: bool = True) -> None:
        signal.setitimer(signal.ITIMER_PROF, 0)
        for worker in list(self._workers.values()):
            if gently:
                worker.close()
            else:
                worker.supervisor.abandon()

    def _judge_calls(
        self, request: Request, calls: Sequence[EagerCall], backend: ResolvedBackend
    ) -> Iterator[JudgedCall]:
        """A case stops as soon as its verdict is settled. A model goes on, since its report covers every call."""
        first = self.observe(request, backend.spec, sum(call.eager.seconds for call in calls))
        previous = None
        for index, call in enumerate(calls):
            if request.model and index > len(first.later):
                if not first.failure:
                    unanswered = Verdict(Outcome.UNCHECKED, f"every call after number {index}", call=index - 1)
                    yield JudgedCall(unanswered, previous or first)
                return
            seen = self._later_answer(request, first, call, index, backend) if index else first
            verdict = _verdict_on(request, call, seen, previous, backend)
            if index:
                is_about_this_call = verdict.outcome != Outcome.AGREE and not (seen.gap and seen.gap == first.gap)
                detail = f"{call.label}, {verdict.detail}" if is_about_this_call else verdict.detail
                verdict = replace(verdict, call=index, detail=detail)
            yield JudgedCall(verdict, seen)
            if not request.model and (verdict.is_finding() or not (index or verdict.ran_without_fault)):
                return
            previous = seen

    def _later_answer(
        self, request: Request, first: Observation, call: EagerCall, index: int, backend: ResolvedBackend
    ) -> Observation:
        """The answer to a call after the first. A backend without `Ability.CALLS` needs a request for each."""
        if request.model or Ability.CALLS in backend.abilities():
            if index <= len(first.later):
                return first.later[index - 1]
            return Observation(gap="the worker did not answer this call", shortfall=Shortfall.WORKER)
        single = replace(request, case=call.case, types=call.eager.types, compiled_for=request.case)
        seen = self.observe(single, backend.spec, call.eager.seconds)
        if seen.reused or seen.gap:
            return seen
        gap = f"{backend.name} builds the program anew for each call, so one that takes both was not checked"
        return replace(seen, gap=gap, shortfall=Shortfall.ABILITY)

    def _worker(self, backend: ResolvedBackend) -> tuple[Launch, Worker]:
        launch = backend.launch()
        if launch not in self._workers:
            self._workers[launch] = Worker(launch, backend.declared.clean_up, self._forks_workers and launch.inherits)
        return launch, self._workers[launch]


def _can_inherit(launch: Launch) -> bool:
    return launch.inherits and launch.forks and sys.platform == "linux"


def _verdict_on(
    request: Request, call: EagerCall, seen: Observation, previous: Observation | None, backend: ResolvedBackend
) -> Verdict:
    """A model's reference starts from eager's states after the `previous` call. A case's reruns the earlier calls."""
    if not call.repeats and not seen.failure:
        return Verdict(Outcome.UNCHECKED, seen.gap or _NOT_REPEATED, shortfall=seen.shortfall)
    if seen.quantised is not None:
        return judge_quantised(call.case, call.eager, seen, backend)
    seen = with_states(seen, request.case)
    if request.model:
        return judge_call(call.case, call.eager, seen, backend, previous, call.min_snr).unless_mostly_unjudged()
    return judge_call(call.case, call.eager, seen, backend, min_snr=call.min_snr)


def _run_trivial_case(worker: Worker, backend: ResolvedBackend, hung_on: Case | None) -> None:
    """Raises `BackendError` unless a newly started worker gets the backend's trivial case right."""
    options = backend.options()
    cleared = {key: "" for key, option in options.items() if option.checks_less or option.grammar}
    defaults = {key: option.default for key, option in options.items() if option.weights}
    plain = backend.with_options(cleared | defaults)
    case = plain.trivial_case()
    eager = run_case(case)
    seen = worker.observe(Request(case, dict(plain.spec.options), eager.types))
    verdict = judge_call(case, eager, seen, plain)
    if verdict.outcome == Outcome.AGREE:
        return
    worker.supervisor.stop()
    lines = [
        f"{backend.name} fails its trivial case ({verdict.outcome}: {verdict.detail})",
        verdict.failure.message if verdict.failure else "",
        backend.declared.recovery if hung_on else "",
    ]
    error = BackendError("\n".join(filter(None, lines)))
    error.suspect = hung_on
    raise error

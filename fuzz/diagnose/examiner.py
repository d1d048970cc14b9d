"""Runs one case on eager and on a backend, and has the oracle judge it."""

import signal
from dataclasses import replace

import torch

from fuzz.backends.messages import Request
from fuzz.backends.protocol import Launch
from fuzz.backends.registry import find_backend
from fuzz.backends.spec import BackendError, Spec
from fuzz.backends.worker import Worker
from fuzz.campaign.reports import Unstable
from fuzz.case.model import Case
from fuzz.case.resize import second_size
from fuzz.eager.run import Run, run_case
from fuzz.oracle.judge import judge
from fuzz.oracle.verdict import SILENT, Verdict

_CPU_SECONDS = 300  # for eager and the oracle on one case; the system then ends the runner with SIGPROF
_LOST = ("crash", "hang")


class Examiner:
    """Owns a runner's workers. Every `spec` holds a value for each option."""

    def __init__(self) -> None:
        self._workers: dict[Launch, Worker] = {}
        self._hung_on: dict[Launch, Case | None] = {}
        self.runs = 0
        self.unstable: Unstable | None = None  # the last death that a second worker did not repeat

    def examine(
        self,
        case: Case,
        spec: Spec,
        eager: Run | None = None,
        diagnose: bool = False,
        twice: bool = True,
        model: str = "",
    ) -> Verdict:
        """With `diagnose`, a silent fault names its graph pass. Without `twice`, one death counts as a crash."""
        self.renew_time_limit()
        eager = eager or run_case(case)
        request = Request(case, dict(spec.options), eager.types, diagnose, model=model)
        verdict = self._ask(request, eager, spec, twice)
        other = second_size(case)
        if other is None or verdict.outcome not in ("agree", "precision"):
            return verdict
        eager = run_case(other)
        second = self._ask(replace(request, case=other, types=eager.types, compiled_for=case), eager, spec, twice)
        return verdict if second.outcome == "agree" else replace(second, detail=f"at the second size, {second.detail}")

    def diagnosed(self, case: Case, spec: Spec, eager: Run) -> Verdict:
        """Pays for a diagnosis only where there is something to diagnose."""
        verdict = self.examine(case, spec, eager)
        return self.examine(case, spec, eager, diagnose=True) if verdict.outcome in SILENT else verdict

    def fresh(self, spec: Spec) -> None:
        """The next case gets a worker that has seen nothing but the trivial case."""
        self._worker(spec)[1].stop()

    def renew_time_limit(self) -> None:
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)

    def close(self, gently: bool = True) -> None:
        signal.setitimer(signal.ITIMER_PROF, 0)
        for worker in list(self._workers.values()):
            worker.close() if gently else worker.abandon()

    def _worker(self, spec: Spec) -> tuple[Launch, Worker]:
        backend = find_backend(spec.name)
        launch = backend.launch(spec)
        if launch not in self._workers:
            self._workers[launch] = Worker(launch, backend.clean_up)
        return launch, self._workers[launch]

    def _ask(self, request: Request, eager: Run, spec: Spec, twice: bool) -> Verdict:
        launch, worker = self._worker(spec)
        if not worker.running:
            self._prove(worker, spec, self._hung_on.get(launch))
        self.runs += 1
        torch.default_generator.manual_seed(0)
        verdict = judge(request.case, eager, worker.observe(request), find_backend(spec.name), spec)
        self._hung_on[launch] = request.case if verdict.outcome == "hang" else None
        if verdict.outcome not in _LOST or not twice:
            return verdict
        again = self._ask(request, eager, spec, twice=False)
        if again.outcome not in _LOST:
            self.unstable = Unstable(request.case, spec, verdict.outcome, verdict.detail)
        return again

    def _prove(self, worker: Worker, spec: Spec, hung_on: Case | None) -> None:
        backend = find_backend(spec.name)
        options = backend.options(spec)
        plain = spec.with_options({key: each.default for key, each in options.items() if each.weights})
        case = backend.trivial_case(plain)
        eager = run_case(case)
        verdict = judge(case, eager, worker.observe(Request(case, dict(plain.options), eager.types)), backend, plain)
        if verdict.outcome != "agree":
            worker.stop()
            said = verdict.failure.message if verdict.failure else ""
            lines = [f"{spec.name} fails its trivial case ({verdict.outcome}: {verdict.detail})", said]
            error = BackendError("\n".join(filter(None, [*lines, backend.recovery if hung_on else ""])))
            error.suspect = hung_on
            raise error

"""Tries every distinct use of an op in a model on each backend."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fuzz.backends.messages import Shortfall
from fuzz.backends.protocol import Status
from fuzz.backends.registry import ready_backends, resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import CaseError
from fuzz.case.outcomes import Outcome
from fuzz.case.reading import located
from fuzz.diagnose.records import ModelFile
from fuzz.diagnose.use_records import Use, UseResult
from fuzz.findings.exit_status import Answer, Check
from fuzz.findings.op_support import Support
from fuzz.runner.client import Runner, RunnerDied
from fuzz.runner.environments import explained, shared_overlay


@dataclass(frozen=True)
class Column:
    spec: Spec
    status: Status


class OpTable:
    """Records the model at once, and tries its uses as the rows are read."""

    def __init__(self, runner: Runner, model: str, label: Path, named: Sequence[Spec]) -> None:
        backends = tuple(named or ready_backends())
        runner.move_to(overlay := shared_overlay(backends))
        self._session, self._model = runner.session(), model
        try:
            listed = self._session.list_uses(model)
            specs = self._session.load_model(ModelFile(model), backends)
        except (CaseError, RunnerDied) as error:
            raise located(label, explained(error, overlay)) from None
        self.uses, self.notes = listed.uses, listed.notes
        self.columns = [Column(spec, resolve(spec).require_ready()) for spec in specs]
        if not self.columns:
            raise BackendError("no backend is ready; `fuzz backends` says what each needs")
        self._broken: dict[str, str] = {}
        self.checks: list[Check] = []  # for the rows that have been read

    def rows(self) -> Iterator[tuple[Use, list[UseResult]]]:
        for index, use in enumerate(self.uses):
            trials = [self._trial(index, column.spec) for column in self.columns]
            for column, trial in zip(self.columns, trials, strict=True):
                self.checks.append(Check(_answer(trial), str(column.spec)))
            yield use, trials

    def _trial(self, index: int, spec: Spec) -> UseResult:
        """Neither a use that ends the runner nor a backend that stops working stops the rest of the table."""
        try:
            why = self._broken.get(str(spec))
            if why is None:
                return self._session.try_use(self._model, index, spec)
        except RunnerDied as error:
            why = str(error)
        except BackendError as error:
            why = self._broken[str(spec)] = str(error).partition("\n")[0]
        return UseResult(Support.UNCHECKED, Outcome.UNCHECKED, why, shortfall=Shortfall.WORKER)


def _answer(trial: UseResult) -> Answer:
    if trial.status == Support.UNCHECKED:
        return Answer.MISSED if trial.shortfall == Shortfall.WORKER else Answer.EXCUSED
    return Answer.PASSED if trial.status == Support.WORKS else Answer.FAILED

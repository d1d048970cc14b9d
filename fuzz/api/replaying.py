"""Runs stored cases again."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fuzz.api.case_folders import cases_under
from fuzz.api.selection import Backends, as_specs, only_local, specs_for
from fuzz.backends.messages import Shortfall
from fuzz.backends.protocol import Status
from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import Case, CaseError, Finding
from fuzz.case.outcomes import Outcome
from fuzz.case.reading import located, read_case
from fuzz.findings.result import Depth, Result, result_of
from fuzz.runner.client import Runner, RunnerDied


def replay(case: str | os.PathLike[str] | Case, backend: Backends = None, *, strict: bool = False) -> list[Result]:
    """Runs a case, a case file or a folder of them, on the backend that each records unless one is given.

    Raises `CaseError` for a bad file, and `BackendError` for a named backend that is misspelled or not ready.
    """
    named = as_specs(backend)
    with Replayer(named, strict, depth=lambda case: Depth.CAUSE) as replayer:
        if isinstance(case, Case):
            return replayer.run(case, None)
        results = []
        for replayed in replayer.run_paths([Path(case)]):
            if isinstance(replayed, CaseError):
                raise replayed
            results += replayed
        return results


class Replayer:
    def __init__(
        self,
        named: Sequence[Spec],
        strict: bool = False,
        everywhere: bool = False,
        keep_options: bool = False,
        depth: Callable[[Case], Depth] = lambda case: Depth.NAME,
    ) -> None:
        """With `keep_options`, a case's own options win over a named backend's, except for local options."""
        self._keep_options, self._depth = keep_options, depth
        self._named, self._strict, self._everywhere = named, strict, everywhere
        self._runner = Runner()
        self.left_out = 0
        self.broken: dict[
            str, str
        ] = {}  # the error of each backend that failed its trivial case, and so is not run again

    def __enter__(self) -> "Replayer":
        return self

    def __exit__(self, *exception: object) -> None:
        self._runner.close()

    def run_paths(self, paths: Iterable[Path], own_only: bool = False) -> Iterator[list[Result] | CaseError]:
        """A case's results, or why its file is bad. One bad file does not stop the others.

        With `own_only`, a folder's cases that record none of the named backends are left out, and counted.
        """
        for given in paths:
            files = cases_under(given) if os.path.isdir(given) else [given]
            if not files:
                yield CaseError(f"{given}: there is no case (*.json) in this folder")
            for path in files:
                if isinstance(path, CaseError):
                    yield path
                    continue
                try:
                    case = read_case(path)
                    if own_only and path != given and self._is_of_another_backend(case):
                        self.left_out += 1
                    else:
                        yield self.run(case, path)
                except CaseError as error:
                    yield error

    def run(self, case: Case, path: Path | None) -> list[Result]:
        try:
            specs = specs_for(
                case, list(map(only_local, self._named)) if self._keep_options else self._named, self._everywhere
            )
            if not specs:
                raise BackendError("no backend is ready; `fuzz backends` says what each needs")
            return [self._on(case, path, spec) for spec in specs]
        except (CaseError, RunnerDied) as error:
            raise located(path or Path("case"), CaseError(str(error))) from None

    def _is_of_another_backend(self, case: Case) -> bool:
        recorded = case.finding.backend_name if case.finding else ""
        return bool(self._named and recorded) and recorded not in {spec.name for spec in self._named}

    def _on(self, case: Case, path: Path | None, spec: Spec) -> Result:
        status = Status(False)
        try:
            status = resolve(spec).status()
            if not status.ready:
                self._runner.session().validate(case)
                raise BackendError(f"{spec.name} is not ready: {status.advice}")
            if spec.name in self.broken:
                raise BackendError(self.broken[spec.name])
            return self._runner.session().replay(case, spec, self._strict, path, self._depth(case))
        except BackendError as error:
            if status.ready:
                self.broken[spec.name] = str(error)
            seen = Finding(
                spec.portable, status.version, Outcome.UNCHECKED, summary=str(error), evidence=status.evidence
            )
            shortfall = Shortfall.WORKER if status.ready else Shortfall.ABILITY
            return replace(result_of(case, path, seen, status.caveat), shortfall=shortfall)

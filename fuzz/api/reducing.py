"""Cuts a failing case or model down to one minimal case for each cause."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fuzz.api.selection import Backends, as_specs, specs_for
from fuzz.backends.registry import complete, find_backend, ready_backends, require_ready
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.document import to_text
from fuzz.case.model import Case, CaseError
from fuzz.case.reading import located, read_case
from fuzz.diagnose.records import Attempt, Cause, Subject
from fuzz.runner.client import Runner, RunnerDied
from fuzz.runner.tasks import Record, Survey
from fuzz.store.files import file_for, locked, write_whole


@dataclass(frozen=True)
class Reduction:
    """True when all is well, so that `assert fuzz.reduce(...)` is a test, and its failure shows every cause."""

    attempts: list[Attempt]

    @property
    def causes(self) -> list[Cause]:
        found = (cause for attempt in self.attempts for cause in attempt.causes)
        return list({cause.result.signature: cause for cause in reversed(list(found))}.values())[::-1]

    @property
    def fails(self) -> bool:
        return any(attempt.causes or attempt.unexplained for attempt in self.attempts)

    @property
    def ok(self) -> bool:
        return not self.fails and any(attempt.result.ok for attempt in self.attempts)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rest = [line for attempt in self.attempts for line in (attempt.unexplained, *attempt.unchecked) if line]
        return "\n\n".join([*map(str, self.causes), *rest]) or "no fault was found"


def reduce(
    target: str | os.PathLike[str] | Case,
    backend: Backends = None,
    *,
    strict: bool = False,
    out: str | os.PathLike[str] | None = None,
) -> Reduction:
    """`target` is a case, a case file, `FILE.py:FUNCTION` or `MODEL.pt2`. Minimal cases go to `out`, if given."""
    return Reduction(list(attempts(target, as_specs(backend), strict, Path(out) if out else None)))


def attempts(
    target: str | os.PathLike[str] | Case, named: Sequence[Spec], strict: bool, out: Path | None
) -> Iterator[Attempt]:
    label = Path("case") if isinstance(target, Case) else Path(target)
    model = "" if isinstance(target, Case) else model_name(os.fspath(target))
    case = None if model else target if isinstance(target, Case) else read_case(label)
    with Runner() as runner:
        try:
            if case is None:
                subject = runner.run(Record(model))
                specs = specs_for_model(named, subject.settings)
            else:
                subject, specs = Subject(case), specs_for(case, named)
            if not specs:
                raise BackendError("no backend is ready; `fuzz backends` says what each needs")
            shown: set[str] = set()
            for spec in specs:
                require_ready(spec)
                fixed = [key for each in named if each.name == spec.name for key in each.options]
                fixed = list(spec.options) if model else fixed
                attempt = runner.run(Survey(subject, spec, strict, tuple(fixed), frozenset(shown)))
                causes = [_written(cause, out) for cause in attempt.causes]
                attempt = replace(attempt, result=replace(attempt.result, case=label), causes=causes)
                shown.update(cause.result.signature or "" for cause in attempt.causes)
                yield attempt
        except (CaseError, RunnerDied) as error:
            raise located(label, CaseError(str(error))) from None


def model_name(target: str) -> str:
    """With an absolute path, as workers run elsewhere. Empty for a case file."""
    path, _, function = target.rpartition(":") if ".py:" in target else (target, "", "")
    if Path(path).suffix not in (".py", ".pt2"):
        return ""
    if not Path(path).is_file():
        raise CaseError(f"{path}: No such file")
    if path.endswith(".py") and not function:
        raise CaseError(f"{path}: name the function that builds the model, as in {path}:build")
    return str(Path(path).absolute()) + (f":{function}" if function else "")


def specs_for_model(named: Sequence[Spec], settings: Mapping[str, str]) -> list[Spec]:
    specs = [
        complete(spec, options)
        for spec in named or ready_backends()
        for options in find_backend(spec.name).model_options(spec, settings)
    ]
    return list({str(spec): spec for spec in specs}.values())


def _written(cause: Cause, out: Path | None) -> Cause:
    if out is None or cause.result.signature is None:
        return cause
    path = file_for(out, cause.result.signature)
    with locked(out):
        if not path.exists():
            write_whole(path, to_text(cause.result.program))
    return replace(cause, result=replace(cause.result, case=path))

"""Says whether a case or a model is right on a backend, and cuts it down to one minimal case for each cause."""

import math
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fuzz.api.fixing import draft_for, require_writable, why_no_script, with_script
from fuzz.api.live import write_live
from fuzz.api.reduced_files import ReducedFiles
from fuzz.api.reduction import Reduction
from fuzz.api.selection import Backends, as_specs, specs_for
from fuzz.backends.registry import package_suffixes, ready_backends, ready_converters, resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import Case, CaseError, Finding
from fuzz.case.outcomes import Outcome
from fuzz.case.reading import located, read_case
from fuzz.diagnose.records import Attempt, Cause, ModelFile, StatusLine
from fuzz.eager.live import SUFFIX
from fuzz.findings.result import Result, result_of
from fuzz.reports.op_results import bundled_reports
from fuzz.runner.client import OutOfTime, Runner, RunnerDied
from fuzz.runner.environments import NotLoaded, specs_in_turn

Target = str | os.PathLike[str] | Case
#: A `Result` opens an attempt, and says only what will run. An `Attempt` closes it.
Event = Result | StatusLine | Cause | Attempt


def reduce(
    target: Target,
    backend: Backends = None,
    *,
    strict: bool = False,
    out: str | os.PathLike[str] | None = None,
    package: str | os.PathLike[str] | None = None,
    seconds: float | None = None,
    fix: str | os.PathLike[str] | None = None,
    min_snr: float | None = None,
) -> Reduction:
    """`target` is a case, a case file, `FILE.py:FUNCTION` or `MODEL.pt2`. Minimal cases go to `out`, if given.

    `package` is a finished conversion to compare with the model. `fix` names a script to write, whose `convert()`
    gives the model converted with its remedies; `Reduction.script` or `no_script` says what became of it.
    `min_snr` is the least signal to noise, in decibels, that rounding may leave in a model's output: 20 by default.
    """
    folder, finished, file = (Path(path) if path else None for path in (out, package, fix))
    return ReduceCommand(as_specs(backend), strict, folder, finished, seconds, fix=file, min_snr=min_snr).run(target)


def check(
    module: Any = None,
    inputs: Any = None,
    /,
    backend: Backends = None,
    *,
    min_snr: float | None = None,
    **settings: Any,
) -> Reduction:
    """`reduce` for a live module. `settings` are the converter's own arguments, and `examples`, `after` or `package`.

    Without a backend, it is tried on those that convert models. `inputs=` is the converter's argument of that name,
    unless the example inputs have not been given.
    """
    module = settings.pop("module", module)
    inputs = settings.pop("inputs", None) if inputs is None else inputs
    named = as_specs(backend)
    with tempfile.TemporaryDirectory(prefix="fuzz-") as folder:
        path, label = Path(folder, f"model{SUFFIX}"), Path(type(module).__name__)
        try:
            write_live(path, (module, inputs, settings))
        except CaseError as error:
            raise located(label, error) from None
        return ReduceCommand(named, converters_only=True, min_snr=min_snr).run(path, label)


@dataclass
class ReduceCommand:
    named: Sequence[Spec]
    strict: bool = False
    out: Path | None = None
    package: Path | None = None
    seconds: float | None = None
    watch: Callable[[Event], None] = lambda event: None
    survives_ctrl_c: bool = False
    fix: Path | None = None  # the script to write, by the first attempt that is right or can be made so
    converters_only: bool = False  # with no backend named, leave out those that only run a model's recording
    min_snr: float | None = None

    def run(self, target: Target, label: Path | None = None) -> Reduction:
        """What has been found is kept if the time runs out."""
        label = label or (Path("case") if isinstance(target, Case) else Path(target))
        model = "" if isinstance(target, Case) else model_name(os.fspath(target))
        checked: Case | ModelFile
        if self.min_snr is not None and not math.isfinite(self.min_snr):
            raise CaseError(f"the least signal to noise must be a number of decibels, not {self.min_snr}")
        if model:
            checked = ModelFile(model, str(self.package.absolute()) if self.package else "", self.min_snr)
        elif self.min_snr is not None:
            raise located(label, CaseError("the least signal to noise is for a model, and this is a case"))
        else:
            checked = target if isinstance(target, Case) else read_case(target)
        if self.fix:
            require_writable(self.fix, model, self.package)
        reduction = replace(self._run(checked, label), is_model=bool(model))
        if self.fix and not reduction.script:
            return replace(reduction, no_script=reduction.stopped or why_no_script(reduction.attempts))
        return reduction

    def _run(self, target: Case | ModelFile, label: Path) -> Reduction:
        until, attempts = time.monotonic() + (self.seconds or math.inf), list[Attempt]()
        files = ReducedFiles(self.out, self.watch)
        with Runner() as runner:
            try:
                for spec in self._specs(runner, target, until):
                    self._attempt(runner, spec, target, label, until, attempts, files)
            except (CaseError, RunnerDied) as error:
                if not any(attempt.causes for attempt in attempts):
                    raise located(label, CaseError(str(error))) from None
                return Reduction(attempts, stopped=f"stopped: {error}")
            except NotLoaded as error:
                return Reduction(attempts, stopped=str(error))
            except OutOfTime:
                return Reduction(attempts, stopped=f"stopped after {self.seconds:g} s")
            except KeyboardInterrupt:
                if not self.survives_ctrl_c:
                    raise
                return Reduction(attempts, stopped="stopped by Ctrl-C")
        tried = {attempt.result.name for attempt in attempts}
        return Reduction(attempts, left_out=[spec.name for spec in self.named if spec.name not in tried])

    def _specs(self, runner: Runner, target: Case | ModelFile, until: float) -> Iterable[Spec]:
        """Every backend and set of options to try."""
        if self.package and isinstance(target, Case):
            raise CaseError("a package needs a model")
        if self.package and not self.package.exists():
            raise CaseError(f"the package {self.package} does not exist")
        if isinstance(target, ModelFile):
            # With no converter, a pass on the backends that only run a model's ops would say nothing of a conversion.
            backends = self.named or ready_converters()
            if not (self.named or self.fix or self.converters_only):
                backends = ready_backends()
            self.watch(StatusLine("loading the model"))
            return specs_in_turn(runner, target, backends, until)
        if specs := specs_for(target, self.named):
            return specs
        raise BackendError("no backend is ready; `fuzz backends` says what each needs")

    def _attempt(
        self,
        runner: Runner,
        spec: Spec,
        target: Case | ModelFile,
        label: Path,
        until: float,
        attempts: list[Attempt],
        files: ReducedFiles,
    ) -> None:
        """Appends an attempt to `attempts`, even if it is cut short."""
        status, told = resolve(spec).require_ready(), dict[str | None, Cause]()
        ran = Finding(spec.portable, status.version, Outcome.UNCHECKED.value, evidence=str(status.evidence))
        opening = result_of(Case({}, [], []), label, ran, status.caveat)

        def tell(news: Cause | StatusLine) -> None:
            if isinstance(news, StatusLine):
                self.watch(news)
            elif news.result.signature not in told:
                self.watch(told.setdefault(news.result.signature, files.write(news)))

        session = runner.session(tell, until)
        fixed = tuple(key for given in self.named if given.name == spec.name for key in given.options)
        self.watch(opening)
        attempt = Attempt(opening, unchecked=["whatever had not been reached"])
        try:
            attempt = session.survey(target, spec, self.strict, fixed)
            told = {cause.result.signature: files.write(cause) for cause in attempt.causes}
            written = any(done.fix and (done.fix.script or done.fix.set_aside) for done in attempts)
            file = None if written else self.fix
            if attempt.causes or file:
                with draft_for(file) as draft:
                    attempt = with_script(session.find_remedies(target, spec, attempt, draft, bundled_reports()), file)
                told = {cause.result.signature: files.write(cause) for cause in attempt.causes}
        finally:
            result = replace(attempt.result, case=label)
            attempts.append(replace(attempt, result=result, causes=list(told.values()), named=bool(self.named)))
            self.watch(attempts[-1])


def model_name(target: str) -> str:
    """The model's name with an absolute path, since workers run in other folders. Empty for a case file."""
    path, _, function = target.rpartition(":") if ".py:" in target else (target, "", "")
    suffix = Path(path).suffix
    if suffix not in (".json", ".py") and suffix in package_suffixes():
        raise CaseError(f"{path} is compared with its module: name the model, and give the package with --package")
    if suffix not in (".py", ".pt2", SUFFIX):
        return ""
    if not Path(path).is_file():
        raise CaseError(f"{path}: No such file")
    if path.endswith(".py") and not function:
        raise CaseError(f"{path}: name the function that builds the model, as in {path}:build")
    return str(Path(path).absolute()) + (f":{function}" if function else "")

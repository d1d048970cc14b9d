"""Tries `--fix` on the corpus's Core ML causes, on the sample models and on real models."""

import statistics
import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import torch

import fuzz
from benchmarks.common import ROOT, cpu_seconds
from fuzz.backends.registry import complete, resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, CaseError, Tensor
from fuzz.case.outcomes import Outcome
from fuzz.case.reading import read_case
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.fixes import FixOutcome
from fuzz.diagnose.mend.programs import WholeModel
from fuzz.diagnose.mend.whole import ProgramFixer
from fuzz.diagnose.model.source import load_source
from fuzz.diagnose.records import Cause
from fuzz.eager.models import load_model
from fuzz.eager.run import run_case
from fuzz.eager.spelling import module_source
from fuzz.findings.result import as_recorded
from fuzz.store.corpus import Corpus
from fuzz.store.results import Results

_MODELS, _ZOO = ROOT / "tests/models", Path(__file__).with_name("zoo.py")
_TRACE, _EXPORT = "coreml:frontend=trace", "coreml:frontend=export"
_SAMPLES = {
    "log_binomial": (f"{_MODELS}/log_binomial.py:build", _TRACE),
    **{
        name: (f"{_MODELS}/conversions.py:{name}", _EXPORT if name == "small_fault_under_fp16" else _TRACE)
        for name in ("ops_without_a_converter", "square_overflows", "mask_of_float32_minimum", "small_fault_under_fp16")
    },
}
_REAL = {name: (f"{_ZOO}:{name}", _TRACE) for name in ("minilm", "dinov2", "t5_encoder", "distilbert", "smollm2")}
_IMPORTS = """
import functools

import coremltools as ct
import numpy as np
import torch
import torch.nn.functional as F

between = functools.cache(lambda *sizes: ct.RangeDim(min(sizes), max(sizes), default=sizes[0]))
"""


@dataclass(frozen=True)
class Tried:
    family: str
    unsupported: bool
    is_fixed: bool
    runs: int


def main(parts: str = "samples,corpus,real", every: int = 1, verbose: bool = False) -> None:
    """A part is `samples`, `corpus`, `real` or one model's name. `every` takes only each nth cause."""
    for part in parts.split(","):
        if part == "corpus":
            _corpus(every, verbose)
        else:
            for name in {"samples": _SAMPLES, "real": _REAL}.get(part, [part]):
                _model(name, *(_SAMPLES | _REAL)[name])


def _model(name: str, target: str, backend: str) -> None:
    """A model counts as fixed if its conversion has a fault and `--fix` writes a script with no last resort."""
    start = cpu_seconds()
    with tempfile.TemporaryDirectory() as folder:
        reduction = fuzz.reduce(target, backend, fix=Path(folder, "fix.py"))
    fix = reduction.attempts[0].fix
    if any(cause.remedy and cause.remedy.is_last_resort for cause in reduction.causes):
        summary = "NOT FIXED: it takes a last resort"
    elif reduction.script and reduction.causes and fix:
        summary = f"fixed, {min(output.snr for output in fix.accuracy):.1f} dB"
    else:
        summary = f"NOT FIXED: {reduction.no_script or 'it has no fault'}"
    print(f"{name:26}{summary}, {cpu_seconds() - start:.0f} CPU s", flush=True)
    for cause in reduction.causes:
        print(f"    {cause.result.outcome} in {cause.result.culprit}: {cause.remedy}", flush=True)


def _corpus(every: int, verbose: bool) -> None:
    torch.set_num_threads(1)
    examiner, tried = Examiner(), list[Tried]()
    try:
        for family, paths in list(_cases_by_cause().items())[::every]:
            for path in paths:
                case = read_case(path)
                unsupported = bool(case.finding and case.finding.outcome == Outcome.UNSUPPORTED)
                if any(
                    trial.family == family and not trial.is_fixed and trial.unsupported <= unsupported
                    for trial in tried
                ):
                    continue  # its cause already counts as not fixed, in every total that includes this case
                summary, is_fixed, runs = _as_a_model(examiner, case)
                tried.append(Tried(family, unsupported, is_fixed, runs))
                if verbose:
                    print("fixed" if is_fixed else "NOT", runs, family, path.stem, summary[:300], flush=True)
    finally:
        examiner.close()
    for label, chosen in (("all", tried), ("without unsupported", [trial for trial in tried if not trial.unsupported])):
        names = {trial.family for trial in chosen}
        whole = len(names - {trial.family for trial in chosen if not trial.is_fixed})
        print(f"{label:21}{whole} of {len(names)} causes ({whole / len(names):.0%}) have every case fixed")
    print(f"{statistics.mean(trial.runs for trial in tried):.1f} runs of the backend a case, over {len(tried)} cases")


def _cases_by_cause() -> dict[str, list[Path]]:
    """The files of the Core ML cases, by cause. A case with an empty tensor at any step is left out."""
    grouped = {signature: row["family"] for signature, row in Results(ROOT / "results").findings().items()}
    causes = defaultdict(list)
    for entry in Corpus(ROOT / "corpus").entries.values():
        path, case, finding = entry.path, entry.case, entry.case.finding
        if finding and finding.backend_name == "coreml" and all(array.size for array in run_case(case).types.values()):
            causes[grouped.get(finding.signature or "") or finding.family or path.stem].append(path)
    return causes


def _as_a_model(examiner: Examiner, case: Case) -> tuple[str, bool, int]:
    """Fixes the case as if it were a user's model. The last step of `--fix`, a clean process, is left out as slow."""
    assert case.finding is not None
    spec, cause = complete(Spec.parse(case.finding.backend or "")), Cause(as_recorded(case, None, ""), [])
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.py")).write_text(_model_source(case), encoding="utf-8")
        try:
            interface = resolve(spec).declared.interface(load_model(f"{path}:build").settings)
            whole = WholeModel(examiner, load_source(f"{path}:build", interface), Path(folder))
            causes, fix = ProgramFixer(examiner, whole, spec, lambda _: None).mend([cause])
        except CaseError as error:
            return str(error), False, 0
    remedies = [fixed.remedy for fixed in causes if fixed.remedy is not None]
    is_fixed = fix.whole == FixOutcome.RIGHT and not any(remedy.is_last_resort for remedy in remedies)
    return " | ".join([fix.detail, *map(str, remedies)]), is_fixed, remedies[0].runs


def _model_source(case: Case) -> str:
    if not case.inputs:  # a converted model needs one
        case = replace(
            case, tensors={"unused": Tensor(role="input", dtype="float32", shape=[1], data=[0])} | case.tensors
        )
    is_dynamic = any(tensor.dynamic for tensor in case.inputs.values())
    arguments = f'{{"inputs": [{", ".join(map(_input_type, case.inputs.values()))}]}}' if is_dynamic else "{}"
    return f"{_IMPORTS}{module_source(case)}\n\ndef build():\n    return Model().eval(), inputs, {arguments}\n"


def _input_type(tensor: Tensor) -> str:
    sizes = list(map(str, tensor.shape))
    for axis, second in tensor.dynamic.items():
        sizes[int(axis)] = f"between({tensor.shape[int(axis)]}, {second})"
    return f'ct.TensorType(shape=[{", ".join(sizes)}], dtype=np.dtype("{tensor.dtype}").type)'

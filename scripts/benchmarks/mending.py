"""Tries `--fix` on sample models and on real models, and the remedies on the corpus's ordinary causes."""

import statistics
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch

import fuzz
from benchmarks.common import ROOT, cpu_seconds
from fuzz.backends.registry import complete
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.remedy import Mending
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.mend import find_remedy
from fuzz.eager.run import run_case
from fuzz.findings.rank import Usage, usage_of
from fuzz.store.corpus import Corpus
from fuzz.store.results import Results

_MODELS, _ZOO = ROOT / "tests/models", Path(__file__).with_name("zoo.py")
_TRACE, _EXPORT = "coreml:frontend=trace", "coreml:frontend=export"
_CONVERSIONS = "ops_without_a_converter square_overflows mask_of_float32_minimum small_fault_under_fp16".split()
_GATES = (
    "fault_behind_a_mask far_positions class_id_as_float state_starts_at_one skip_connection_padded_to_fit "
    "unflatten_by_own_length bicubic_upscaler"
).split()
_BY_EXPORT = ("small_fault_under_fp16", "fault_behind_a_mask")
_ON_EXECUTORCH = dict.fromkeys(("channels_last_pad", "buffer_with_first_values", "int32_zero_points"), "portable")
_ON_EXECUTORCH |= dict.fromkeys(("sequential_conv_norm", "pool_without_a_stride", "quantised_slice"), "xnnpack")
_SAMPLES = {"log_binomial": (f"{_MODELS}/log_binomial.py:build", _TRACE)} | {
    name: (f"{_MODELS}/{file}.py:{name}", _EXPORT if name in _BY_EXPORT else _TRACE)
    for file, names in (("conversions", _CONVERSIONS), ("gates", _GATES))
    for name in names
}
_SAMPLES |= {
    name: (f"{_MODELS}/on_executorch.py:{name}", f"executorch@1.4.1:delegate={delegate}")
    for name, delegate in _ON_EXECUTORCH.items()
}
_REAL = {name: (f"{_ZOO}:{name}", _TRACE) for name in ("minilm", "dinov2", "t5_encoder", "distilbert", "smollm2")}
_FIRST_CAUSE, _FURTHER_CAUSE = 80, 30  # the lines that a script may have


def main(parts: str = "samples,coreml,executorch,real", verbose: bool = False) -> None:
    """A part is `samples`, `real`, one model's name, or a backend whose causes in the corpus are tried."""
    for part in parts.split(","):
        if part in ("coreml", "executorch"):
            _corpus(part, verbose)
        else:
            for name in {"samples": _SAMPLES, "real": _REAL}.get(part, [part]):
                _model(name, *(_SAMPLES | _REAL)[name], verbose)


def _model(name: str, target: str, backend: str, verbose: bool) -> None:
    """A model counts as fixed if its conversion has a fault and `--fix` writes a script with no last resort."""
    start = cpu_seconds()
    with tempfile.TemporaryDirectory() as folder:
        reduction = fuzz.reduce(target, backend, fix=Path(folder, "fix.py"))
        script = reduction.script.read_text(encoding="utf-8") if reduction.script else ""
    fix = reduction.attempts[0].fix
    if any(cause.remedy and cause.remedy.is_last_resort for cause in reduction.causes):
        summary = "NOT FIXED: it takes a last resort"
    elif script and reduction.causes and fix:
        lines, allowed = script.count("\n"), _FIRST_CAUSE + _FURTHER_CAUSE * (len(reduction.causes) - 1)
        linted = subprocess.run(
            [sys.executable, "-m", "ruff", "check", "--isolated", "-q", "-"], input=script, text=True
        )
        summary = f"fixed, {min(output.snr for output in fix.accuracy):.1f} dB, {lines} lines of {allowed}"
        remarks = {"TOO LONG": lines > allowed, "FAILS RUFF": linted.returncode, "with an edit": fix.edit}
        summary = ", ".join([summary, *(remark for remark, applies in remarks.items() if applies)])
    else:
        summary = f"NOT FIXED: {reduction.no_script or 'it has no fault'}"
    print(f"{name:30}{summary}, {cpu_seconds() - start:.0f} CPU s", flush=True)
    for cause in reduction.causes:
        print(f"    {cause.result.outcome} in {cause.result.culprit}: {cause.remedy}", flush=True)
    print(f"    {fix.cost if fix else ''}\n{script if verbose else ''}", flush=True)


def _corpus(backend: str, verbose: bool) -> None:
    """A cause counts as fixed if each of its cases has a remedy that is no last resort."""
    fixed, runs, kinds = dict[str, bool](), list[int](), Counter[str]()
    for family, signature, remedy in remedies_in_corpus(backend):
        fixed[family] = fixed.get(family, True) and bool(remedy) and not remedy.is_last_resort
        runs.append(remedy.runs)
        kinds.update(change.kind for change in remedy.changes[:1])
        if verbose:
            print("fixed" if fixed[family] else "NOT", remedy.runs, family, signature, str(remedy)[:300], flush=True)
    count = sum(fixed.values())
    print(f"{backend}: {count} of {len(fixed)} ordinary causes ({count / len(fixed):.0%}) have every case fixed")
    print(f"{statistics.mean(runs):.1f} runs of the backend a case, over {len(runs)} cases: {dict(kinds)}")


def remedies_in_corpus(backend: str) -> Iterator[tuple[str, str, Mending]]:
    """The cause, signature and remedy of each case that still fails. A cause ends at its first case without one."""
    torch.set_num_threads(1)
    examiner = Examiner()
    try:
        for family, cases in ordinary_cases(backend).items():
            for signature, case in cases.items():
                assert case.finding is not None
                spec = complete(Spec.parse(case.finding.backend or ""))
                if (verdict := examiner.diagnosed(case, spec, run_case(case))).is_finding():
                    yield family, signature, (remedy := find_remedy(examiner, case, spec, verdict))
                    if not remedy or remedy.is_last_resort:
                        break
    finally:
        examiner.close()


def ordinary_cases(backend: str) -> dict[str, dict[str, Case]]:
    """By cause and signature."""
    results, entries = Results(ROOT / "results"), Corpus(ROOT / "corpus").entries
    records, causes = results.finding_records(), defaultdict[str, dict[str, Case]](dict)
    for signature, row in results.findings().items():
        is_ours = row["backend"] == backend and signature in entries
        if is_ours and usage_of(row["outcome"], records[signature].cause) == Usage.ORDINARY:
            causes[row["family"]][signature] = entries[signature].case
    return dict(sorted(causes.items()))

"""Whether real models run whole on TT-NN's mock, in bfloat16 as people run them: op by op, then as one program."""

import contextlib
import sys
from collections import Counter
from pathlib import Path

from fuzz.api.ops_model import OpTable
from fuzz.backends.registry import complete, prepare
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.eager.models import load_model
from fuzz.eager.recorder import record_model
from fuzz.findings.op_support import Support
from fuzz.runner.client import Runner


def main(models: str = "resnet18,minilm_flexible,minilm") -> None:
    """Fails if any use of an op is unchecked."""
    spec, unchecked = prepare("ttnn:mode=mock,dtype=bfloat16", print), 0
    for name in models.split(","):
        target = f"{Path(__file__).with_name('zoo.py')}:{name}"
        unchecked += _op_by_op(name, target, spec)
        with contextlib.closing(Examiner()) as examiner:
            verdict = examiner.examine(record_model(load_model(target).module).case, complete(spec))
        print(f"  as one program: {verdict.outcome} {verdict.detail}", flush=True)
        unchecked += verdict.outcome == Outcome.UNCHECKED
    if unchecked:
        sys.exit("Something is unchecked.")


def _op_by_op(name: str, target: str, spec: Spec) -> int:
    with Runner() as runner:
        rows = [(use, trial) for use, (trial,) in OpTable(runner, target, Path(name), [spec]).rows()]
    counts = Counter(trial.status for _, trial in rows)
    print(f"{name}: {sum(use.count for use, _ in rows)} steps, {len(rows)} uses")
    print("  " + ", ".join(f"{counts[status]} {status}" for status in Support))
    rest = Counter((trial.status, use.op, trial.detail) for use, trial in rows if trial.status != Support.WORKS)
    for (status, op, detail), count in rest.items():
        print(f"  {count:3} {status} {op}: {detail}")
    return counts[Support.UNCHECKED]

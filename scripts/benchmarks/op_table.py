"""Whether real models get a whole op table on TT-NN's mock, where many of their ops have no lowering."""

import sys
from collections import Counter
from pathlib import Path

from benchmarks.common import cpu_seconds
from fuzz.api.ops_model import OpTable
from fuzz.backends.messages import Shortfall
from fuzz.backends.registry import prepare
from fuzz.findings.op_support import Support
from fuzz.runner.client import Runner

MODELS = ("resnet18", "minilm")


def main() -> None:
    """A table is whole if every use has a row, and none is unchecked for any reason but a missing lowering."""
    spec, whole = prepare("ttnn:mode=mock", print), True
    for name in MODELS:
        start, target = cpu_seconds(), f"{Path(__file__).with_name('zoo.py')}:{name}"
        with Runner() as runner:
            table = OpTable(runner, target, Path(name), [spec])
            rows = [(use, trial) for use, (trial,) in table.rows()]
            spent = cpu_seconds() - start
        counts = Counter(trial.status for _, trial in rows)
        print(f"{name}: {sum(use.count for use, _ in rows)} steps, {len(rows)} uses, {spent:.0f} CPU s")
        print("  " + ", ".join(f"{counts[each]} {each}" for each in Support))
        rest = Counter((it.status, use.op, it.detail) for use, it in rows if it.status != Support.WORKS)
        for (status, op, detail), count in rest.items():
            print(f"  {count:3} {status} {op}: {detail}")
        lost = [it for _, it in rows if it.status == Support.UNCHECKED and it.shortfall != Shortfall.LOWERING]
        whole &= bool(counts[Support.WORKS]) and not lost
    if not whole:
        sys.exit("A table is not whole.")

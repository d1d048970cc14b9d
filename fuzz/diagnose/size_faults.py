"""Finds arithmetic on a size that a backend gets wrong. A size is no output, so only a later step shows that."""

from dataclasses import replace

from fuzz.case.model import SCALAR_OPS, Case, Step, is_reference
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.needs import Experiment
from fuzz.diagnose.neighbours import runs
from fuzz.eager.run import run_case
from fuzz.reducer.edits import with_step, without_unused

_SUMS = ("operator.add", "operator.sub")


def wrong_size_step(examiner: Examiner, tried: Experiment) -> tuple[Step, Case] | None:
    """The step, and the case that passes because a subtraction with the same result takes that step's place."""
    values = run_case(tried.case).values
    for index, step in enumerate(tried.case.steps):
        if step.op in SCALAR_OPS and step.op not in _SUMS and is_reference(step.args[0]):
            difference = values[step.operands[0]] - values[step.outs[0]]
            other = with_step(tried.case, index, replace(step, op="operator.sub", args=[step.args[0], difference]))
            if runs(other := without_unused(other)) and examiner.examine(other, tried.spec).passes:
                return step, other
    return None


def only_sizes(case: Case) -> Case | None:
    """The steps that compute sizes for the last one, whose place a product takes."""
    last = case.steps[-1]
    sizes = [name for name in last.operands if name not in case.tensors]
    if not (sizes and case.inputs):
        return None
    product = Step(last.outs[0], "aten.mul.Tensor", [f"%{next(iter(case.inputs))}", f"%{sizes[-1]}"])
    other = without_unused(replace(case, steps=[*case.steps[:-1], product], outputs=product.outs))
    return other if runs(other) else None

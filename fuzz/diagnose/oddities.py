"""How far a reduced case is from code that people ship."""

import re
from collections.abc import Iterator, Sequence

import torch

from fuzz.backends.registry import resolve
from fuzz.case.dtypes import kind
from fuzz.case.model import Case, Step
from fuzz.case.outcomes import Outcome
from fuzz.case.strides import is_channels_last
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.needs import Experiment
from fuzz.diagnose.neighbours import run_time_weights, runs
from fuzz.eager.operators import is_axis, named_arguments, optional_arguments
from fuzz.eager.run import Run
from fuzz.eager.spelling import step_lines
from fuzz.eager.uninitialised import UNINITIALISED
from fuzz.findings.facts import Condition, Need, Oddity
from fuzz.reducer.arguments import plain_dtypes

#: What the layers of `torch.nn` call.
_LAYER = re.compile(
    r"conv|linear$|embedding$|lstm|gru|rnn_|.*_norm$(?<!vector_norm)(?<!matrix_norm)(?<!linalg_norm)|.*_pool\dd|_?upsample"
    r"|pixel_|(leaky_|p)relu|[cgs]?elu$|silu|softplus|(log_)?softmax|hard(tanh|swish|sigmoid)|scaled_dot|.*_pad\dd"
)
#: These count only where an experiment shows the need. The reducer has removed all else that it could.
_BY_CONDITION = {Condition.BROADCAST: Oddity.WIDENING, Condition.RANK: Oddity.RANK, Condition.SIZE_1: Oddity.SIZE_1}
_IMAGE_RANK = 4
_PLAIN_STEPS = 4  # a longer pattern with no layer in it was built to match a pass


def has_layer(case: Case) -> bool:
    return any(_LAYER.match(step.name) for step in case.steps)


def oddities_of(examiner: Examiner, failing: Experiment, eager: Run, needs: Sequence[Need]) -> tuple[Oddity, ...]:
    case, spec, backend = failing.case, failing.spec, resolve(failing.spec)
    found = {_BY_CONDITION[need.condition] for need in needs if need.condition in _BY_CONDITION}
    found.update(_in_data(case, eager), _in_program(case, needs))
    if any(option.weights and spec.options[key] != option.default for key, option in backend.options().items()):
        found.add(Oddity.SETTING)
    if backend.declared.as_shipped:
        shipped = examiner.examine(case, spec.with_options(backend.declared.as_shipped), twice=False)
        if shipped.outcome != failing.verdict.outcome:
            found.add(Oddity.DEBUG_SWITCH)
    if options := backend.declared.as_documented:
        documented = examiner.examine(case, spec.with_options(options), twice=False)
        if documented.outcome == Outcome.SKIPPED:
            found.add(Oddity.UNDOCUMENTED)
    return tuple(oddity for oddity in Oddity if oddity in found)


def _in_data(case: Case, eager: Run) -> Iterator[Oddity]:
    last = case.steps[-1]
    first, results = (
        [eager.types[name] for name in names if name in eager.types] for names in (last.operands[:1], last.outs)
    )
    if any(array.size == 0 for array in eager.types.values()):
        yield Oddity.EMPTY
    shaped = first + results if [] in last.args else first  # an empty list may be the shape of the result
    if any(not array.shape for array in shaped):
        yield Oddity.RANK_0
    if _LAYER.match(last.name) and "3d" not in last.name and any(len(array.shape) > _IMAGE_RANK for array in first):
        yield Oddity.RANK
    if not all(eager.values[name].isfinite().all() for name in case.tensors):
        yield Oddity.NONFINITE
    if case.constants.issuperset(last.operands) or any(step.name in UNINITIALISED for step in case.steps):
        yield Oddity.CONSTANT
    if any(tensor.strides and not is_channels_last(tensor.shape, tensor.strides) for tensor in case.tensors.values()):
        yield Oddity.LAYOUT
    if run_time_weights(case):
        yield Oddity.RUN_TIME_WEIGHT
    if (floats := next(plain_dtypes(case, eager))) != case:
        kinds = {kind(tensor.dtype) for name, tensor in case.tensors.items() if tensor != floats.tensors[name]}
        mixed = any(tensor.dtype == "float32" for tensor in case.tensors.values()) and runs(floats)
        yield Oddity.MIXED if mixed else Oddity.BOOLS if "bool" in kinds else Oddity.DTYPE


def _in_program(case: Case, needs: Sequence[Need]) -> Iterator[Oddity]:
    last = case.steps[-1]
    given = optional_arguments(last)
    switches = {name for name, value in given.items() if isinstance(value, bool) and _LAYER.match(last.name)}
    named = {need.name for need in needs if need.condition == Condition.ARGUMENT and not is_axis(need.name)}
    lengths = {len(value) for value in named_arguments(last).values() if isinstance(value, list)}
    shortened = 1 in lengths and len(lengths - {0}) > 1 and _LAYER.match(last.name)  # `stride=[2]` for `[2, 2]`
    if shortened or (named and named.isdisjoint(switches)):
        yield Oddity.ARGUMENT
    if isinstance(last.out, list) and len(last.out) == 1:
        yield Oddity.ONE_PIECE
    if any(name in step.operands for name in case.outputs for step in case.steps if not step.writes):
        yield Oddity.INNER_OUTPUT
    if len(case.steps) > _PLAIN_STEPS and not has_layer(case):
        yield Oddity.LONG
    if _is_raw(last, step_lines(case)[-1]):
        # Torch's functions pass floats where the schema has integers. Any other call may have a spelling that we lack.
        yield Oddity.RAW_SPELLING if Need(Condition.WHOLE_NUMBER) in needs else Oddity.ARGUMENT


def _is_raw(step: Step, line: str) -> bool:
    """Whether the call needs `torch.ops`, although torch has a public function with the op's name."""
    return f"torch.ops.{step.op}(" in line and (hasattr(torch, step.name) or hasattr(torch.nn.functional, step.name))

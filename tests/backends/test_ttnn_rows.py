"""Each row must mean what its ATen op means. ttnn's golden functions are torch code that says what a call means."""

import functools

import pytest
import torch

from fuzz.backends.lowering import Gap, Operand
from fuzz.backends.ttnn.calls import Call, Constant
from fuzz.backends.ttnn.lowering import ROWS, lower
from fuzz.case.profile import Profile
from fuzz.eager.run import run_case
from fuzz.sources.generated.stream import generate_case

ttnn = pytest.importorskip("ttnn")
OPTIONS = {"dtype": "case", "layout": "tile", "memory": "dram"}


def named(name):
    return None if name == "device" else functools.reduce(getattr, name.split("."), ttnn)


def golden(item, values):
    if isinstance(item, Operand):
        return values[item.name].clone()
    if isinstance(item, Constant):
        return named(item.name)
    if isinstance(item, (list, tuple)):
        return type(item)(golden(each, values) for each in item)
    if not isinstance(item, Call):
        return item
    args, kwargs = golden(item.args, values), {key: golden(each, values) for key, each in item.kwargs.items()}
    if item.function in ("to_layout", "to_memory_config", "from_device"):
        return args[0]
    if item.function in ("matmul", "linear") and args[1].dim() > args[0].dim():
        raise Gap("a second operand of higher rank, on which the golden function never returns")
    return (
        args[0][args[1]] if item.function == "[]" else ttnn.get_golden_function(named(item.function))(*args, **kwargs)
    )


def test_there_are_rows_for_enough_ops():
    assert len({op.split(".")[1] for op in ROWS}) >= 100


@pytest.mark.parametrize("op", ROWS)
def test_a_row_means_its_op(op):
    compared = 0
    for index in range(16):
        case = generate_case(0, index, Profile(ops=frozenset({op}), max_steps=1, patterns=0, max_rank=4))
        if not all(each.shape for each in case.tensors.values()):  # golden functions have rules of their own there
            continue
        eager = run_case(case)
        try:
            step, call = lower(case, eager.types, OPTIONS)[0]
            found = golden(call, eager.values)
        except (Gap, RuntimeError):  # a use that we do not lower, or that the golden function refuses
            continue
        found = [torch.as_tensor(each).double() for each in (found if isinstance(found, (list, tuple)) else [found])]
        torch.testing.assert_close(found, [eager.values[name].double() for name in step.outs], rtol=1e-2, atol=1e-2)
        compared += 1
    assert compared

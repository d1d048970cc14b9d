"""Each row must mean what its ATen op means. ttnn's golden functions are torch code that says what a call means."""

import contextlib
import functools

import pytest
import torch
from support import program, tensor

from fuzz.backends.lowering import Gap, Operand
from fuzz.backends.ttnn.calls import Constant, TTNNCall
from fuzz.backends.ttnn.lowering import ROWS, VIEWS, lower
from fuzz.case.profile import Profile
from fuzz.eager.run import run_case
from fuzz.sources.generator.stream import generate_case

ttnn = pytest.importorskip("ttnn")
OPTIONS = {"dtype": "case", "layout": "tile", "memory": "dram"}


def named(name):
    return None if name == "device" else functools.reduce(getattr, name.split("."), ttnn)


def on_pixels(function):
    """As ttnn documents its spatial ops: channels last in, one flat list of pixels out."""

    def reference(input_tensor, batch_size, weight_tensor=None, bias_tensor=None, **rest):
        sizes = [rest.pop(key) for key in SIZES if key in rest]
        image = input_tensor.reshape(batch_size, *sizes, -1).movedim(-1, 1)
        if weight_tensor is None:
            result = function(image, **{key: value for key, value in rest.items() if key != "channels"})
        else:
            given = {key: value for key, value in rest.items() if key in CONVOLVING}
            result = function(image, weight_tensor, None if bias_tensor is None else bias_tensor.flatten(), **given)
        return result.movedim(1, -1).reshape(1, 1, -1, result.shape[1])

    return reference


SIZES = ("input_length", "input_h", "input_w", "input_height", "input_width")
CONVOLVING = ("stride", "padding", "output_padding", "dilation", "groups")
#: Their golden functions are missing from the wheel, or import tt-metal's tests.
AS_DOCUMENTED = {
    name: on_pixels(getattr(torch.nn.functional, name))
    for name in ("conv1d", "conv_transpose2d", "max_pool2d", "avg_pool2d", "adaptive_avg_pool2d")
}


def golden(item, values):
    if isinstance(item, Operand):
        return values[item.name].clone()
    if isinstance(item, Constant):
        return named(item.name)
    if isinstance(item, (list, tuple)):
        return type(item)(golden(element, values) for element in item)
    if not isinstance(item, TTNNCall):
        return item
    args, kwargs = golden(item.args, values), {key: golden(value, values) for key, value in item.kwargs.items()}
    if item.function in ("to_layout", "to_memory_config", "from_device"):
        return args[0]
    if item.function in ("matmul", "linear") and args[1].dim() > args[0].dim():
        raise Gap("a second operand of higher rank, on which the golden function never returns")
    if item.function in AS_DOCUMENTED:
        return AS_DOCUMENTED[item.function](*args, **kwargs)
    return (
        args[0][args[1]] if item.function == "[]" else ttnn.get_golden_function(named(item.function))(*args, **kwargs)
    )


#: Models use these overloads, and the generator does not.
FIXED_PROGRAMS = {
    "aten.to.device": "t = to.device(x, 'cpu', 'torch.int32')",
    "aten.to.dtype_layout": "t = to.dtype_layout(x, dtype='torch.int32')",
}


def cases_of(op):
    if op in FIXED_PROGRAMS:
        return [program(FIXED_PROGRAMS[op], x=tensor(2, 3))]
    profile = Profile(ops=frozenset({op}), max_steps=1, patterns=0, max_rank=4)
    return [generate_case(0, index, profile) for index in range(16)]


@pytest.mark.parametrize("op", sorted(ROWS))
def test_a_row_means_its_op(op):
    compared = 0
    for case in cases_of(op):
        if not all(leaf.shape for leaf in case.tensors.values()):  # golden functions have rules of their own there
            continue
        eager = run_case(case)
        try:
            step, call = lower(case, eager.types, OPTIONS)[0]
            found = golden(call, eager.values)
        except (Gap, RuntimeError):  # a use that we do not lower, or that the golden function refuses
            continue
        found = [torch.as_tensor(out).double() for out in (found if isinstance(found, (list, tuple)) else [found])]
        torch.testing.assert_close(found, [eager.values[name].double() for name in step.outs], rtol=1e-2, atol=1e-2)
        compared += 1
    assert compared


def test_every_row_that_may_give_a_view_is_known_as_one():
    overloads = {op: functools.reduce(getattr, op.split("."), torch.ops) for op in ROWS}
    views = {
        op.split(".")[1]
        for op, overload in overloads.items()
        if any(out.alias_info for out in overload._schema.returns)
    }
    assert views <= VIEWS


@pytest.mark.parametrize(
    ("text", "outputs", "is_lowered"),
    [
        ("a = neg(x); b = add_.Tensor(a, x); t = relu_(b)", ["t"], True),
        ("a = neg(x); t = relu_(a)", ["t", "a"], False),
        ("a = neg(x); v = view(a, [1, 2]); b = relu_(a); t = neg(v)", ["t"], False),
        ("a = neg(x); v = view(a, [1, 2]); w = t(v); u = squeeze(a); t = relu_(w)", ["u"], False),
    ],
)
def test_a_write_is_lowered_only_where_no_other_value_shows_it(text, outputs, is_lowered):
    case = program(text, outputs, x=tensor(2))
    with contextlib.nullcontext() if is_lowered else pytest.raises(Gap, match="another value"):
        assert len(lower(case, run_case(case).types, OPTIONS)) == len(case.steps)

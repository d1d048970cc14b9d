"""Rewrites that call an equivalent op, or drop an op that does nothing."""

from fuzz.remedies.applying import base_of
from fuzz.remedies.binding import tensors_in
from fuzz.remedies.calls import AtenCall, python_function

#: For each op, another that takes the same arguments and gives the same values.
_EQUIVALENT_OPS = {
    "view": "reshape", "_unsafe_view": "reshape", "reshape": "view", "clip": "clamp", "true_divide": "div",
    "max": "maximum", "min": "minimum", "mm": "matmul", "bmm": "matmul", "concat": "cat", "concatenate": "cat",
    "_unsafe_index": "index", "_to_copy": "to", "lift_fresh_copy": "clone",
}  # fmt: skip
_EQUIVALENT_OPS_ON_BOOLS = {
    "__and__": "logical_and", "bitwise_and": "logical_and", "mul": "logical_and", "minimum": "logical_and",
    "__or__": "logical_or", "bitwise_or": "logical_or", "add": "logical_or", "maximum": "logical_or",
    "__xor__": "logical_xor", "bitwise_xor": "logical_xor", "ne": "logical_xor", "bitwise_not": "logical_not",
    "logical_xor": "ne", "amax": "any", "amin": "all",
}  # fmt: skip
_PUT_BY_SCATTER = """positions = torch.ops.aten.index(torch.arange(input.numel()).reshape(input.shape), indices)
flat = input.reshape(-1).{scatter}(0, positions.reshape(-1), values.expand_as(positions).reshape(-1))
return flat.reshape(input.shape)"""


def _function(name: str) -> str:
    return python_function(name) or f"torch.ops.aten.{name}"


def equivalent_op(call: AtenCall) -> str | None:
    """Calls an equivalent op instead."""
    if call.name.endswith("_with_indices"):  # the indices cost nothing where they are not used
        return f"return {call.again(_function(call.name.removesuffix('_with_indices')))}, {call.again()}[1]"
    if call.name == "reciprocal":
        return f"return torch.ones([1] * input.dim(), dtype={call.result_dtype()}) / input"
    if call.name == "index_put":
        return _put_by_scatter(call)
    if call.name == "convolution":
        axes, is_transposed = call.fixed("weight.dim() - 2"), call.when("transposed", needed=True)
        last = "output_padding, groups, dilation" if is_transposed else "dilation, groups"
        function = "conv_transpose" if is_transposed else "conv"
        return f"return F.{function}{axes}d(input, weight, bias, stride, padding, {last})"
    if call.name in _EQUIVALENT_OPS_ON_BOOLS and all(
        call.when(f"{x}.dtype == torch.bool", True) for x in call.tensors()
    ):
        return f"return {call.again(_function(_EQUIVALENT_OPS_ON_BOOLS[call.name]))}"
    return f"return {call.again(_function(_EQUIVALENT_OPS[call.name]))}" if call.name in _EQUIVALENT_OPS else None


def _put_by_scatter(call: AtenCall) -> str:
    """`index_put`, computed with `where` or `scatter`."""
    adds = call.when("accumulate", needed=True)
    last_is_mask = "all(index is None for index in indices[:-1]) and indices[-1].dtype == torch.bool"
    if not call.when(f"{last_is_mask} and values.numel() == 1"):
        return _PUT_BY_SCATTER.format(scatter="scatter_add" if adds else "scatter")
    after = call.fixed("input.dim() - indices[-1].dim() - len(indices) + 1")
    mask, value = f"indices[-1]{'.unsqueeze(-1)' * after}.expand(input.shape)", "values.reshape([1] * input.dim())"
    return f"return torch.where({mask}, {f'input + {value}' if adds else value}, input)"


def drop_no_op(call: AtenCall) -> str | None:
    """Drops an op that returns an identical view of its operand, or an argument that changes nothing."""
    if "ceil_mode" in call.parameters and call.when("ceil_mode"):
        for name in call.parameters:
            call.fixed("input.shape" if name == "input" else name)
        return f"return {call.again(ceil_mode=None)}"
    if "stable" in call.parameters and not call.when("stable", needed=True):
        return f"return {call.again(_function(call.name), stable=None)}"
    (operand,), (result,) = tensors_in(call.args[call.first]), tensors_in(call.result)
    is_same = (result.stride(), result.storage_offset()) == (operand.stride(), operand.storage_offset())
    if not (call.name == "flip" and not call.args["dims"]) and not (base_of(result) is base_of(operand) and is_same):
        return None
    for name in call.parameters:
        if not call.takes_tensors(name):
            call.fixed(name)
        elif call.when(f"torch.is_tensor({name})"):
            call.fixed(f"{name}.dim()" if call.name in ("flatten", "flip", "alias") else f"{name}.shape")
            call.fixed(f"{name}.dtype")
    returned = f"{call.first}[0]" if call.is_list(call.first) else call.first
    return f"return {call.packed([f'{returned}.clone()' if call.name == 'flip' else returned])}"


def returned_value(call: AtenCall) -> str | None:
    """Returns an in-place op's result without writing it. That is right if the model reads only what it returns."""
    if call.name == "normal_":
        return "return torch.randn_like(input) * std + mean"
    if call.name == "zero_":
        return "return torch.zeros_like(input)"
    if call.name in ("copy_", "fill_"):
        value = list(call.parameters)[1]
        is_tensor = call.when(f"torch.is_tensor({value})")
        return (
            f"return {value}.to(input.dtype).expand_as(input)"
            if is_tensor
            else f"return torch.full_like(input, {value})"
        )
    expression = call.again(_function(f"__{call.name[3:]}" if call.name.endswith("__") else call.name[:-1]))
    is_same = call.value(expression).dtype == call.result.dtype
    return f"return {expression}" + ("" if is_same else ".to(input.dtype)")


def copied_back(call: AtenCall) -> str | None:
    """Writes into a view as `x[...] = value` does, which converters know better than other in-place ops."""
    if call.name == "copy_" or not call.when("input._base is not None") or not (value := returned_value(call)):
        return None
    return f"return input.copy_({value.removeprefix('return ')})"

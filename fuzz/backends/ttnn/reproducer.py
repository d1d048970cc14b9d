"""A pytest in the form of tt-metal's own unit tests."""

from typing import Any

from fuzz.backends.lowering import Gap, Operand
from fuzz.backends.protocol import Fault
from fuzz.backends.spec import BackendError
from fuzz.backends.tolerances import tolerance_for
from fuzz.backends.ttnn.calls import Constant, TTNNCall
from fuzz.backends.ttnn.leaves import placement
from fuzz.backends.ttnn.lowering import lower
from fuzz.backends.ttnn.modes import L1_SMALL, SIMULATOR_SWITCHES
from fuzz.case.outcomes import Evidence, Outcome
from fuzz.eager.spelling import step_lines, tensor_source, torch_imports, variable

_HEAD = """import pytest
{imports}import ttnn


@pytest.fixture
def device():  # leave this out inside tt-metal, which has its own
    device = ttnn.open_device(device_id=0, l1_small_size={l1_small})
    yield device
    ttnn.close_device(device)


def test_matches_torch(device):
"""


def test_source(fault: Fault) -> str:
    case, options = fault.case, fault.spec.options
    try:
        steps = lower(case, fault.types, options)
    except Gap as gap:
        raise BackendError(f"ttnn: {gap}") from None
    outputs = [fault.subject] if fault.subject else case.outputs
    lines = [f"{variable(name)} = {tensor_source(tensor)}" for name, tensor in case.tensors.items()]
    lines += [*step_lines(case), f"expected = [{', '.join(map(variable, outputs))}]", ""]
    for name, tensor in case.tensors.items():
        call = TTNNCall("from_torch", (Operand(name, tensor.dtype, tensor.shape),), placement(tensor, options))
        lines.append(f"{variable(name)} = {_source(call)}")
    for step, call in steps:
        targets = ", ".join(map(variable, step.outs))
        if isinstance(step.out, list) and len(step.out) == 1:
            targets += ","
        lines.append(f"{targets} = {_source(call)}")
    lines += [f"actual = [{', '.join(f'ttnn.to_torch({variable(name)})' for name in outputs)}]", ""]
    lines.append("assert [tensor.shape for tensor in actual] == [tensor.shape for tensor in expected]")
    if fault.outcome == Outcome.DTYPE:
        lines.append("assert [tensor.dtype for tensor in actual] == [tensor.dtype for tensor in expected]")
    if fault.outcome in (Outcome.VALUE, Outcome.PRECISION):
        lines.append(f"torch.testing.assert_close(actual, expected, check_dtype=False, {tolerance_for(fault)})")
    body = "".join(f"    {line}".rstrip() + "\n" for line in lines)
    return _how_it_ran(fault) + _HEAD.format(imports=torch_imports(body), l1_small=L1_SMALL) + body


def _how_it_ran(fault: Fault) -> str:
    if fault.evidence != Evidence.SIMULATOR:
        return ""
    switches = " ".join(f"{name}={value}" for name, value in SIMULATOR_SWITCHES.items())
    return f"# Seen on ttsim, with {switches}.\n# The second selects other kernels than a card runs by default.\n"


def _source(item: Any) -> str:
    if isinstance(item, Operand):
        return variable(item.name)
    if isinstance(item, Constant):
        return item.name if item.name == "device" else f"ttnn.{item.name}"
    if isinstance(item, (list, tuple)):
        inner = ", ".join(map(_source, item))
        return f"[{inner}]" if isinstance(item, list) else f"({inner})"
    if isinstance(item, TTNNCall) and item.function == "[]":
        indices = ", ".join(":" if isinstance(index, slice) else repr(index) for index in item.args[1])
        return f"{_source(item.args[0])}[{indices}]"
    if isinstance(item, TTNNCall):
        keywords = (f"{key}={_source(value)}" for key, value in item.kwargs.items())
        return f"ttnn.{item.function}({', '.join([*map(_source, item.args), *keywords])})"
    return f'float("{item}")' if isinstance(item, float) and str(item) in ("inf", "-inf", "nan") else repr(item)

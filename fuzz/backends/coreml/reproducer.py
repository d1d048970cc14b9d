"""A standalone script, as Apple's maintainers ask for: torch and coremltools only."""

from dataclasses import replace

from fuzz.backends.protocol import Fault
from fuzz.case.calls import each_call
from fuzz.case.dtypes import kind
from fuzz.case.model import Case, Tensor
from fuzz.case.outcomes import Outcome
from fuzz.eager.spelling import module_source, tensor_source, torch_imports

_SHAPES = """
found = [tuple(each.shape) for each in model._mil_program.functions["main"].outputs]
assert found == [tuple(each.shape) for each in expected], f"{found}, not {[tuple(each.shape) for each in expected]}"
"""
_DTYPES = """
to_text = ct.converters.mil.mil.types.builtin_to_string
found = [to_text(each.dtype) for each in model._mil_program.functions["main"].outputs]
assert "{wanted}" in found[{index}], f"{{found[{index}]}}, where PyTorch gives {{expected[{index}].dtype}}"
"""
_VALUES = """
if sys.platform != "darwin":
    print(model._mil_program)
    sys.exit(f"predict() needs macOS. The program above should give {{expected[{index}]}}")
description = model.get_spec().description
found = model.predict({{each.name: tensor.float().numpy() for each, tensor in zip(description.input, inputs)}})
actual = torch.tensor(found[description.output[{index}].name]).double().squeeze()
torch.testing.assert_close(actual, expected[{index}].double().squeeze(), rtol={tolerance}, atol={tolerance})
"""


def script(fault: Fault) -> str:
    case, options = fault.case, fault.spec.options
    if not case.inputs:
        case = replace(
            case, tensors={"unused": Tensor(role="input", dtype="float32", shape=[1], data=[0.0])} | case.tensors
        )
    source, other = module_source(case), next(iter(each_call(case)[1:]), None)
    settings = [
        "program",
        *([f"inputs=[{', '.join(map(_input_type, case.inputs.values()))}]"] if options["frontend"] == "trace" else []),
        'convert_to="mlprogram"',
        f"minimum_deployment_target=ct.target.{options['target']}",
        f"compute_precision=ct.precision.FLOAT{options['precision'][2:]}",
    ]
    lines = [
        f"program = {_capture(case, options['frontend'])}",
        "model = ct.convert(",
        *(f"    {each}," for each in settings),
        ")",
    ]
    check = _check(fault, case, dynamic=other is not None)
    if check and other is not None:
        lines.append(
            f"inputs = ({''.join(f'{tensor_source(each)}, ' for each in other.inputs.values())})  # the second size"
        )
    lines += ["expected = Model().eval()(*inputs)"] * bool(check)
    imports = (
        "import sys\n\n" * ("sys." in check)
        + "import coremltools as ct\n"
        + "import numpy as np\n" * ("np." in settings[1])
    )
    return f"{imports}{torch_imports(source)}\n\n{source}\n" + "\n".join(lines) + (check or "\n")


def _check(fault: Fault, case: Case, dynamic: bool) -> str:
    index = case.outputs.index(fault.subject) if fault.subject in case.outputs else 0
    if fault.outcome == Outcome.DTYPE:
        wanted = {"int": "int", "float": "fp", "bool": "fp"}[kind(fault.types[case.outputs[index]].dtype)]
        return _DTYPES.format(index=index, wanted=wanted)
    if fault.outcome == Outcome.SHAPE and not dynamic:
        return _SHAPES
    tolerance = "1e-2" if fault.spec.options["precision"] == "fp16" else "1e-5"
    return _VALUES.format(index=index, tolerance=tolerance) if fault.outcome in (Outcome.VALUE, Outcome.SHAPE) else ""


def _capture(case: Case, frontend: str) -> str:
    if frontend == "trace":
        return "torch.jit.trace(Model().eval(), inputs, check_trace=False)"
    shapes = [
        ", ".join(
            f'{axis}: torch.export.Dim("size", max={max(size, each.shape[int(axis)])})'
            for axis, size in each.dynamic.items()
        )
        for each in case.inputs.values()
    ]
    dynamic = f", dynamic_shapes=[{', '.join(f'{{{each}}}' for each in shapes)}]" * any(shapes)
    return f"torch.export.export(Model().eval(), inputs{dynamic}).run_decompositions({{}})"


def _input_type(tensor: Tensor) -> str:
    sizes = [
        f"ct.RangeDim(1, {max(size, tensor.dynamic[str(axis)])}, default={size})"
        if str(axis) in tensor.dynamic
        else str(size)
        for axis, size in enumerate(tensor.shape)
    ]
    return f"ct.TensorType(shape=[{', '.join(sizes)}], dtype=np.{'bool_' if tensor.dtype == 'bool' else tensor.dtype})"

"""The lines with which a printed test converts its model, as the worker does."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence

from fuzz.backends.coreml.interface import NEURAL_NETWORK
from fuzz.backends.coreml.pictures import picture_in
from fuzz.backends.coreml.schemes import compressions
from fuzz.backends.dynamic_shapes import DynamicShapes, Ranges
from fuzz.backends.interface import TRACE, Axis
from fuzz.case.calls import further_inputs
from fuzz.case.model import Array, Case, Role, Tensor
from fuzz.eager.spelling import buffer_name, tensor_source

_UNBOUNDED = 2**16  # an mlprogram needs an upper bound
_MOST_SHAPES = 128  # the most that Core ML lets one input enumerate


def conversion_lines(case: Case, options: Mapping[str, str]) -> list[str]:
    """Lines that read `Model` and `inputs`, and define `mlmodel`."""
    shapes = DynamicShapes.of_case(case, Ranges.EXACT)
    axes, lines, settings = shapes.axes, [], []
    if options["frontend"] == TRACE:
        lines.append(f"program = torch.jit.trace(Model().eval(), {fresh(case, 'inputs')}, check_trace=False)")
    else:
        lines += _export_lines(case, shapes)
    if (picture := picture_in(options)) or options["frontend"] == TRACE:
        may_list = sum(map(bool, axes)) == 1  # before iOS18, only one input may list its shapes
        ranges: dict[str, str] = {}
        types = [
            _input_type(tensor, own, may_list, ranges) for tensor, own in zip(case.inputs.values(), axes, strict=True)
        ]
        lines += [f"{name} = {text}" for name, text in ranges.items()]
        if picture:
            types[0] = f"ct.ImageType(shape={next(iter(case.inputs.values())).shape}, {_keywords(picture.arguments)})"
        settings.append(_listed("inputs", types))
    if case.states:
        settings.append(_listed("states", [_state_type(name, tensor) for name, tensor in case.states.items()]))
    if options.get("format") == NEURAL_NETWORK:
        settings.append(f'convert_to="{NEURAL_NETWORK}"')
    else:
        settings += [
            'convert_to="mlprogram"',
            f"minimum_deployment_target=ct.target.{options['target']}",
            f"compute_precision=ct.precision.FLOAT{options['precision'][2:]}",
        ]
    settings.append("compute_units=ct.ComputeUnit.CPU_ONLY")
    if skipped := [json.dumps(f"common::{name}") for name in options.get("skip", "").split("+") if name]:
        lines += ["pipeline = ct.PassPipeline.DEFAULT", f"pipeline.remove_passes({{{', '.join(skipped)}}})"]
        settings.append("pass_pipeline=pipeline")
    arguments = [f"    {line}" for argument in ["program", *settings] for line in f"{argument},".splitlines()]
    return [*"\n".join(lines).splitlines(), "mlmodel = ct.convert(", *arguments, ")"]


def _export_lines(case: Case, shapes: DynamicShapes) -> list[str]:
    lines, arguments = [], "inputs"
    if shapes.example:
        example = further_inputs(case)[shapes.example - 1]
        lines += ["example = (", *(f"    {input_literal(array)}," for array in example.values()), ")"]
        arguments = "example"
    if any(shapes.axes):
        lines.append(_listed("shapes", shapes.source(), " = "))
        arguments += ", dynamic_shapes=shapes"
    lines.append(f"program = torch.export.export(Model().eval(), {arguments}, strict=False)")
    return [*lines, "program = program.run_decompositions({})"]


def compression_lines(options: Mapping[str, str], last: str) -> list[str]:
    """Lines that read `mlmodel` and define `compressed`. They stop after the function `last`, if there is one."""
    lines = []
    for step in compressions(options.get("compress", "")):
        source, joint = ("compressed", ", joint_compression=True") if step.joint else ("mlmodel", "")
        lines.append(f"config = cto.{step.config}({_keywords(step.arguments)})")
        lines.append(f"compressed = cto.{step.function}({source}, cto.OptimizationConfig(config){joint})")
        if step.function == last:
            break
    return lines


def _keywords(arguments: Mapping[str, object]) -> str:
    return ", ".join(
        f"{key}={json.dumps(value) if isinstance(value, str) else value}" for key, value in arguments.items()
    )


def fresh(case: Case, inputs: str) -> str:
    """The expression for the inputs: a copy, if the program writes into tensors."""
    return f"copy.deepcopy({inputs})" if any(step.writes for step in case.steps) else inputs


def input_literal(array: Array) -> str:
    """The array as torch source. An array without values becomes zeros."""
    data = array.data if array.has_values else [0] * array.size
    return tensor_source(Tensor(role=Role.INPUT, dtype=array.dtype, shape=array.shape, data=data, bytes=array.bytes))


def _listed(name: str, items: Sequence[str], equals: str = "=") -> str:
    inner = "".join(items) if len(items) == 1 else "\n" + "".join(f"    {item},\n" for item in items)
    return f"{name}{equals}[{inner}]"


def _input_type(tensor: Tensor, axes: Mapping[int, Axis], may_list: bool, ranges: dict[str, str]) -> str:
    """The source of one `ct.TensorType`. The `RangeDim`s that it refers to are added to `ranges`."""
    choices = [axes[dim].sizes if dim in axes else [size] for dim, size in enumerate(tensor.shape)]
    if (
        may_list
        and all(isinstance(sizes, list) for sizes in choices)
        and 1 < math.prod(map(len, choices)) <= _MOST_SHAPES
    ):
        shape = f"ct.EnumeratedShapes({list(itertools.product(*choices))}, default={tensor.shape})"
    else:
        for dim, axis in axes.items():
            ranges[axis.name] = f"ct.RangeDim({axis.least}, {axis.most or _UNBOUNDED}, default={tensor.shape[dim]})"
        shape = f"[{', '.join(axes[dim].name if dim in axes else str(size) for dim, size in enumerate(tensor.shape))}]"
    return f"ct.TensorType(shape={shape}, dtype=np.{'bool_' if tensor.dtype == 'bool' else tensor.dtype})"


def _state_type(name: str, tensor: Tensor) -> str:
    return f'ct.StateType(ct.TensorType(shape={tensor.shape}, dtype=np.float16), name="{buffer_name(name)}")'

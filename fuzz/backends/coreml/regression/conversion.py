"""The lines with which a printed test converts its model, as the worker does."""

import json
from collections.abc import Mapping, Sequence

import torch

from fuzz.backends.capture import Axis, flexible_axes
from fuzz.case.calls import further_inputs
from fuzz.case.model import Case, Tensor
from fuzz.eager.spelling import variable

_UNBOUNDED = 2**16  # an mlprogram needs an upper bound


def conversion_lines(case: Case, options: Mapping[str, str]) -> list[str]:
    """They read `Model` and `inputs`, and define `mlmodel`."""
    later = further_inputs(case)
    axes = [flexible_axes(it, [call[name].shape for call in later]) for name, it in case.inputs.items()]
    lines, settings = [], []
    if options["frontend"] == "trace":
        lines.append(f"program = torch.jit.trace(Model().eval(), {fresh(case, 'inputs')}, check_trace=False)")
        settings.append(_listed("inputs", list(map(_input_type, case.inputs.values(), axes))))
        if case.states:
            settings.append(_listed("states", [_state_type(name, it) for name, it in case.states.items()]))
    else:
        if any(axes):
            lines.append(_listed("shapes", list(map(_dimensions, axes)), " = "))
        lines.append(f"program = torch.export.export(Model().eval(), inputs{', dynamic_shapes=shapes' * any(axes)})")
        lines.append("program = program.run_decompositions({})")
    settings += [
        'convert_to="mlprogram"',
        f"minimum_deployment_target=ct.target.{options['target']}",
        f"compute_precision=ct.precision.FLOAT{options['precision'][2:]}",
        "compute_units=ct.ComputeUnit.CPU_ONLY",
    ]
    if skipped := [json.dumps(f"common::{name}") for name in options.get("skip", "").split("+") if name]:
        lines += ["pipeline = ct.PassPipeline.DEFAULT", f"pipeline.remove_passes({{{', '.join(skipped)}}})"]
        settings.append("pass_pipeline=pipeline")
    arguments = [f"    {line}" for each in ["program", *settings] for line in f"{each},".splitlines()]
    return [*"\n".join(lines).splitlines(), "mlmodel = ct.convert(", *arguments, ")"]


def fresh(case: Case, inputs: str) -> str:
    """A program that writes gets copies."""
    return f"copy.deepcopy({inputs})" if any(step.writes for step in case.steps) else inputs


def buffer_name(name: str) -> str:
    return variable(name) + "_value" * hasattr(torch.nn.Module(), name)


def _listed(name: str, items: Sequence[str], equals: str = "=") -> str:
    inner = "".join(items) if len(items) == 1 else "\n" + "".join(f"    {each},\n" for each in items)
    return f"{name}{equals}[{inner}]"


def _input_type(tensor: Tensor, axes: Mapping[int, Axis]) -> str:
    sizes = list(map(str, tensor.shape))
    for place, axis in axes.items():
        sizes[place] = f'ct.RangeDim({axis.least}, {axis.most or _UNBOUNDED}, {sizes[place]}, symbol="{axis.name}")'
    return f"ct.TensorType(shape=[{', '.join(sizes)}], dtype=np.{'bool_' if tensor.dtype == 'bool' else tensor.dtype})"


def _state_type(name: str, tensor: Tensor) -> str:
    return f'ct.StateType(ct.TensorType(shape={tensor.shape}, dtype=np.float16), name="{buffer_name(name)}")'


def _dimensions(axes: Mapping[int, Axis]) -> str:
    def dimension(axis: Axis) -> str:
        bounds = f", min={axis.least}" * (axis.least > 1) + f", max={axis.most}" * (axis.most is not None)
        return f'torch.export.Dim("{axis.name}"{bounds})'

    return f"{{{', '.join(f'{place}: {dimension(axis)}' for place, axis in axes.items())}}}"

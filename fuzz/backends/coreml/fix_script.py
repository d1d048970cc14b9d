"""Core ML's part of a fix script. Standard library only."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fuzz.backends.coreml.arguments import CONVERT_ARGUMENTS
from fuzz.backends.coreml.interface import interface_of
from fuzz.backends.coreml.targets import declared_dtype
from fuzz.backends.fix_code import Built, FixCode, listed
from fuzz.backends.interface import FIRST_STATE, FROM_MODULE, TRACE
from fuzz.backends.spec import Spec
from fuzz.case.remedy import Change, RemedyKind

_AFTER = "after"
_NEW_STATE = '''def new_state(mlmodel):
    """Call this instead of `mlmodel.make_state()`, whose states start at zero. It needs macOS."""
    state = mlmodel.make_state()
    for name, values in stored_first_values(mlmodel).items():
        state.write_state(name, values)
    return state'''
_WRITE_THE_STATE = "Your app must write the states' first values, as the script's new_state() does."
_MOST_LISTED = 3  # inputs that are declared one by one


def code_for(spec: Spec, own: Mapping[str, str], changes: Sequence[Change]) -> FixCode:
    """`own` holds the options that match the user's arguments. Only options that differ from them are written."""
    options, values = spec.options, dict[str, str]()
    if options.get("format") and not own.get("format"):
        values["convert_to"] = json.dumps(options["format"])
    if not options.get("format") and options["target"] != own.get("target"):
        values["minimum_deployment_target"] = f"ct.target.{options['target']}"
    if not options.get("format") and options["precision"] != own.get("precision"):
        values["compute_precision"] = f"ct.precision.FLOAT{options['precision'].removeprefix('fp')}"
    if options.get("skip"):
        values["pass_pipeline"] = f"without_passes(arguments, {listed(options['skip'].split('+'))})"
    kept = [name for change in changes if change.kind == RemedyKind.KEEP_FP32 for name in change.names]
    if selects := bool(kept) and options["precision"] == "fp16":
        values["compute_precision"] = f"keeping_fp32(arguments, {listed(kept)})"
    writes_states = FIRST_STATE in own or any(change.kind == RemedyKind.FIRST_STATE for change in changes)
    if writes_states:
        values[FIRST_STATE] = json.dumps(FROM_MODULE)
    code = FixCode(
        tuple(f'arguments["{key}"] = {value}' for key, value in values.items()),
        functools.partial(_convert, options, selects),
        tuple(f"{__package__}.{name}" for name in ("first_state", "converting")),
        ".mlpackage",
        method=options["frontend"],
        keys=(*CONVERT_ARGUMENTS, _AFTER),
        needs_wrapper=functools.partial(_needs_wrapper, options["frontend"]),
        separates_inputs=True,
    )
    return replace(code, functions=_NEW_STATE, caveat=_WRITE_THE_STATE) if writes_states else code


def _dynamic_axes(model: Any) -> list[list[int]]:
    return [list(port.axes) for port in interface_of(model.settings).inputs] if model.settings.get("inputs") else []


def _needs_wrapper(method: str, model: Any) -> str:
    call = model.module.call
    is_flat = all(len(path) == 2 for path in call.tensors)
    if not is_flat and (method == TRACE or any(_dynamic_axes(model))):
        return model.module.why_needed(method) or "takes a tuple"
    return str(model.module.why_needed(method))


def _convert(options: Mapping[str, str], selects: bool, built: Built) -> list[str]:
    writes_states, lines = FIRST_STATE in built.keys, []
    if writes_states:
        lines.append(f'del arguments["{FIRST_STATE}"]')
        lines.append("first_values = copy.deepcopy(dict(model.named_buffers()))  # tracing may write into them")
    if _AFTER in built.model.settings:
        lines.append(f'after = arguments.pop("{_AFTER}")')
    lines += _by_trace(built, options["target"]) if options["frontend"] == TRACE else _by_export(built, selects)
    if any(built.output_names) and not built.keys & {"outputs", "classifier_config"}:
        names = listed([name or f"output{index}" for index, name in enumerate(built.output_names)])  # all, or none
        lines.append(f'arguments["outputs"] = [ct.TensorType(name) for name in {names}]')
    converted = "ct.convert(program, **arguments)"
    converted = f"after({converted})" if _AFTER in built.keys else converted
    if not writes_states:
        return [*lines, f"return {converted}"]
    return [*lines, f"mlmodel = {converted}", "store_first_values(mlmodel, first_values)", "return mlmodel"]


def _by_trace(built: Built, target: str) -> Iterator[str]:
    yield "program = model" if built.as_given else "program = torch.jit.trace(model, inputs, check_trace=False)"
    own = built.model.settings.get("inputs")
    if not own:
        dtypes = [declared_dtype(dtype, target) for dtype in built.dtypes]
        if len(dtypes) > _MOST_LISTED and dtypes == list(built.dtypes) and not built.is_nested:
            yield f"names = {listed(built.input_names)}"
            declared = "ct.TensorType(name, x.shape, x.detach().numpy().dtype.type) for name, x in zip(names, inputs)"
        else:
            shapes = [
                str(list(shape)) if built.is_nested else f"inputs[{n}].shape" for n, shape in enumerate(built.shapes)
            ]
            each = zip(built.input_names, shapes, dtypes, strict=True)
            declared = ", ".join(
                f'ct.TensorType("{n}", {shape}, np.{dtype.replace("bool", "bool_")})' for n, shape, dtype in each
            )
        yield f'arguments["inputs"] = [{declared}]'
    is_flat = not any(isinstance(item, (list, tuple)) for item in own or ())
    if built.is_nested and is_flat:
        yield 'arguments["inputs"] = list(nested_for(program, arguments["inputs"]))'
    elif built.is_wrapped and not is_flat:
        yield 'arguments["inputs"] = tree_leaves(arguments["inputs"])'


def _by_export(built: Built, selects: bool) -> Iterator[str]:
    if built.as_given:
        program = "model.run_decompositions({})" if built.model.captured.dialect == "TRAINING" else "model"
    else:
        axes, options = _dynamic_axes(built.model), ""
        is_named = built.call != "inputs"
        keys = [json.dumps(name) for name in built.model.module.call.kwargs] if is_named else range(len(axes))
        for key, shape, dynamic in zip(keys, built.shapes, axes, strict=False):
            if any(shape[axis] == 1 for axis in dynamic):
                counts = [2 if axis in dynamic and size == 1 else 1 for axis, size in enumerate(shape)]
                longer = f"inputs[{key}].repeat({counts})"
                changed = (
                    f"inputs | {{{key}: {longer}}}"
                    if is_named
                    else f"(*inputs[:{key}], {longer}, *inputs[{key} + 1 :])"
                )
                yield f"inputs = {changed}  # export would make a size of 1 constant"
        if any(axes):
            each = ", ".join(
                "{" + ", ".join(f"{axis}: torch.export.Dim.AUTO" for axis in dynamic) + "}" for dynamic in axes
            )
            yield f"shapes = [({each},)]" if built.unpacks else f"shapes = [{each}]"
            options = ", dynamic_shapes=shapes"
        program = f"torch.export.export(model, {built.call}{options}, strict=False).run_decompositions({{}})"
        if built.is_wrapped and "inputs" not in built.keys:
            yield f'arguments["inputs"] = [ct.TensorType(name) for name in {listed(built.input_names)}]'
    yield f"program = {program}"
    if selects:
        yield "program = with_module_names(program)"

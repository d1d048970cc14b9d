"""Reads a user's lowering settings, or their finished .pte. ExecuTorch itself is imported only to read those."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fuzz.backends.executorch.arguments import CONFIG, LOWERING_ARGUMENTS, METHOD
from fuzz.backends.executorch.delegates import FP32, PRECISION, delegates_of, options_for, partitioners_in
from fuzz.backends.executorch.remedies import FIRST_STATE_LINES
from fuzz.backends.exported.interface import export_interface
from fuzz.backends.interface import OWN, SETTINGS, Axis, Interface, Port
from fuzz.case.model import CaseError

_FIRST_STATE_NOTE = "By default ExecuTorch does not store the first values of a buffer that the model writes."
_ONLY_BOUNDS = (
    "sizes below your example's, since a .pte holds only the upper bounds of its dynamic sizes: "
    'give "dynamic_shapes", or "examples" of the sizes that matter'
)


def interface_of(settings: Mapping[str, Any]) -> Interface:
    has_data_file = bool(getattr(settings.get(CONFIG), "external_constants", False))  # its loader reads no buffers
    hides_states = has_data_file or bool(settings.get("package"))
    interface = export_interface(settings, (*LOWERING_ARGUMENTS, CONFIG, METHOD), example_is_bound=True)
    interface = replace(interface, hides_states=hides_states, exact={PRECISION: FP32})
    interface = replace(interface, first_state_note=_FIRST_STATE_NOTE, first_state_lines=FIRST_STATE_LINES)
    _require_types(settings)
    has_own = any(settings.get(key) for key in (*LOWERING_ARGUMENTS, CONFIG))
    options = dict(interface.options) | ({SETTINGS: OWN} if has_own else {})
    if settings.get("package"):
        return _with_package(replace(interface, options=options), settings)
    unused = [*interface.unused, METHOD] if METHOD in settings else interface.unused
    return replace(interface, options=options_for(delegates_of(partitioners_in(settings))) | options, unused=unused)


def _require_types(settings: Mapping[str, Any]) -> None:
    """Otherwise a slip in the dict would raise inside ExecuTorch, and be reported as a fault of the model."""
    if all(settings.get(key) is None for key in ("partitioner", "compile_config", CONFIG)):
        return
    from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig
    from executorch.exir.backend.partitioner import Partitioner

    given = partitioners_in(settings)
    if not isinstance(given, (list, tuple)) or not all(isinstance(item, Partitioner) for item in given):
        raise CaseError('"partitioner" must be a list of partitioners, such as [XnnpackPartitioner()]')
    for key, kind in (("compile_config", EdgeCompileConfig), (CONFIG, ExecutorchBackendConfig)):
        if settings.get(key) is not None and not isinstance(settings[key], kind):
            raise CaseError(f'"{key}" must be an {kind.__name__}, not {type(settings[key]).__name__}')


def _with_package(interface: Interface, settings: Mapping[str, Any]) -> Interface:
    from fuzz.backends.executorch.pte import is_dynamic, read_method
    from fuzz.backends.exported.inputs import flat_inputs

    method, from_export = read_method(settings["package"], settings.get(METHOD)), interface.for_model

    def for_model(interface: Interface, model: Any) -> Interface:
        examples = model.module.example_inputs()
        fed = flat_inputs(method.input_layout, model.module, examples)
        by_example = dict(zip(map(id, fed), method.inputs, strict=False))
        tensors = [by_example.get(id(example)) for example in examples]
        if any(not tensor or len(tensor.sizes) != example.dim() for tensor, example in zip(tensors, examples)):  # noqa: B905
            return interface  # the worker says that the inputs do not fit
        if not any(map(is_dynamic, tensors)):
            return replace(interface, inputs=[Port("", [list(tensor.sizes)]) for tensor in tensors if tensor])
        if from_export and (declared := from_export(interface, model)).inputs:
            return declared
        ports = [
            _port(
                tensor.sizes,
                [example.shape for example in given if example.dim() == len(tensor.sizes)],
                is_dynamic(tensor),
            )
            for tensor, *given in zip(tensors, examples, *model.examples, strict=True)
            if tensor
        ]
        return replace(interface, inputs=ports, unchecked=[] if model.examples else [_ONLY_BOUNDS])

    return replace(interface, options=options_for(method.delegates) | dict(interface.options), for_model=for_model)


def _port(bounds: Sequence[int], examples: Sequence[Sequence[int]], dynamic: bool) -> Port:
    """The examples' smallest shape, the bounds, and a shape between them.

    The file does not say which axes are dynamic, but any that is smaller in an example must be. Its size may have to
    be a multiple of something, so the size between keeps the common divisor of the other two.
    """
    smallest = list(map(min, bounds, *examples)) if dynamic else list(bounds)
    between, axes = [], {}
    for index, (least, most) in enumerate(zip(smallest, bounds, strict=True)):
        step = math.gcd(least, most) or 1
        between.append(least + (most - least) // step // 2 * step)
        if least < most:
            axes[index] = Axis(f"size{least}_{most}", {"min": least, "max": most})
    return Port("", [smallest, between, list(bounds)], axes)

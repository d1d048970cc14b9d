"""The arguments with which a request is lowered: the user's own, overridden by the backend options that differ."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from executorch.exir import ExecutorchBackendConfig

from fuzz.backends.attribution import EAGER, running
from fuzz.backends.executorch import stages
from fuzz.backends.executorch.arguments import COMPILE_CONFIG, CONFIG, LOWERING_ARGUMENTS
from fuzz.backends.executorch.converting import (
    core_ml_partitioners,
    in_precision,
    with_first_values,
    without_ir_check,
    without_ops,
    xnnpack_partitioners,
)
from fuzz.backends.executorch.delegates import PRECISION, delegates_of, options_for, partitioners_in
from fuzz.backends.executorch.remedies import IR_CHECK, UNDELEGATE
from fuzz.backends.exported.converting import picked
from fuzz.backends.failures import Stopped
from fuzz.backends.interface import FIRST_STATE
from fuzz.backends.messages import Observation, Request
from fuzz.eager.models import load_model


def arguments_for(request: Request, options: Mapping[str, str]) -> dict[str, Any]:
    """A case's states keep their first values, as in its reproducer. A user's model gets only what they asked for.

    Every state gets a name, by which it is read back. That is a label in the file, and changes nothing that runs.
    """
    arguments = picked(_own_settings(request), (*LOWERING_ARGUMENTS, CONFIG))
    own = options_for(delegates_of(partitioners_in(arguments)))
    if options["delegate"] != own["delegate"]:
        arguments["partitioner"] = _partitioners(options)
    if options["delegate"] == stages.COREML and options.get(PRECISION) not in (None, own.get(PRECISION)):
        arguments["partitioner"] = in_precision(arguments["partitioner"], options[PRECISION])
    if UNDELEGATE in options and arguments.get("partitioner"):
        arguments["partitioner"] = without_ops(arguments["partitioner"], options[UNDELEGATE].split("+"))
    if IR_CHECK in options:
        arguments[COMPILE_CONFIG] = without_ir_check(arguments.get(COMPILE_CONFIG))
    if request.case.states:
        config = arguments.get(CONFIG) or ExecutorchBackendConfig()
        if FIRST_STATE in options or not request.model:
            config = with_first_values(config)
        arguments[CONFIG] = dataclasses.replace(config, emit_mutable_buffer_names=True)
    return arguments


@running(EAGER)
def _own_settings(request: Request) -> Mapping[str, Any]:
    model = request.model or request.settings_from
    return load_model(model).settings if model else {}


def _partitioners(options: Mapping[str, str]) -> list[Any]:
    delegate = options["delegate"]
    if delegate == stages.PORTABLE:
        return []
    if delegate == stages.XNNPACK:
        return xnnpack_partitioners()
    if delegate == stages.COREML:
        return core_ml_partitioners() if PRECISION in options else _for_generated_cases()
    raise Stopped(Observation(gap=f'the delegate {delegate}, for which the model must give its own "partitioner"'))


def _for_generated_cases() -> list[Any]:
    """In fp32, where rounding hides no fault, and with states left to ExecuTorch."""
    import coremltools as ct
    from executorch.backends.apple.coreml.compiler import CoreMLBackend
    from executorch.backends.apple.coreml.partition import CoreMLPartitioner

    specs = CoreMLBackend.generate_compile_specs(
        minimum_deployment_target=ct.target.iOS17, compute_precision=ct.precision.FLOAT32
    )
    return [CoreMLPartitioner(compile_specs=specs, take_over_mutable_buffer=False)]

"""How a program is lowered. A fix script copies the helpers that it uses."""

import copy
import dataclasses
from typing import Any

from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

from fuzz.backends.executorch.arguments import LOWERING_ARGUMENTS
from fuzz.backends.exported.converting import picked


def xnnpack_partitioners() -> list[Any]:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    return [XnnpackPartitioner()]


def core_ml_partitioners() -> list[Any]:
    from executorch.backends.apple.coreml.partition import CoreMLPartitioner

    return [CoreMLPartitioner()]


def in_precision(partitioners: Any, precision: str) -> list[Any]:
    """Copies of the partitioners, in which Core ML computes in "fp16" or "fp32"."""
    import coremltools as ct
    from executorch.backends.apple.coreml.compiler import CoreMLBackend

    wanted = ct.precision.FLOAT16 if precision == "fp16" else ct.precision.FLOAT32
    new = CoreMLBackend.generate_compute_precision_compile_spec(wanted)
    copies = list(map(copy.copy, partitioners["forward"] if isinstance(partitioners, dict) else partitioners))
    for partitioner in copies:
        spec = getattr(partitioner, "delegation_spec", None)
        if spec and spec.backend_id == CoreMLBackend.__name__:
            others = [old for old in spec.compile_specs if old.key != new.key]
            partitioner.delegation_spec = spec._replace(compile_specs=[*others, new])
    return copies


def without_ops(partitioners: Any, ops: list[str]) -> Any:
    """Copies of the partitioners, in which XNNPACK leaves these ops to the portable kernels."""
    copies = list(map(copy.copy, partitioners["forward"] if isinstance(partitioners, dict) else partitioners))
    for partitioner in copies:
        configs = getattr(partitioner, "target_partitioner_configs", {})
        kept = [name for name in configs if name.partition(".")[0].removesuffix("_copy") not in ops]
        partitioner.target_partitioner_configs = {name: configs[name] for name in kept}
    return copies


def with_first_values(config: Any) -> Any:
    """The config, with the pass that stores the first values of each buffer that the model writes."""
    config = config or ExecutorchBackendConfig()
    every_buffer = InitializedMutableBufferPass(["b_"])  # export starts the name of each buffer with this
    return dataclasses.replace(config, passes=[*config.passes, every_buffer])


def without_ir_check(config: Any) -> Any:
    """The compile config, allowing ops outside Core ATen. The portable kernels have a few, such as `var_mean`."""
    return dataclasses.replace(config or EdgeCompileConfig(), _check_ir_validity=False)


def lowered(program: Any, arguments: dict[str, Any]) -> Any:
    return to_edge_transform_and_lower(program, **picked(arguments, LOWERING_ARGUMENTS))

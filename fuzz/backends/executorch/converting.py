"""How a program is lowered. A fix's script copies this, so it imports only what `fuzz.remedies.source` can copy."""

from typing import Any

from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

from fuzz.backends.exported.converting import exported


def partitioners_for(delegate: str) -> list[Any]:
    if delegate == "xnnpack":
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

        return [XnnpackPartitioner()]
    if delegate == "coreml":
        import coremltools as ct
        from executorch.backends.apple.coreml.compiler import CoreMLBackend
        from executorch.backends.apple.coreml.partition import CoreMLPartitioner

        specs = CoreMLBackend.generate_compile_specs(
            minimum_deployment_target=ct.target.iOS17, compute_precision=ct.precision.FLOAT32
        )
        return [CoreMLPartitioner(compile_specs=specs, take_over_mutable_buffer=False)]
    return []


def emitted(edge: Any) -> Any:
    """Serialises the program. By default, a buffer that is written would get no initial values and no name."""
    signature = edge.exported_program().graph_signature
    written = [
        name for name, buffer in signature.inputs_to_buffers.items() if buffer in signature.buffers_to_mutate.values()
    ]
    if not written:
        return edge.to_executorch()
    passes = [InitializedMutableBufferPass(written)]
    return edge.to_executorch(ExecutorchBackendConfig(passes=passes, emit_mutable_buffer_names=True))


def convert_to_executorch(model: Any, inputs: Any, arguments: dict[str, Any]) -> Any:
    partitioners = partitioners_for(arguments["delegate"])
    return emitted(to_edge_transform_and_lower(exported(model, inputs, arguments), partitioner=partitioners))

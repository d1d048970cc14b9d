"""ExecuTorch's part of a reproducer."""

from fuzz.backends.executorch import stages
from fuzz.backends.protocol import Fault

_PARTITIONERS = {
    stages.PORTABLE: ("", ""),
    stages.XNNPACK: (
        "from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner\n",
        ", partitioner=[XnnpackPartitioner()]",
    ),
    stages.COREML: (
        "import coremltools as ct\n"
        "from executorch.backends.apple.coreml.compiler import CoreMLBackend\n"
        "from executorch.backends.apple.coreml.partition import CoreMLPartitioner\n",
        ", partitioner=[CoreMLPartitioner(compile_specs=specs, take_over_mutable_buffer=False)]",
    ),
}
_SPECS = """specs = CoreMLBackend.generate_compile_specs(
        minimum_deployment_target=ct.target.iOS17, compute_precision=ct.precision.FLOAT32
    )"""
_NEEDS_APPLE = """if not Runtime.get().backend_registry.is_available("CoreMLBackend"):
        raise unittest.SkipTest("lowered; only macOS can run it")"""


def script_part(fault: Fault) -> str:
    delegate, states = fault.spec.options["delegate"], fault.case.states
    on_core_ml, (imports, partitioner) = delegate == stages.COREML, _PARTITIONERS[delegate]
    imports += f"from executorch.exir import {'ExecutorchBackendConfig, ' * bool(states)}to_edge_transform_and_lower\n"
    imports += "from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass\n" * bool(states)
    lines = [*[_SPECS] * on_core_ml, f"edge = to_edge_transform_and_lower(program{partitioner})"]
    lines.append("signature = edge.exported_program().graph_signature")
    if states:
        lines += [
            "written = list(signature.buffers_to_mutate.values())",
            "passes = [InitializedMutableBufferPass(written)]",
            "config = ExecutorchBackendConfig(passes=passes, emit_mutable_buffer_names=True)",
        ]
    lines += [f"serialised = edge.to_executorch({'config' * bool(states)}).buffer", *[_NEEDS_APPLE] * on_core_ml]
    lines += [
        "loaded = Runtime.get().load_program(serialised)",
        'method = loaded.load_method("forward")',
        "for call in calls:",
        "    outputs = method.execute([each.clone() for each in call])",
        "buffers = {name: method._method.get_attribute(name).clone() for name in written}"
        if states
        else "buffers = {}",
        "return outputs[len(signature.user_inputs_to_mutate) :], buffers",
    ]
    run = "\n    ".join(["def run(program, calls):", *lines])
    return "import unittest\n\n" * on_core_ml + f"{imports}from executorch.runtime import Runtime\n\n\n{run}"

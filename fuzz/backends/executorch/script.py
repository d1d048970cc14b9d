"""ExecuTorch's part of a reproducer."""

from fuzz.backends.executorch import stages
from fuzz.backends.executorch.remedies import IR_CHECK
from fuzz.backends.protocol import Fault
from fuzz.backends.quantising import scheme_in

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
_STATE_CONFIG = """written = list(signature.buffers_to_mutate.values())
    passes = [InitializedMutableBufferPass(written)]
    config = ExecutorchBackendConfig(passes=passes, emit_mutable_buffer_names=True)"""
_QUANTISER_IMPORTS = (
    "from executorch.backends.xnnpack.quantizer import xnnpack_quantizer\n"
    "from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e"
)
_QUANTISE = """def quantise(model):
    config = xnnpack_quantizer.get_symmetric_quantization_config(
        is_per_channel={scheme.is_per_channel}, is_dynamic={scheme.is_dynamic}
    )
    quantizer = xnnpack_quantizer.XNNPACKQuantizer().set_global(config)
    observed = prepare_pt2e(torch.export.export(model, inputs, strict=False).module(), quantizer)
    observed(*inputs)
    return convert_pt2e(observed)"""


def script_part(fault: Fault) -> str:
    delegate, has_state = fault.spec.options["delegate"], bool(fault.case.states)
    scheme = scheme_in(fault.spec.options)
    imports = _imports(delegate, has_state, fault.case.is_quantised or scheme is not None)
    checks_ir = IR_CHECK not in fault.spec.options
    if not checks_ir:
        imports = imports.replace("executorch.exir import ", "executorch.exir import EdgeCompileConfig, ")
    parts = [f"{imports}\n{_QUANTISER_IMPORTS}", _QUANTISE.format(scheme=scheme)] if scheme else [imports]
    return "\n\n\n".join([*parts, _run_function(delegate, has_state, checks_ir)])


def _imports(delegate: str, has_state: bool, is_quantised: bool) -> str:
    text = "import unittest\n\n" if delegate == stages.COREML else ""
    text += _PARTITIONERS[delegate][0]
    if has_state:
        text += "from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower\n"
        text += "from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass\n"
    else:
        text += "from executorch.exir import to_edge_transform_and_lower\n"
    text += "from executorch.runtime import Runtime"
    return (
        f"{text}\nimport executorch.kernels.quantized  # after the runtime, which gets its kernels"
        if is_quantised
        else text
    )


def _run_function(delegate: str, has_state: bool, checks_ir: bool) -> str:
    lines = ["def run(program, calls):"]
    if delegate == stages.COREML:
        lines.append(_SPECS)
    config = "" if checks_ir else ", compile_config=EdgeCompileConfig(_check_ir_validity=False)"
    lines.append(f"edge = to_edge_transform_and_lower(program{_PARTITIONERS[delegate][1]}{config})")
    lines.append("signature = edge.exported_program().graph_signature")
    if has_state:
        lines += [_STATE_CONFIG, "serialised = edge.to_executorch(config).buffer"]
    else:
        lines.append("serialised = edge.to_executorch().buffer")
    if delegate == stages.COREML:
        lines.append(_NEEDS_APPLE)
    buffers = "{name: method._method.get_attribute(name).clone() for name in written}" if has_state else "{}"
    lines += [
        "loaded = Runtime.get().load_program(serialised)",
        'method = loaded.load_method("forward")',
        "for call in calls:",
        "    outputs = method.execute([tensor.clone() for tensor in call])",
        f"buffers = {buffers}",
        "return outputs[len(signature.user_inputs_to_mutate) :], buffers",
    ]
    return "\n    ".join(lines)

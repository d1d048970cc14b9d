"""Which of coremltools' op converters and default passes the generated cases reach."""

import contextlib
import logging
import sys
from dataclasses import replace
from typing import Any

import coremltools as ct
from coremltools.converters.mil.frontend.torch.torch_op_registry import _TORCH_OPS_REGISTRY

from fuzz.backends.coreml import conversion, worker
from fuzz.backends.messages import Call, Request
from fuzz.backends.spec import Spec
from fuzz.case.calls import further_inputs
from fuzz.case.model import Case
from fuzz.case.profile import Profile
from fuzz.runner.drawing import drawn, varied
from fuzz.sources.generator.stream import NothingToGenerate, generate_case
from fuzz.sources.generator.table import OPS

#: Converter functions that are not for an op on plain tensors, by reason.
_OTHER_KINDS = {
    "TorchScript's own structure and Python values": """constant tupleconstruct listconstruct tupleunpack tupleindex
        getitem loop _if append numtotensor implicittensortonum _bool _int dim dtype is_floating_point""",
    "quantised tensors": """quantize_per_tensor quantize_per_channel choose_qparams_per_token_asymmetric dequantize
        dequantize_affine quant_noop quantized_matmul quantized_linear quantized_linear_relu quantized_conv2d
        quantized_conv2d_relu quantized_add quantized_add_relu quantized_mul quantized_embedding
        quantized_embedding_4bit _convert_weight_to_int4pack _weight_int4pack_mm""",
    "ops outside ATen": "torchvision_nms _to_dim_order_copy _empty_dim_order",
}


def _case_of(op: str, seed: int, index: int) -> Case:
    plain = Profile(max_rank=5, scalar_inputs=False, patterns=0)
    try:
        return generate_case(seed, index, replace(plain, ops=frozenset({op}), max_steps=1))
    except NothingToGenerate:  # its recipe needs other steps first
        return generate_case(seed, index, replace(plain, focus=frozenset({op}), max_steps=3))


def main(cases: int = 4000, seed: int = 1, converters: bool = True) -> None:
    """With `converters`, each op of the table runs alone under both frontends. Then a campaign's stream runs."""
    logging.disable(logging.CRITICAL)
    functions = {function.__code__: function.__name__ for function in _TORCH_OPS_REGISTRY.name_to_func_mapping.values()}
    called, changing = set[str](), set[str]()

    def note_call(code: Any, offset: int) -> Any:
        called.update([functions[code]] if code in functions else [])
        return monitoring.DISABLE

    def convert(case: Case, spec: Spec) -> None:
        with contextlib.suppress(Exception):
            calls = [Call(inputs, {}) for inputs in further_inputs(case)]
            worker.Converter(spec.options["frontend"])(Request(case, dict(spec.options), {}, calls=calls))

    monitoring: Any = vars(sys)["monitoring"]  # from Python 3.12 on
    monitoring.use_tool_id(monitoring.COVERAGE_ID, "reach")
    monitoring.register_callback(monitoring.COVERAGE_ID, monitoring.events.PY_START, note_call)
    monitoring.set_events(monitoring.COVERAGE_ID, monitoring.events.PY_START)
    watcher: Any = conversion.passes
    reset = watcher.reset
    watcher.reset = lambda on_change: reset(lambda name, program: changing.add(name))
    for op in OPS if converters else ():
        for index, frontend in enumerate(("trace", "trace", "export")):
            convert(_case_of(op, seed, index), varied(Spec("coreml", None, {"frontend": frontend}), seed, index))
    for index in range(cases):
        convert(*drawn(Spec("coreml"), seed, index))
    counted = set(functions.values()) - {name for names in _OTHER_KINDS.values() for name in names.split()}
    passes = {name.partition("::")[2] for name in ct.PassPipeline.DEFAULT.passes}
    print(f"{len(functions)} converter functions, of which {len(counted)} are for ops on plain tensors")
    print(f"{len(counted & called)} run ({len(counted & called) / len(counted):.0%}). Not:", *sorted(counted - called))
    print(
        f"{len(passes & changing)} of {len(passes)} default passes change a program. Not:", *sorted(passes - changing)
    )

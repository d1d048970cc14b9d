"""Each model of the zoo, lowered to ExecuTorch with XNNPACK. `planted_NAME` has a pass that gets one op wrong by 5%."""

from collections.abc import Callable
from typing import Any

from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass
from torch.export import Dim

from benchmarks import planted, zoo

_DYNAMIC_SHAPES = {"minilm_flexible": ({1: Dim("length", min=2, max=128)},)}
#: ExecuTorch 1.6.0 raises when it lowers a write to a buffer of values that require gradients.
_WITHOUT_GRADIENTS = ("gpt2_with_a_cache",)


class _WrongMaximum(ExportPass):
    def call_operator(self, op: Any, args: Any, kwargs: Any, meta: Any) -> Any:
        result = super().call_operator(op, args, kwargs, meta)
        if op != ops.edge.aten.maximum.default:
            return result
        return super().call_operator(ops.edge.aten.mul.Scalar, (result, planted.ERROR), {}, meta)


def __getattr__(name: str) -> Callable[[], zoo.Built]:
    healthy = getattr(zoo, name.removeprefix("planted_"))

    def build() -> zoo.Built:
        model, inputs, _ = healthy()
        settings: dict[str, Any] = {"partitioner": [XnnpackPartitioner()]}
        if healthy.__name__ in _DYNAMIC_SHAPES:
            settings["dynamic_shapes"] = _DYNAMIC_SHAPES[healthy.__name__]
        if healthy.__name__ in _WITHOUT_GRADIENTS:
            model.requires_grad_(False)
        if name.startswith("planted_"):
            planted.add_op(model, inputs)
            settings["transform_passes"] = [_WrongMaximum()]
        return model, inputs, settings

    return build

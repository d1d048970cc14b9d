"""Each model of the zoo, with an op after its middle layer that the converter is made to get wrong by 5%."""

from collections.abc import Callable
from typing import Any

import torch
from coremltools.converters.mil import Builder, register_torch_op

from benchmarks import zoo

OP, ERROR = "maximum", 1.05


def _plant() -> None:
    """Workers start as copies of the process that builds the model, so on Linux they all have this converter."""

    @register_torch_op(override=True)
    def maximum(context: Any, node: Any) -> None:
        largest = Builder.maximum(x=context[node.inputs[0]], y=context[node.inputs[1]])
        context.add(Builder.mul(x=largest, y=ERROR, name=node.name))


def _middle_layer(model: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> torch.nn.Module:
    """The middle one of the layers that have a weight matrix, in the order in which they run."""
    ran: list[torch.nn.Module] = []
    layers = [layer for layer in model.modules() if any(weight.dim() > 1 for weight in layer.parameters(recurse=False))]
    hooks = [layer.register_forward_hook(lambda layer, *_: ran.append(layer)) for layer in layers]
    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    with torch.no_grad():
        model(*inputs)
        for name, buffer in model.named_buffers():
            buffer.copy_(buffers[name])
    for hook in hooks:
        hook.remove()
    return ran[len(ran) // 2]


def add_op(model: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
    """The op changes nothing on eager PyTorch."""
    _middle_layer(model, inputs).register_forward_hook(lambda layer, given, result: torch.maximum(result, result))


def __getattr__(name: str) -> Callable[[], zoo.Built]:
    healthy = getattr(zoo, name)

    def build() -> zoo.Built:
        _plant()
        model, inputs, settings = healthy()
        add_op(model, inputs)
        return model, inputs, settings

    return build

"""How a fix's script exports. It is copied into the script, so it imports only what `remedies.source` can copy."""

from typing import Any

import torch

from fuzz.remedies.calls import tensors_in
from fuzz.remedies.loading import Flat, call_with


def exported(model: Any, inputs: Any, arguments: dict[str, Any]) -> Any:
    if isinstance(model, torch.export.ExportedProgram):
        return model
    order = [getattr(described, "name", "") for described in arguments.get("inputs") or ()]
    examples = tuple(tensor.detach().clone() for tensor in tensors_in(call_with(inputs, order)))
    return torch.export.export(Flat(model, inputs, order), examples, strict=False)

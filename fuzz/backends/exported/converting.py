"""How a written fix exports. It is copied into the script, so it imports only what `fuzz.remedies.source` can copy."""

from typing import Any

import torch

from fuzz.remedies.calls import tensors_in
from fuzz.remedies.loading import Flat, call_with


def exported(model: Any, inputs: Any, arguments: dict[str, Any]) -> Any:
    if isinstance(model, torch.export.ExportedProgram):
        return model
    order = [getattr(each, "name", "") for each in arguments.get("inputs") or ()]
    examples = tuple(each.detach().clone() for each in tensors_in(call_with(inputs, order)))
    return torch.export.export(Flat(model, inputs, order), examples, strict=False)

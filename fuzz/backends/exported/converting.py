"""How a fix's script exports. It is copied into the script, so it imports only what `remedies.source` can copy."""

from typing import Any

import torch

from fuzz.remedies.capturing import flat_module


def exported(model: Any, inputs: Any, arguments: dict[str, Any]) -> Any:
    if isinstance(model, torch.export.ExportedProgram):
        return model
    flat = flat_module(model, inputs, arguments)
    return torch.export.export(*flat.to_capture("export", flat.call.example_inputs()), strict=False)

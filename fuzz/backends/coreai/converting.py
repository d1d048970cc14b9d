"""How a decomposed program is converted. A fix script copies this, so it imports nothing of ours."""

from typing import Any

from coreai_torch import TorchConverter


def converted_program(decomposed: Any) -> Any:
    converted = TorchConverter().add_exported_program(decomposed).to_coreai()
    if hasattr(converted, "optimize"):  # before coreai-torch 0.4.3, a model has no state without this call
        converted.optimize()
    return converted

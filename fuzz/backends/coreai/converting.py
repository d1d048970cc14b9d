"""How a fix's script converts. It is copied into the script, so it imports only what `remedies.source` can copy."""

from pathlib import Path
from typing import Any

from coreai_torch import TorchConverter, get_decomp_table

from fuzz.backends.exported.converting import exported, grad_mode


class Converted:
    """`program` is Core AI's own `AIProgram`."""

    def __init__(self, program: Any) -> None:
        self.program = program

    def save(self, path: str) -> None:
        self.program.save_asset(Path(path))


def converted_program(decomposed: Any) -> Any:
    converted = TorchConverter().add_exported_program(decomposed).to_coreai()
    if hasattr(converted, "optimize"):  # before coreai-torch 0.4.3, a model has no state without this call
        converted.optimize()
    return converted


def convert_to_core_ai(model: Any, inputs: Any, arguments: dict[str, Any]) -> Converted:
    with grad_mode(arguments):
        program = exported(model, inputs, arguments, tensors_only=True).run_decompositions(get_decomp_table())
        return Converted(converted_program(program))

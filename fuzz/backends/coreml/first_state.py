"""Keeps a model's first states in its metadata. A fix's script copies this, so it imports nothing of ours."""

import base64
from typing import Any

import numpy as np
from coremltools.converters.mil.mil.passes.defs.preprocess import NameSanitizer


def state_name_of(buffer: str) -> str:
    """The name that the converter gives to this buffer's state."""
    return str(NameSanitizer(prefix="var_").sanitize_name(buffer))


def store_first_values(mlmodel: Any, buffers: dict[str, Any]) -> None:
    """An app reads them from the model's metadata: little-endian fp16, in base64. A state of zeros has no entry."""
    by_state = {state_name_of(name): buffer for name, buffer in buffers.items()}
    for state in mlmodel.get_spec().description.state:
        if by_state[state.name].any():
            values = by_state[state.name].detach().numpy().astype("<f2").tobytes()
            mlmodel.user_defined_metadata[f"first_state.{state.name}"] = base64.b64encode(values).decode()


def stored_first_values(mlmodel: Any) -> dict[str, np.ndarray]:
    """The first values in the model's metadata, by the name of their state."""
    found = {}
    for state in getattr(mlmodel.get_spec().description, "state", ()):
        if text := mlmodel.user_defined_metadata.get(f"first_state.{state.name}"):
            values = np.frombuffer(base64.b64decode(text), "<f2").astype(np.float32)
            found[state.name] = values.reshape(tuple(state.type.stateType.arrayType.shape))
    return found

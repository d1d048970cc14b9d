"""Names the delegates of a user's partitioners, or of a finished program. Standard library only."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fuzz.backends.executorch import stages

PRECISION, FP16, FP32 = "precision", "fp16", "fp32"  # an option of the Core ML delegate, and its values
_OTHER = "other"
#: The value of the option `delegate` for each backend id. With several delegates, the last of this list names them.
_NAMES = {
    "XnnpackBackend": stages.XNNPACK,
    "CoreMLBackend": stages.COREML,
    "VulkanBackend": "vulkan",
    "QnnBackend": "qnn",
    "MPSBackend": "mps",
    "MLXBackend": "mlx",
    "OpenvinoBackend": "openvino",
    "EthosUBackend": "ethosu",
    "": _OTHER,
}
#: We make no partitioner for these, so they come only from a user's model.
USERS_ONLY = tuple(name for name in _NAMES.values() if name not in (stages.XNNPACK, stages.COREML))
_PRECISION_KEY = "model_compute_precision"  # backends/apple/coreml/compiler/coreml_preprocess.py

#: A backend's id, and its compile specs.
Delegate = tuple[str, Sequence[Any]]


def partitioners_in(settings: Mapping[str, Any]) -> Any:
    given = settings.get("partitioner")
    return (given.get("forward") if isinstance(given, dict) else given) or []


def delegates_of(partitioners: Iterable[Any]) -> list[Delegate]:
    """ExecuTorch's own partitioners have a `delegation_spec`, though their base class does not ask for one."""
    specs = (getattr(partitioner, "delegation_spec", None) for partitioner in partitioners)
    return [(spec.backend_id, spec.compile_specs) if spec else ("", ()) for spec in specs]


def options_for(delegates: Sequence[Delegate]) -> dict[str, str]:
    """The backend options that describe a program with these delegates."""
    names = [_NAMES.get(backend, _OTHER) for backend, _ in delegates]
    options = {"delegate": max(names, key=list(_NAMES.values()).index, default=stages.PORTABLE)}
    if options["delegate"] == stages.COREML:
        given = {bytes(spec.value) for _, specs in delegates for spec in specs if spec.key == _PRECISION_KEY}
        options[PRECISION] = FP32 if given == {b"float32"} else FP16
    return options

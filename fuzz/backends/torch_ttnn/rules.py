"""Whose a failure is: torch-ttnn's, ttnn's, or nobody's, where the two have only drifted apart."""

from dataclasses import replace

from fuzz.backends.protocol import Rule
from fuzz.backends.ttnn import rules as on_device
from fuzz.case.outcomes import Outcome

#: `CALL` is a call that ttnn refuses, which torch-ttnn should have left on the CPU.
CAPTURE, LOWER, CALL, RUN = "capture", "lower", on_device.VALIDATION, "run"
_DRIFT = "torch-ttnn 0.5.6 was written for the ttnn and the torch of 2025"

RULES = (
    Rule(Outcome.UNCHECKED, _DRIFT, type="^AttributeError$", message=r"module '_?(ttnn|torch)[\w.]*' has no attribute"),
    Rule(Outcome.UNCHECKED, _DRIFT, type="^(ImportError|ModuleNotFoundError)$"),
    Rule(Outcome.UNCHECKED, _DRIFT, type="^TypeError$", message="incompatible function arguments|unexpected keyword"),
    *(replace(each, stage=each.stage or f"^(?!{LOWER})") for each in on_device.RULES),
)

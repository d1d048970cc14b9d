"""Sorts failures into torch-ttnn's, ttnn's, and those that come only from a mismatch of their versions."""

from dataclasses import replace

from fuzz.backends.protocol import Rule
from fuzz.backends.ttnn import rules as on_device
from fuzz.case.outcomes import Outcome

#: `CALL` is a call that ttnn refuses, which torch-ttnn should have left on the CPU.
CAPTURE, LOWER, CALL, RUN = "capture", "lower", on_device.VALIDATION, "run"
_VERSION_MISMATCH = "torch-ttnn 0.5.6 was written for the ttnn and the torch of 2025"

RULES = (
    Rule(
        Outcome.UNCHECKED,
        _VERSION_MISMATCH,
        type="^AttributeError$",
        message=r"module '_?(ttnn|torch)[\w.]*' has no attribute",
    ),
    Rule(Outcome.UNCHECKED, _VERSION_MISMATCH, type="^(ImportError|ModuleNotFoundError)$"),
    Rule(
        Outcome.UNCHECKED,
        _VERSION_MISMATCH,
        type="^TypeError$",
        message="incompatible function arguments|unexpected keyword",
    ),
    *(replace(rule, stage=rule.stage or f"^(?!{LOWER})") for rule in on_device.RULES),
)

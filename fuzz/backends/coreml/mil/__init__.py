"""An evaluator of Core ML's MIL programs, written from the op docs, for machines that have no `predict()`.

It gives a value only where the docs or Apple's tests define one. It imports nothing but the standard library, NumPy,
torch and coremltools, so that it runs in any release's environment.
"""

from .errors import InvalidProgram, NotCovered
from .interpreter import COVERED, OverflowEvent, evaluate
from .program import MilProgram, input_names, state_names
from .serialised import load

__all__ = [
    "COVERED",
    "InvalidProgram",
    "MilProgram",
    "NotCovered",
    "OverflowEvent",
    "evaluate",
    "input_names",
    "load",
    "state_names",
]

"""Which deployment targets this machine can run. Imports no coremltools."""

import platform
import sys

#: The first macOS that loads each target (coremltools/converters/mil/_deployment_compatibility.py), oldest first.
FIRST_MACOS = {"iOS15": 12, "iOS16": 13, "iOS17": 14, "iOS18": 15, "iOS26": 26}
WITHOUT_STATE = ("iOS15", "iOS16", "iOS17")
INPUT_DTYPES = ("float32", "float64", "int32", "int64", "bool")  # input_types.py
LATER_INPUT_DTYPES = {"float16": "iOS16", "int8": "iOS26"}  # the first target that takes each (_converters_entry.py)


def loadable_targets() -> tuple[str, ...]:
    """On a Mac, the targets that its runtime loads. Elsewhere all of them, since the evaluator takes any.

    coremltools' own guard is a constant of its build, and lets a newer model through to fail with "Unknown opset".
    """
    if sys.platform != "darwin":
        return tuple(FIRST_MACOS)
    major = int(platform.mac_ver()[0].partition(".")[0] or 0)
    return tuple(target for target, first in FIRST_MACOS.items() if first <= major)


def declared_dtype(dtype: str, target: str) -> str:
    """The dtype to declare for an example input. Core ML has no uint8 or int16 inputs, and fp16 ones from iOS16."""
    if dtype == "float16" and target < "iOS16":
        return "float32"
    return "int32" if dtype in ("uint8", "int16") else dtype

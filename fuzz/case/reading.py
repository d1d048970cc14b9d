"""Reads a case from a file, and refuses a wrong one with a message that names the place and the cause.

What only torch can tell (an unknown op, a program that eager rejects) is checked in `fuzz.eager`.
"""

import base64
import binascii
import json
import math
import os
import re
from pathlib import Path
from typing import Any

import msgspec

from fuzz.case.document import from_document
from fuzz.case.dtypes import DTYPES, SPECIAL_FLOATS, int_range
from fuzz.case.model import FORMAT, PROFILER_OPS, SCALAR_OPS, Case, CaseError, Finding, Step, Tensor

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ATEN_OP = re.compile(r"aten\.[A-Za-z_][A-Za-z0-9_]*\.[A-Za-z0-9_]+")
_MAX_NESTING = 4  # no ATen argument is deeper than a list of lists
#: Each is well above a real model: ViLT has 0.5 GB of weights, 23 million elements in one tensor, and 600 steps.
MAX_BYTES, MAX_ELEMENTS, MAX_STEPS, MAX_RANK = 4 * 2**30, 2**30, 200_000, 32
_LISTED_NAMES = 12  # how many defined names an error lists


def read_case(path: str | os.PathLike[str]) -> Case:
    path = Path(path)
    try:
        if path.is_char_device():
            raise CaseError("it is a device, not a file")
        if path.stat().st_size > MAX_BYTES:
            raise CaseError(f"the file is larger than the limit of {MAX_BYTES // 2**30} GB")
        return parse_case(path.read_bytes())
    except OSError as error:
        raise CaseError(f"{path}: {error.strerror}") from None
    except CaseError as error:
        raise located(path, error) from None


def located(path: Path, error: CaseError) -> CaseError:
    """The error with its file in front: `mine.json, step 2: ...`."""
    has_place = re.match(r"(step|tensor|line) |(outputs|finding):", str(error))
    return CaseError(f"{path}{', ' if has_place else ': '}{error}")


def parse_case(text: str | bytes) -> Case:
    """Bytes may be UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    document = _decode(text)
    if not isinstance(document, dict):
        raise CaseError("a case is a JSON object with format, tensors, steps and outputs")
    _check_format(document)
    _check_keys(document, "", required=("format", "tensors", "steps", "outputs"), optional=("finding",))
    for name, tensor in _typed(document["tensors"], dict[str, Any], '"tensors"').items():
        _check_tensor(name, tensor)
    if len(_typed(document["steps"], list[Any], '"steps"')) > MAX_STEPS:
        raise CaseError(f"it has {len(document['steps'])} steps, and the limit is {MAX_STEPS}")
    for number, step in enumerate(document["steps"], 1):
        _check_step(f"step {number}", step)
    _typed(document["outputs"], list[str], "outputs")
    _typed(document.get("finding"), Finding | None, "finding")
    case = from_document(document)
    _check_names(case)
    return case


def _decode(text: str | bytes) -> Any:
    if not text.strip():
        raise CaseError("the file is empty")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_spell_special, parse_float=_float)
    except json.JSONDecodeError as error:
        cause = "the file ends too early" if error.pos >= len(error.doc.rstrip()) else error.msg
        raise CaseError(f"line {error.lineno}, column {error.colno}: not valid JSON ({cause})") from None
    except UnicodeDecodeError as error:
        raise CaseError(f"not UTF-8 or UTF-16 text (byte {error.start}); save it as UTF-8") from None
    except RecursionError:
        raise CaseError("the JSON is nested too deeply") from None
    except CaseError:
        raise
    except ValueError as error:
        raise CaseError(f"not valid JSON ({error})") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise CaseError(f'the key "{key}" appears twice in one object')
        result[key] = value
    return result


def _spell_special(word: str) -> str:
    """Python's own JSON writer gives these words; they can mean one thing only."""
    return {"NaN": "nan", "Infinity": "inf", "-Infinity": "-inf"}[word]


def _float(text: str) -> float | str:
    value = float(text)
    return value if math.isfinite(value) else str(value)


def _check_format(document: dict[str, Any]) -> None:
    found = document.get("format")
    if found is None:
        raise CaseError(f'"format" is missing; a case starts with "format": {FORMAT}')
    if type(found) is int and found > FORMAT:
        raise CaseError(f"format {found} is newer than this release reads ({FORMAT}); upgrade fuzz")
    if found != FORMAT or isinstance(found, bool):
        raise CaseError(f'"format" must be {FORMAT}, not {json.dumps(found)}')


def _check_keys(record: Any, place: str, required: tuple[str, ...], optional: tuple[str, ...]) -> None:
    prefix = f"{place}: " if place else ""
    _typed(record, dict[str, Any], place)
    for key in record:
        if key not in required + optional:
            raise CaseError(f'{prefix}unknown key "{key}" (known: {", ".join(required + optional)})')
    for key in required:
        if key not in record:
            raise CaseError(f'{prefix}"{key}" is missing')


def _typed(value: Any, expected: Any, place: str) -> Any:
    try:
        return msgspec.convert(value, expected)
    except msgspec.ValidationError as error:
        raise CaseError(f"{place}: {str(error).replace('`$.', '`').replace('Expected', 'expected')}") from None
    except UnicodeError:
        raise CaseError(f"{place}: a string holds half of a surrogate pair") from None


def _check_tensor(name: str, record: Any) -> None:
    place = f'tensor "{name}"'
    _check_keys(record, place, ("role", "dtype", "shape"), ("data", "bytes", "requires_grad", "dynamic"))
    tensor: Tensor = _typed(record, Tensor, place)
    if tensor.role not in ("input", "constant"):
        raise CaseError(f'{place}: role must be "input" or "constant", not "{tensor.role}"')
    if tensor.dtype not in DTYPES:
        raise CaseError(f'{place}: unknown dtype "{tensor.dtype}" (known: {", ".join(DTYPES)})')
    if any(size < 0 for size in tensor.shape):
        raise CaseError(f"{place}: shape {tensor.shape} has a negative size")
    if tensor.requires_grad and DTYPES[tensor.dtype].kind != "float":
        raise CaseError(f"{place}: only a float tensor can have requires_grad, and this one is {tensor.dtype}")
    for axis, size in tensor.dynamic.items():
        if tensor.role != "input" or axis not in map(str, range(len(tensor.shape))) or size < 1:
            raise CaseError(f'{place}: dynamic maps an axis of an input to a positive size, not "{axis}" to {size}')
    if len(tensor.shape) > MAX_RANK:
        raise CaseError(f"{place}: it has {len(tensor.shape)} axes, and the limit is {MAX_RANK}")
    largest = [max(1, size, tensor.dynamic.get(str(axis), 0)) for axis, size in enumerate(tensor.shape)]
    if math.prod(largest) > MAX_ELEMENTS:
        raise CaseError(f"{place}: shape {largest} is past the limit of {MAX_ELEMENTS} elements")
    if (tensor.data is None) == (tensor.bytes is None):
        raise CaseError(f'{place}: give its values as either "data" or "bytes"')
    if tensor.data is not None:
        _check_data(place, tensor, tensor.data)
    if tensor.bytes is not None:
        _check_bytes(place, tensor, tensor.bytes)


def _check_data(place: str, tensor: Tensor, data: list[Any]) -> None:
    if any(isinstance(value, list) for value in data):
        raise CaseError(f"{place}: data must be flat and row-major, not nested")
    if len(data) != tensor.size:
        raise CaseError(f"{place}: shape {tensor.shape} holds {tensor.size} values, but data has {len(data)}")
    for index, value in enumerate(data):
        if not _fits(value, tensor.dtype):
            raise CaseError(f"{place}: data[{index}] is {json.dumps(value)}, which is no {tensor.dtype} value")


def _fits(value: Any, dtype: str) -> bool:
    kind = DTYPES[dtype].kind
    if isinstance(value, str):
        return kind == "float" and value in SPECIAL_FLOATS
    if kind == "bool":
        return value in (0, 1)
    if type(value) not in (int, float):
        return False
    return abs(value) < 2**1023 if kind == "float" else value == int(value) and int(value) in int_range(dtype)


def _check_bytes(place: str, tensor: Tensor, text: str) -> None:
    try:
        found = len(base64.b64decode(text, validate=True))
    except (binascii.Error, ValueError):
        raise CaseError(f"{place}: bytes is not base64") from None
    needed = tensor.size * DTYPES[tensor.dtype].bits // 8
    if found != needed:
        raise CaseError(f"{place}: {tensor.dtype} {tensor.shape} takes {needed} bytes, but bytes has {found}")


def _check_step(place: str, record: Any) -> None:
    _check_keys(record, place, ("out", "op"), ("args", "kwargs"))
    step: Step = _typed(record, Step, place)
    if not _ATEN_OP.fullmatch(step.op) and step.op not in SCALAR_OPS | PROFILER_OPS:
        raise CaseError(f'{place}: "{step.op}" is not an operator; write aten.NAME.OVERLOAD, such as aten.add.Tensor')
    for argument in [*step.args, *step.kwargs.values()]:
        _check_argument(place, argument, depth=0)


def _check_argument(place: str, argument: Any, depth: int) -> None:
    if isinstance(argument, dict) or depth > _MAX_NESTING:
        raise CaseError(f"{place}: an argument is a number, a string, a bool, null or a short nest of lists")
    if isinstance(argument, list):
        for item in argument:
            _check_argument(place, item, depth + 1)


def _check_names(case: Case) -> None:
    defined: dict[str, None] = {}

    def define(name: str, place: str) -> None:
        if not _NAME.fullmatch(name):
            raise CaseError(f'{place}: "{name}" is not a name (letters, digits and _, not starting with a digit)')
        if name in defined:
            raise CaseError(f'{place}: "{name}" is already defined')
        defined[name] = None

    def require(name: str, spelled: str, place: str) -> None:
        if name not in defined:
            names = ", ".join(["..."] * (len(defined) > _LISTED_NAMES) + list(defined)[-_LISTED_NAMES:])
            raise CaseError(f'{place}: "{spelled}" is not defined (defined so far: {names or "nothing"})')

    for name in case.tensors:
        define(name, f'tensor "{name}"')
    for number, step in enumerate(case.steps, 1):
        for name in step.operands:
            require(name, f"%{name}", f"step {number}")
        for name in step.outs:
            define(name, f"step {number}")
    if not case.outputs:
        raise CaseError("outputs: a case needs at least one output")
    for name in case.outputs:
        require(name, name, "outputs")

"""Reads a case from a file, and refuses a wrong one with a message that says where it is wrong and why.

What only torch can tell (an unknown op, a program that eager rejects) is checked in `fuzz.eager`.
"""

import json
import math
import os
import re
from pathlib import Path
from typing import Any

from fuzz.case.document import format_needed, from_document
from fuzz.case.model import FORMAT, Case, CaseError, Finding
from fuzz.case.names import clash_among
from fuzz.case.reading_steps import check_names, check_step
from fuzz.case.reading_tensors import check_call, check_tensor
from fuzz.case.schema import check_keys, typed

MAX_BYTES = 4 * 2**30  # well above a real model: ViLT has 0.5 GB of weights, and 600 steps
#: Converting a step, or bounding its error, takes some milliseconds, so a case this long takes a minute each time.
MAX_STEPS = 10_000
MAX_CALLS = 64  # with state, each is judged by running all before it again
_ADDITIONS = {
    2: 'state, calls, "flexible", complex numbers and origin',
    3: '"strides", "name", "parameter", quantised ops, uint16, complex scalars and control flow',
}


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
    has_location = re.match(r"(step|tensor|call|line) |(outputs|finding):", str(error))
    return CaseError(f"{path}{', ' if has_location else ': '}{error}")


def parse_case(text: str | bytes) -> Case:
    """Bytes may be UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    document = _decode(text)
    if not isinstance(document, dict):
        raise CaseError("a case is a JSON object with format, tensors, steps and outputs")
    _check_format(document)
    check_keys(
        document, "", required=("format", "tensors", "steps", "outputs"), optional=("calls", "origin", "finding")
    )
    records = typed(document["tensors"], dict[str, Any], '"tensors"')
    tensors = {name: check_tensor(name, record) for name, record in records.items()}
    if len(typed(document["steps"], list[Any], '"steps"')) > MAX_STEPS:
        raise CaseError(f"it has {len(document['steps'])} steps, and the limit is {MAX_STEPS}")
    for number, step in enumerate(document["steps"], 1):
        check_step(f"step {number}", step)
    typed(document["outputs"], list[str], "outputs")
    typed(document.get("finding"), Finding | None, "finding")
    typed(document.get("origin"), str | None, '"origin"')
    if len(typed(document.get("calls", []), list[Any], '"calls"')) > MAX_CALLS:
        raise CaseError(f"it has {len(document['calls'])} further calls, and the limit is {MAX_CALLS}")
    for number, call in enumerate(document.get("calls", ()), 2):
        check_call(f"call {number}", call, tensors)
    case = from_document(document)
    if (needed := format_needed(case)) > document["format"]:
        raise CaseError(f'{_ADDITIONS[needed]} need "format": {needed}')
    if clash := clash_among([tensor.name for tensor in tensors.values() if tensor.name]):
        raise CaseError(f"the name {json.dumps(clash)} is given to two tensors, or to a tensor and a submodule")
    if case.states and case.tracked:
        raise CaseError("a case with state cannot ask for gradients")
    if case.has_control_flow and case.tracked:
        raise CaseError("a case with control flow cannot ask for gradients")
    if len(case.all_steps) > MAX_STEPS:
        raise CaseError(f"it has {len(case.all_steps)} steps with those of its bodies, and the limit is {MAX_STEPS}")
    check_names(case)
    return case


def _decode(text: str | bytes) -> Any:
    if not text.strip():
        raise CaseError("the file is empty")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_spell_special, parse_float=_float)
    except json.JSONDecodeError as error:
        raise CaseError(f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})") from None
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
    """Python's JSON writer emits NaN and Infinity, which are not JSON. They are read as a case's own spellings."""
    return {"NaN": "nan", "Infinity": "inf", "-Infinity": "-inf"}[word]


def _float(text: str) -> float | str:
    value = float(text)
    return value if math.isfinite(value) else str(value)


def _check_format(document: dict[str, Any]) -> None:
    found = document.get("format")
    if found is None:
        raise CaseError('"format" is missing; a case starts with "format": 1')
    if type(found) is int and found > FORMAT:
        raise CaseError(f"format {found} is newer than this release reads ({FORMAT}); upgrade fuzz")
    if found not in range(1, FORMAT + 1) or isinstance(found, bool):
        raise CaseError(f'"format" must be from 1 to {FORMAT}, not {json.dumps(found)}')

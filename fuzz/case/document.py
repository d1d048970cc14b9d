"""A case as JSON. Standard library only; `reading` validates a document before it comes here."""

import json
import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from fuzz.case.dtypes import kind
from fuzz.case.model import Array, Body, Case, Finding, Role, Step, Tensor

_TENSOR_KEYS = tuple("role name parameter dtype shape strides requires_grad dynamic flexible data bytes".split())
_FINDING_KEYS = tuple(field.name for field in fields(Finding))


def format_needed(case: Case) -> int:
    """The oldest format that can hold the case."""
    if case.has_strides or case.has_names or case.is_quantised or case.has_complex_scalars or case.has_control_flow:
        return 3
    newer = (
        tensor.flexible or tensor.role == Role.STATE or kind(tensor.dtype) == "complex"
        for tensor in case.tensors.values()
    )
    return 2 if case.calls or case.origin or any(newer) else 1


def to_document(case: Case) -> dict[str, Any]:
    document: dict[str, Any] = {
        "format": format_needed(case),
        "tensors": {name: _present(tensor.spelled(), _TENSOR_KEYS) for name, tensor in case.tensors.items()},
        "steps": list(map(_step_record, case.steps)),
        "outputs": case.outputs,
    }
    if case.calls:
        keys = ("shape", "strides", "data", "bytes")
        document["calls"] = [{name: _present(array, keys) for name, array in call.items()} for call in case.calls]
    if case.origin:
        document["origin"] = case.origin
    if case.finding is not None:
        document["finding"] = _present(case.finding, _FINDING_KEYS)
    return document


def from_document(document: dict[str, Any]) -> Case:
    finding = document.get("finding")
    tensors = {name: Tensor(**tensor) for name, tensor in document["tensors"].items()}
    calls = [
        {name: _call_input(tensors[name], given) for name, given in call.items()} for call in document.get("calls", ())
    ]
    return Case(
        tensors=tensors,
        steps=list(map(_step_from, document["steps"])),
        outputs=document["outputs"],
        finding=None if finding is None else Finding(**{key: finding.get(key) for key in _FINDING_KEYS}),
        calls=calls,
        origin=document.get("origin"),
    )


def _step_record(step: Step) -> dict[str, Any]:
    record = _present(step, ("out", "op", "args", "kwargs"))
    bodies = [vars(body) | {"steps": list(map(_step_record, body.steps))} for body in step.bodies]
    return record | {"bodies": bodies} if bodies else record


def _step_from(record: dict[str, Any]) -> Step:
    bodies = [
        Body(body["inputs"], list(map(_step_from, body["steps"])), body["outputs"]) for body in record.get("bodies", ())
    ]
    return replace(Step(**record), bodies=bodies)


def _call_input(first: Tensor, given: dict[str, Any]) -> Array:
    """A later call may leave out the dtype and the shape of the first."""
    return replace(Array(dtype=first.dtype, shape=first.shape), **given)


def to_line(case: Case) -> str:
    """One line of JSON. It is also a case's identity, since it keeps 1, 1.0 and true apart where `==` does not."""
    return json.dumps(to_document(case), allow_nan=False)


def to_text(case: Case) -> str:
    """The file's text: one tensor, one step and one key of the finding a line, so that it diffs well."""
    parts = []
    for key, value in to_document(case).items():
        if isinstance(value, dict) and value:
            text = "{\n" + ",\n".join(f"    {_json(name)}: {_json(item)}" for name, item in value.items()) + "\n  }"
        elif key in ("steps", "calls") and value:
            text = "[\n" + ",\n".join(f"    {_json(step)}" for step in value) + "\n  ]"
        else:
            text = _json(value)
        parts.append(f"  {_json(key)}: {text}")
    return "{\n" + ",\n".join(parts) + "\n}\n"


def write_case(case: Case, path: str | os.PathLike[str]) -> None:
    """Saves the case as a file that `read_case` and `fuzz replay` open."""
    Path(path).write_text(to_text(case), encoding="utf-8")


def _json(value: Any) -> str:
    return json.dumps(value, allow_nan=False)


def _present(record: Any, keys: tuple[str, ...]) -> dict[str, Any]:
    values = ((key, getattr(record, key)) for key in keys)
    return {key: value for key, value in values if value is not None and value is not False and value != {}}

"""Runs every stored workaround as it is printed, in plain PyTorch, and compares it with its case.

The store only finds the files. This script runs each case from its JSON, so it shares no code with the check that it
measures. It executes the stored lines: give it only results that you trust.
"""

import base64
import itertools
import json
import keyword
import math
import operator
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import typer

from benchmarks.common import ROOT
from fuzz.store.corpus import Corpus
from fuzz.store.results import Results

Json = dict[str, Any]
Tensors = dict[str, torch.Tensor]

_SETTINGS = ("skip_pass", "keep_fp32", "target", "frontend", "undelegate", "no_delegate", "no_ir_check")
_TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2}
_MOST_SHAPES = 400  # up to this many, every combination of sizes is run; beyond it, their ends and middles
_NO_UPPER_END = 300


def fault_of(lines: str, case: Json) -> str:
    """Empty if the lines are right, else the first difference."""
    first = {name: _tensor(tensor) for name, tensor in case["tensors"].items()}
    states = {name: first[name] for name, tensor in case["tensors"].items() if tensor["role"] == "state"}
    for inputs in _calls(case, first):
        own = first | states | inputs
        for leaves in (own, _other_values(case, own)):
            where = f"at {[list(value.shape) for value in leaves.values()]}"
            expected, actual = _results(case, leaves, None), _results(case, leaves, lines)
            if isinstance(expected, Exception):
                if leaves is own and not isinstance(actual, Exception):
                    return f"{where} the case raises, and the lines do not"
                continue
            if isinstance(actual, Exception):
                return f"{where} the lines raise {type(actual).__name__}"
            unset = any("empty" in step["op"] for step in case["steps"])
            for name, wanted in expected.items():
                if not _same(wanted, actual[name], unset):
                    return f"{where} {name} differs"
            if leaves is own:
                states = {name: expected[f"{name} afterwards"] for name in states}
    return ""


def _tensor(array: Json) -> torch.Tensor:
    dtype = getattr(torch, array["dtype"].removeprefix("torch."))
    if array.get("bytes"):
        return torch.frombuffer(bytearray(base64.b64decode(array["bytes"])), dtype=dtype).reshape(array["shape"])
    values = [complex(*map(float, item)) if isinstance(item, list) else _argument(item, {}) for item in array["data"]]
    return torch.tensor(values, dtype=dtype).reshape(array["shape"])


def _resized(tensor: torch.Tensor, shape: list[int]) -> torch.Tensor:
    return tensor.flatten()[torch.arange(math.prod(shape)) % max(tensor.numel(), 1)].reshape(shape)


def _calls(case: Json, first: Tensors) -> Iterator[Tensors]:
    yield {}
    for call in case.get("calls", []):
        yield {
            name: _tensor(case["tensors"][name] | {"bytes": None} | array)
            if "data" in array or "bytes" in array
            else _resized(first[name], array["shape"])
            for name, array in call.items()
        }
    second, ranges = dict[tuple[str, int], int](), {}
    for name, tensor in case["tensors"].items():
        second |= {(name, int(axis)): size for axis, size in tensor.get("dynamic", {}).items()}
        for axis, sizes in tensor.get("flexible", {}).items():
            listed = sizes if isinstance(sizes, list) else range(sizes["min"], sizes.get("max", _NO_UPPER_END) + 1)
            ranges[name, int(axis)] = sorted(listed)
    if math.prod(map(len, ranges.values())) > _MOST_SHAPES:
        ranges = {axis: [sizes[0], sizes[len(sizes) // 2], sizes[-1]] for axis, sizes in ranges.items()}
    choices = [second, *(dict(zip(ranges, sizes, strict=True)) for sizes in itertools.product(*ranges.values()))]
    for choice in filter(None, choices):
        yield {
            name: _resized(first[name], [choice.get((name, axis), size) for axis, size in enumerate(first[name].shape)])
            for name, _ in choice
        }


def _other_values(case: Json, leaves: Tensors) -> Tensors:
    """Other data: each float of an input is scaled by a different factor, and each state is changed."""
    other = dict(leaves)
    for name, value in leaves.items():
        role = case["tensors"][name]["role"]
        if role == "state":
            other[name] = ~value if value.dtype == torch.bool else value + 1
        elif role == "input" and value.is_floating_point():
            other[name] = value * torch.linspace(0.9, 0.6, value.numel()).reshape(value.shape).to(value.dtype)
    return other


def _results(case: Json, leaves: Tensors, lines: str | None) -> dict[str, Any] | Exception:
    """The outputs, final tensors and gradients of the lines. If `lines` is None, those of the case's own steps."""
    tracked = [name for name, tensor in case["tensors"].items() if tensor.get("requires_grad")]
    copies = {name: value.detach().clone().requires_grad_(name in tracked) for name, value in leaves.items()}
    torch.manual_seed(0)
    try:
        outputs = _run_steps(case, copies) if lines is None else _run_lines(lines, case, copies)
        if sums := [output.sum() for output in outputs.values() if output.requires_grad]:
            torch.autograd.backward(sums)
    except Exception as error:
        return error
    found: dict[str, Any] = outputs | {f"{name} afterwards": value for name, value in copies.items()}
    return found | {f"the gradient of {name}": copies[name].grad for name in tracked}


def _run_lines(lines: str, case: Json, leaves: Tensors) -> Tensors:
    def printed(name: str) -> str:
        return f"{name}_value" if keyword.iskeyword(name) else name

    scope: Json = {"torch": torch, "F": torch.nn.functional} | {printed(name): leaves[name] for name in leaves}
    exec(lines, scope)
    return {name: scope[printed(name)] for name in case["outputs"]}


def _run_steps(case: Json, leaves: Tensors) -> Tensors:
    values: Json = dict(leaves)
    for step in case["steps"]:
        space, _, name = step["op"].partition(".")
        function = operator.attrgetter(name)(operator if space == "operator" else getattr(torch.ops, space))
        kwargs = {key: _argument(item, values) for key, item in step.get("kwargs", {}).items()}
        result = function(*_argument(step.get("args", []), values), **kwargs)
        if isinstance(step["out"], str):
            values[step["out"]] = result
        elif step["out"]:
            values.update(zip(step["out"], result, strict=True))
    return {name: values[name] for name in case["outputs"]}


def _argument(item: Any, values: Json) -> Any:
    if isinstance(item, list):
        return [_argument(inner, values) for inner in item]
    if not isinstance(item, str):
        return item
    if item.startswith("%"):
        return values[item[1:]]
    if item.startswith("torch."):
        return getattr(torch, item.removeprefix("torch."))
    return float(item) if item in ("inf", "-inf", "nan") else item


def _same(expected: torch.Tensor | None, actual: torch.Tensor | None, only_types: bool) -> bool:
    if expected is None or actual is None:
        return expected is actual
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        return False
    tolerance = _TOLERANCES.get(expected.dtype, 1e-4) if expected.is_floating_point() or expected.is_complex() else 0
    return only_types or torch.allclose(actual, expected, tolerance, tolerance, equal_nan=True)


def _fault_in(details: Json, case: Json) -> str:
    """The first fault in the lines that the dashboard shows, or in those of the stored bug report."""
    if isinstance(error := _results(case, {name: _tensor(t) for name, t in case["tensors"].items()}, None), Exception):
        return f"the case itself cannot be run here: {error}"
    in_report = re.findall(
        r"\n## Workaround\n\n[^\n]*\n\n```python\n(.*?)\n```\n", details.get("report", ""), re.DOTALL
    )
    texts = dict.fromkeys([details["remedy"]["lines"], *in_report])
    return next(filter(None, (fault_of(lines, case) for lines in texts)), "")


def _kind(case: Json) -> str:
    tensors = case["tensors"].values()
    if any(tensor.get("flexible") or tensor.get("dynamic") for tensor in tensors):
        return "dynamic shapes"
    return "state" if any(tensor["role"] == "state" for tensor in tensors) else "fixed shapes"


def main(results: Path = ROOT / "results", corpus: Path = ROOT / "corpus") -> None:
    cases = {signature: json.loads(entry.path.read_bytes()) for signature, entry in Corpus(corpus).entries.items()}
    run, wrong, settings = Counter[str](), Counter[str](), 0
    for signature, record in Results(results).finding_records().items():
        details = dict(record.stored)
        changes = (details.get("remedy") or {}).get("changes")
        if not changes:
            continue
        if changes[0]["kind"] in _SETTINGS:
            settings += 1
            continue
        case = cases.get(signature)
        kind, fault = (_kind(case), _fault_in(details, case)) if case else ("no case", "the corpus has no case for it")
        run[kind] += 1
        if fault:
            wrong[kind] += 1
            print(f"{signature}: {fault}", flush=True)
    for kind, count in sorted(run.items()):
        print(f"{kind}: {wrong[kind]} of {count} rewrites are wrong")
    print(f"{settings} more are settings of a converter, which leave the program as it is")
    raise typer.Exit(1 if wrong or not run else 0)

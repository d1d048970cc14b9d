"""Helpers that a fix script copies, so this imports nothing of ours."""

import copy
import fnmatch
from typing import Any

import coremltools as ct


def without_passes(arguments: dict[str, Any], names: list[str]) -> Any:
    pipeline = copy.deepcopy(arguments.get("pass_pipeline") or ct.PassPipeline.DEFAULT)
    pipeline.remove_passes({f"common::{name}" for name in names})
    return pipeline


def module_and_op(op: Any) -> str:
    """Such as "encoder.0.norm:mul". A trace knows an op's module, and an exported program has it in its stack trace."""
    scopes = {source.name: names for source, names in op.scopes.items()}
    path = scopes.get("TORCHSCRIPT_MODULE_NAME", [])[:-1] or scopes.get("EXIR_STACK_TRACE", [])[-1:]
    return f"{'.'.join(map(str, path)).rpartition(' in module ')[2]}:{op.op_type}"


def keeping_fp32(arguments: dict[str, Any], patterns: list[str]) -> Any:
    """Computes in fp16, except for the ops that match a pattern, and those that the arguments already keep in fp32."""
    own = getattr(arguments.get("compute_precision"), "op_selector", None) or (lambda op: True)
    return ct.transform.FP16ComputePrecision(
        lambda op: own(op) and not any(fnmatch.fnmatchcase(module_and_op(op), pattern) for pattern in patterns)
    )


def with_module_names(program: Any) -> Any:
    for node in program.graph.nodes:
        path = [("",), *(node.meta.get("nn_module_stack") or {}).values()][-1][0]
        node.meta["stack_trace"] = f"{node.meta.get('stack_trace') or ''} in module {path}"
    return program

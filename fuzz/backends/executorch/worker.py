"""Lowers a program with ExecuTorch, and says what it gives and which steps the delegate took."""

import contextlib
import functools
import importlib
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from executorch.exir.delegate import executorch_call_delegate
from executorch.exir.lowered_backend_module import get_lowered_submodules
from executorch.extension.pybindings import portable_lib

from fuzz.backends.executorch import runtime, stages
from fuzz.backends.executorch.delegates import FP16, FP32, PRECISION
from fuzz.backends.executorch.kernels import kind_of
from fuzz.backends.executorch.lowering import lower
from fuzz.backends.executorch.package import finished_package
from fuzz.backends.executorch.remarks import PORTABLE_KERNELS, with_remarks
from fuzz.backends.executorch.remedies import UNDELEGATE
from fuzz.backends.exported.job import STEP, Job
from fuzz.backends.exported.worker import StackWorker, first_request, prepare
from fuzz.backends.failures import Stopped
from fuzz.backends.messages import Observation, Shortfall, Snapshot, Variant
from fuzz.backends.placement import Placement
from fuzz.backends.quantised_program import require_quantisable
from fuzz.backends.quantising import scheme_in
from fuzz.eager.arrays import from_torch

importlib.import_module("executorch.kernels.quantized")  # after `portable_lib`, with which it registers its kernels


class Lowerer(StackWorker):
    marks_steps = True

    def __init__(self) -> None:
        self._default_threads = portable_lib._threadpool_get_thread_count()
        portable_lib._unsafe_reset_threadpool(1)  # a campaign has a worker on every core

    @staticmethod
    def warm_up() -> None:
        """Nothing is run, since the runtime starts threads, which a fork would lose."""
        prepare()
        request = first_request(delegate=stages.XNNPACK)
        lower(Job(request), request.options).serialised()
        kind_of("add.out")  # reads the release's libraries, once for all forks

    def answers(self, job: Job) -> Iterator[Observation]:
        if job.request.model:  # the worker is replaced after this request
            portable_lib._unsafe_reset_threadpool(self._default_threads)
        if scheme := scheme_in(job.request.options):
            from fuzz.backends.executorch import quantisers  # only this option needs a release's quantiser

            require_quantisable(job.request)
            job.quantise = functools.partial(quantisers.quantised, job.request.options["delegate"], scheme)
        return finished_package(job) if job.request.package else _lowered_and_called(job)


def _lowered_and_called(job: Job) -> Iterator[Observation]:
    request, delegate = job.request, job.request.options["delegate"]
    if delegate == stages.COREML:
        from fuzz.backends.executorch import core_ml  # only this delegate needs coremltools

        core_ml.reset()
    lowering = lower(job, request.options)
    delegation = {} if delegate == stages.PORTABLE else _delegation(job, lowering.program, delegate)
    is_used = delegation.get("delegated") != []
    before = _earlier_stages(job, lowering.program, delegate, is_used) if request.diagnose else []
    evaluated = _evaluated(job, lowering.program) if delegate == stages.COREML else None
    serialised = lowering.serialised()
    for call, seen in enumerate(evaluated or runtime.called(job, serialised)):
        snapshots = [stage_snapshots[call] for stage_snapshots in before if call < len(stage_snapshots)]
        if snapshots and seen.outputs is not None:
            last = delegate if is_used else stages.PORTABLE
            snapshots.append(Snapshot("", [*seen.outputs, *seen.states.values()], stage=last))
        if request.model and not evaluated:
            seen = with_remarks(seen, job, serialised.method)
        yield replace(seen, snapshots=snapshots, **delegation)


def _evaluated(job: Job, program: Any) -> list[Observation]:
    """The results of a program for the Core ML delegate. In fp16 they have the variants that show what is at fault."""
    from fuzz.backends.executorch import core_ml

    seen, options = core_ml.evaluate(job, program), job.request.options
    if not job.request.shipped or options.get(PRECISION) != FP16:
        return seen
    try:
        exact = core_ml.evaluate(job, lower(job, options | {PRECISION: FP32}).program)
    except Stopped as stopped:
        exact = [stopped.observation] * len(seen)
    return [
        replace(own, variants={Variant.EXACT: in_fp32, Variant.WIDE: wide})
        for own, in_fp32, wide in zip(seen, exact, core_ml.evaluate(job, program, wide=True), strict=True)
    ]


def _delegation(job: Job, program: Any, delegate: str) -> dict[str, Any]:
    """The fields of an observation that say where each step ran. A step that was removed counts as delegated.

    A user's model is judged as it is shipped, however little the delegate takes, if the runtime runs the rest.
    """
    nodes = [node for node in program.graph.nodes if node.op == "call_function"]
    left = [node for node in nodes if node.target not in (executorch_call_delegate, operator.getitem)]
    fallback = "" if delegate == stages.COREML else PORTABLE_KERNELS
    if job.request.model and fallback:
        return {"placement": _placement(program, left)}
    if fallback and UNDELEGATE in job.request.options:  # the portable kernels were asked for
        return {}
    if not any(node.target is executorch_call_delegate for node in nodes):
        return {"delegated": [], "fallback": fallback}
    if job.request.model:
        names = ", ".join(sorted({node.target.__name__.removeprefix("aten.").partition(".")[0] for node in left}))
        gap = f"{names}, which the delegate left to the CPU"
        return {"gap": gap, "shortfall": Shortfall.DELEGATION} if names else {}
    left_steps = {node.meta.get("custom", {}).get(STEP) for node in left}
    delegated = [index for index in range(len(job.request.case.steps)) if index not in left_steps]
    inside = {
        node.meta.get("custom", {}).get(STEP)
        for _, lowered, _ in get_lowered_submodules(program.graph_module)
        for node in lowered.original_module.graph.nodes
        if node.op == "call_function"
    }
    return {"delegated": delegated, "removed": sorted(set(delegated) - inside), "fallback": fallback}


def _placement(program: Any, left: Sequence[Any]) -> Placement:
    """A weight counts as outside the delegate if an op that was left reads it."""
    inner = [lowered.original_module for _, lowered, _ in get_lowered_submodules(program.graph_module)]
    sizes, outside = _weight_sizes(program), dict[str, tuple[int, int]]()
    for node in left:
        name = node.target.__name__.removeprefix("aten.").partition(".")[0].removesuffix("_copy")
        ops, weights = outside.get(name, (0, 0))
        outside[name] = ops + 1, weights + sum(sizes.get(operand, 0) for operand in node.all_input_nodes)
    delegated = sum(
        node.op == "call_function" and node.target is not operator.getitem
        for part in inner
        for node in part.graph.nodes
    )
    weights = sum(size for part in (program, *inner) for size in _weight_sizes(part).values())
    return Placement("the delegate", len(left) + delegated, weights, outside)


def _weight_sizes(program: Any) -> dict[Any, int]:
    held = [
        node
        for node in program.graph.find_nodes(op="placeholder")
        if node.name not in program.graph_signature.user_inputs
    ]
    return {node: node.meta["val"].numel() for node in held if isinstance(node.meta.get("val"), torch.Tensor)}


def _earlier_stages(job: Job, program: Any, delegate: str, is_used: bool) -> list[list[Snapshot]]:
    """For each call: what the edge program gives on torch, and what the portable kernels give without the delegate.

    There is no snapshot of the portable kernels if they cannot run the program.
    """
    on_torch = [] if job.request.case.states else job.on_torch(program)
    found = [_snapshots(on_torch, stages.LOWER)]
    if delegate == stages.XNNPACK and is_used and not job.request.model:
        with contextlib.suppress(Stopped):
            portable = lower(job, job.request.options | {"delegate": stages.PORTABLE})
            found.append(
                [
                    Snapshot("", [*(seen.outputs or ()), *seen.states.values()], stage=stages.PORTABLE)
                    for seen in runtime.called(job, portable.serialised())
                ]
            )
    return found


def _snapshots(results: Sequence[Sequence[torch.Tensor] | Exception], name: str) -> list[Snapshot]:
    ran = [result for result in results if not isinstance(result, Exception)]
    return (
        [Snapshot("", list(map(from_torch, outputs)), stage=name) for outputs in ran]
        if len(ran) == len(results)
        else []
    )

"""Tries each distinct use of an op in a model by itself, on the values that the model first gave it.

No use depends on another's result, so a gap or a fault in one hides nothing.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from fuzz.backends.messages import Shortfall
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.display import program_text
from fuzz.case.model import PROFILER_OPS, USER_MODEL, Case, CaseError, Role, Step, Tensor
from fuzz.case.outcomes import BUGS, NUMERIC, PASSES, Outcome
from fuzz.case.stand_ins import ELEMENTWISE, VIEW
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.investigate import fails_on_other_data
from fuzz.diagnose.use_records import Use, UseResult, Uses
from fuzz.eager.arrays import encode_number, type_of
from fuzz.eager.models import load_model
from fuzz.eager.recorder import record_model
from fuzz.eager.run import leaves, run_step
from fuzz.eager.uninitialised import call_zeroed
from fuzz.findings.op_support import Support
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.edits import recorded, renamed, without_unused


@dataclass(frozen=True)
class Isolated:
    case: Case
    #: The steps before the op, if it needs an operand that cannot be an input: a 0-dim or a writable tensor.
    scaffold: Case | None


@functools.lru_cache(maxsize=1)
def isolate(target: str) -> tuple[Uses, list[Isolated]]:
    """The uses, and a program for each of them in the same order."""
    model = load_model(target)
    recording = record_model(model.module)
    case, constants = recording.case, recording.case.constants
    read = {name for step in case.steps for name in step.operands} | set(case.outputs)
    values: dict[str, Any] = dict(leaves(case))
    uses: dict[str, Use] = {}
    programs = []
    for step in case.steps:
        if step.op in PROFILER_OPS and not step.outs:  # the end of a profiler marker, which is tried with its start
            continue
        operands = {name: values[name] for name in step.operands if isinstance(values[name], torch.Tensor)}
        alone = step.substitute({name: encode_number(values[name]) for name in step.operands if name not in operands})
        roles = {name: Role.CONSTANT if name in constants else Role.INPUT for name in operands}
        text, results = _text(alone, operands, roles), [name for name in step.outs if name in read] or step.outs
        key = repr((step.op, text, [name in results for name in step.outs]))
        tensors = {name: recorded(value, roles[name]) for name, value in operands.items() if key not in uses}
        if step.op not in PROFILER_OPS:
            run_step(step, values, call_zeroed)
            if not any(isinstance(values[name], torch.Tensor) for name in results):
                continue  # a size, which is a plain number to the steps that read it
        if key not in uses:
            uses[key] = Use(step.op, text)
            programs.append(_marker(step) if step.op in PROFILER_OPS else _alone(alone, tensors, results))
        use = uses[key]
        use.count += 1
        use.places = list(dict.fromkeys(filter(None, [*use.places, *map(recording.places.get, step.outs)])))
    return Uses(list(uses.values()), recording.limits), programs


def _text(step: Step, operands: Mapping[str, torch.Tensor], roles: Mapping[str, Role]) -> str:
    """Two steps have the same text exactly if their arguments, operand types, roles and repeated operands match."""
    types = {
        name: Tensor(role=roles[name], requires_grad=value.requires_grad, **vars(type_of(value)))
        for name, value in operands.items()
    }
    return program_text(renamed(Case(types, [replace(step, out=[])], [])))


def _alone(step: Step, operands: Mapping[str, Tensor], results: list[str]) -> Isolated:
    tensors, first = {}, []
    for name, tensor in operands.items():
        source = f"{name}_recorded"
        if step.writes and name == step.operands[0]:
            first.append(Step(name, "aten.clone.default", [f"%{source}"]))
            name, source = source, f"{source}_flat"
        if not tensor.shape and tensor.role == Role.INPUT:
            first.insert(0, Step(name, VIEW, [f"%{source}", 0, 0]))
            name, tensor = source, replace(tensor, shape=[1])
        tensors[name] = tensor
    scaffold = without_unused(Case(tensors, first, [feeder.outs[0] for feeder in first])) if first else None
    return Isolated(Case(tensors, [*first, step], results, origin=USER_MODEL), scaffold)


def _marker(start: Step) -> Isolated:
    inner = Case({"x": recorded(torch.ones(2), Role.INPUT)}, [Step("y", ELEMENTWISE[0], ["%x"])], ["y"])
    (end,) = PROFILER_OPS - {start.op}
    return Isolated(replace(inner, steps=[start, *inner.steps, Step([], end, [f"%{start.outs[0]}"])]), inner)


def try_use(examiner: Examiner, use: Isolated, spec: Spec) -> UseResult:
    """A small fault vanishes in a coarse precision, so a use that works is also tried in the backend's exact one."""
    exact = resolve(spec).declared.interface({}).exact
    try:
        trial = _try(examiner, use, spec)
        if trial.status == Support.WORKS and spec.with_options(exact) != spec:
            finer = _try(examiner, use, spec.with_options(exact))
            if finer.outcome in NUMERIC:
                options = ", ".join(f"{key}={value}" for key, value in exact.items())
                return replace(finer, detail=f"under {options}, {finer.detail}")
        return trial
    except CaseError as error:
        return _unchecked(f"it does not run by itself: {error}")


def _try(examiner: Examiner, use: Isolated, spec: Spec) -> UseResult:
    verdict = examiner.examine(use.case, spec)
    if len(use.case.steps) - 1 in verdict.undelegated:
        return UseResult(Support.UNCHECKED, Outcome.UNCHECKED, verdict.detail, shortfall=Shortfall.DELEGATION)
    if verdict.outcome in PASSES:
        return UseResult(Support.WORKS, verdict.outcome, verdict.detail, verdict.values_checked)
    # A limit that the worker applies, on an input's dtype say, may not hold for a value inside the model.
    if verdict.outcome == Outcome.UNCHECKED or (verdict.outcome == Outcome.SKIPPED and not verdict.failure):
        return UseResult(Support.UNCHECKED, verdict.outcome, verdict.detail, shortfall=verdict.shortfall)
    if use.scaffold and not (before := examiner.examine(use.scaffold, spec)).ran_without_fault:
        return _unchecked(f"its operands cannot be given to it by themselves: {before.detail}")
    if verdict.outcome in (Outcome.UNSUPPORTED, Outcome.SKIPPED):
        return UseResult(Support.UNSUPPORTED, verdict.outcome, verdict.detail)
    if verdict.outcome in BUGS:
        examiner.fresh(spec)
        if examiner.examine(use.case, spec, twice=False).outcome != verdict.outcome:
            return _unchecked(f"{verdict.outcome} ({verdict.detail}), which a fresh worker does not repeat")
    if verdict.outcome in NUMERIC and not _is_confirmed(examiner, use.case, spec, verdict):
        return _unchecked(f"{verdict.detail}, but neither the exact bounds nor other data of the same kind confirm it")
    return UseResult(Support.FAILS, verdict.outcome, verdict.detail, verdict.values_checked)


def _is_confirmed(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict) -> bool:
    """A fault that only the model's own values show still counts, if it overflows or is beyond the exact bounds."""
    return (
        verdict.outcome == Outcome.OVERFLOW
        or fails_on_other_data(examiner, case, spec, verdict)
        or examiner.examine(replace(case, origin=None), spec).outcome in NUMERIC
    )


def _unchecked(why: str) -> UseResult:
    return UseResult(Support.UNCHECKED, Outcome.UNCHECKED, why)

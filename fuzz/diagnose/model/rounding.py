"""Causes that come from a conversion's low precision, although no value overflows."""

from dataclasses import replace

import torch

from fuzz.case.dtypes import kind
from fuzz.case.model import Case
from fuzz.diagnose.harm import FEW_STEPS, first_failing_step
from fuzz.diagnose.locate import first_that_fails
from fuzz.diagnose.model.conversion import ConversionResult
from fuzz.diagnose.model.locator import Locator
from fuzz.diagnose.records import Cause
from fuzz.eager.arrays import to_torch
from fuzz.eager.dependencies import dependencies_of
from fuzz.eager.run import run_case
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.digest import only


def narrowed_input(locator: Locator, conversion: ConversionResult) -> Cause | None:
    """The cause, if the converted model takes an integer input, such as token ids, as floats that cannot hold it."""
    inputs = locator.call(conversion.verdict.call).inputs.values()
    for index, (tensor, dtype) in enumerate(zip(inputs, conversion.seen.input_dtypes, strict=False)):
        given = to_torch(tensor)
        taken = given.to(getattr(torch, dtype)).double()
        if kind(tensor.dtype) == "int" and kind(dtype) == "float" and (changed := taken != given).any():
            example = f"{given[changed][0]} becomes {taken[changed][0]:.0f}"
            detail = f"the converted model takes input {index} as {dtype}, in which {example}; give it an integer dtype"
            cause = locator.without_a_case(replace(conversion.verdict, detail=detail), "inputs", [])
            return replace(cause, effect=conversion.verdict.effect or conversion.verdict.detail)
    return None


def _drifts(verdict: Verdict) -> bool:
    return verdict.drifts


def drift(locator: Locator, verdict: Verdict) -> Cause:
    """The first step after which rounding has moved the values noticeably, with a case if a few steps suffice."""
    case = locator.call(verdict.call)
    eager = run_case(case)

    def drifts_in(part: Case) -> bool:
        return first_that_fails(locator.examiner, [part], locator.spec, _drifts) is not None

    step = case.steps[first_failing_step(case, eager, drifts_in)]
    near = only(case, eager, set(sorted(dependencies_of(case, eager, step.outs))[-FEW_STEPS:]))
    cause = locator.cause_in([near], case, _drifts)
    locator.cut.clear()  # going on past it would only name the next of many
    gradual = replace(verdict, detail="rounding builds up over many steps, and is first noticeable here")
    return cause or locator.without_a_case(gradual, step.name, locator.places(step.outs))

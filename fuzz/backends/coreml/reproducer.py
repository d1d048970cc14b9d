"""A regression test that needs only torch and coremltools. Its first lines say what it was seen to do."""

from dataclasses import replace

import torch

from fuzz.backends.coreml import stages
from fuzz.backends.coreml.regression.carried import has_kernel
from fuzz.backends.coreml.regression.draft import Check, Draft
from fuzz.backends.coreml.schemes import compressions
from fuzz.backends.messages import Failure
from fuzz.backends.protocol import Fault
from fuzz.backends.seen import Seen
from fuzz.case.calls import further_inputs
from fuzz.case.dtypes import kind
from fuzz.case.model import Tensor
from fuzz.case.outcomes import DEATHS, Evidence, Outcome
from fuzz.eager.arrays import to_torch

#: The loosest first: a test should outlast a fix that rounds in another order. The last is a few units of rounding.
_TOLERANCES = {"fp32": (1e-4, 1e-5, 1e-6), "fp16": (1e-2, 2e-3)}
_MARGIN = 2  # times the tolerance, by which the wrong value must miss
_LOUD = (Outcome.ERROR, Outcome.UNSUPPORTED, *DEATHS)


def script(fault: Fault) -> str:
    draft = _draft(fault)
    if not isinstance(fault, Seen):
        note = "Not tried: coremltools is not ready here."
        return replace(draft, needs_runtime=draft.check.predicts).text(note)
    if not fault.fails:
        return _for_a_passing_case(fault, draft)
    if fault.outcome in DEATHS:
        return draft.text("A test for pytest, or a script. Not tried: it would end or hang the process.")
    drafts = [draft]
    if draft.check == Check.DECLARED_SHAPES:  # an unknown size shows only when the model runs
        drafts.append(replace(draft, check=Check.SHAPE))
    for each in drafts:
        if text := _if_it_shows(fault, each):
            return text
    if drafts[-1].check.predicts and fault.evidence != Evidence.RUNTIME:
        note = "No test could be made that shows this fault without Apple's runtime. This one has not been run on macOS"
        return replace(drafts[-1], needs_runtime=True).text(f"{note}; elsewhere it prints the program and skips.")
    return draft.text("This test was tried, and does NOT show the fault.")


def _draft(fault: Fault) -> Draft:
    case, seen = fault.case, fault if isinstance(fault, Seen) and fault.fails else None
    if not case.inputs:
        unused = Tensor(role="input", dtype="float32", shape=[1], data=[0.0])
        case = replace(case, tensors={"unused": unused} | case.tensors)
    results = [*case.outputs, *case.states]
    index = results.index(fault.subject) if fault.subject in results else 0
    call = seen.call if seen else len(further_inputs(case))
    rtol, atol = _tolerances(fault)
    draft = Draft(case, fault.spec.options, Check.VALUES, index, call, rtol=rtol, atol=atol)
    if seen and any(each.function == seen.graph_pass for each in compressions(draft.options.get("compress", ""))):
        draft = replace(draft, compressed_by=seen.graph_pass)
        if seen.weight and seen.weight.error and seen.weight.allowed is not None:  # each element has its own allowance
            return replace(draft, check=Check.WEIGHTS, atol=(min(seen.weight.error, 1e3) + seen.weight.allowed) / 2)
    if fault.outcome in _LOUD:
        at_run_time = seen and seen.failure and seen.failure.stage == stages.PREDICT
        return replace(draft, check=Check.RUNS if at_run_time else Check.CONVERTS)
    if fault.outcome == Outcome.DTYPE:
        return replace(draft, check=Check.DECLARED_DTYPE, dtype=fault.types[results[index]].dtype)
    return replace(draft, check=Check.DECLARED_SHAPES) if fault.outcome == Outcome.SHAPE else draft


def _tolerances(fault: Fault) -> tuple[float, float]:
    """Relative and absolute. The second follows the size of the results where all are small."""
    choices = _TOLERANCES["fp16" if fault.case.states else fault.spec.options["precision"]]
    actual, expected = fault.actual if isinstance(fault, Seen) else None, fault.expected
    if not (actual and expected and actual.has_values and expected.has_values and actual.size == expected.size > 0):
        return choices[0], choices[0]
    found, wanted = (to_torch(each).double().flatten() for each in (actual, expected))
    largest = wanted.nan_to_num(0, 0, 0).abs().max()
    scale = min(1.0, 10 ** float(largest.log10().ceil())) if largest else 1.0
    for each in choices:
        if not torch.allclose(found, wanted, _MARGIN * each, _MARGIN * each * scale, equal_nan=True):
            return each, each * scale
    return (choices[-1], 0) if kind(expected.dtype) == "float" else (0, 0)


def _if_it_shows(fault: Seen, draft: Draft) -> str:
    """The text, if the test fails, and for the reason that the case does."""
    facts = []
    if draft.check.predicts and fault.actual and fault.evidence != Evidence.RUNTIME:
        control, failure = _tried(fault, replace(draft, expected=fault.actual))
        if failure:  # folding gives other results than the evaluator
            return ""
        draft = replace(draft, kernels=control.kernels)
    if fault.graph_pass and not draft.compressed_by:
        skip = "+".join(filter(None, [draft.options.get("skip"), fault.graph_pass]))
        control, failure = _tried(fault, replace(draft, options={**draft.options, "skip": skip}))
        draft = replace(draft, kernels=control.kernels)  # a fix may leave the ops as they were
        facts += [f"passes with {fault.graph_pass} left out"] * (not failure)
    draft, failure = _tried(fault, draft)
    expected = fault.failure.type if fault.failure else AssertionError.__name__
    if not failure or not (
        failure.type == expected or (draft.check == Check.RUNS and _is_rejected(fault, draft, failure))
    ):
        return ""
    where = " on macOS" if fault.evidence == Evidence.RUNTIME else ", without Apple's runtime"
    said = ", and ".join([f"it fails with {failure.type}", *facts])
    return draft.text(f"A test for pytest, or a script. Tried on coremltools {fault.version}{where}: {said}.")


def _is_rejected(fault: Seen, draft: Draft, failure: Failure) -> bool:
    """Whether this call's sizes stop the program, which the same test gets through on the first call's."""
    return failure.type != NotImplementedError.__name__ and not _tried(fault, replace(draft, call=0))[1]


def _for_a_passing_case(fault: Seen, draft: Draft) -> str:
    tried, failure = _tried(fault, draft)
    if failure and draft.check.predicts:
        note = "The case does not fail here. This test needs Apple's runtime, and has not been run with it."
        return replace(draft, needs_runtime=True).text(note)
    result = f"raises {failure.type}" if failure else "passes"
    return tried.text(f"A test for pytest, or a script. Tried on coremltools {fault.version}: it {result}.")


def _tried(fault: Seen, draft: Draft) -> tuple[Draft, Failure | None]:
    """With the kernels that it turned out to need."""
    while True:
        failure = fault.run(draft.text(""))
        lacking = failure.message if failure and failure.type == NotImplementedError.__name__ else ""
        if not has_kernel(lacking) or lacking in draft.kernels:
            return draft, failure
        draft = replace(draft, kernels=(*draft.kernels, lacking))

"""A regression test that needs only torch and coremltools. Its first comment says how it ran here."""

from dataclasses import replace

from fuzz.backends.coreml import stages
from fuzz.backends.coreml.regression.carried import has_kernel
from fuzz.backends.coreml.regression.draft import Assertion, RegressionTest
from fuzz.backends.coreml.schemes import compressions
from fuzz.backends.messages import Failure
from fuzz.backends.observed_fault import ObservedFault
from fuzz.backends.protocol import Fault
from fuzz.backends.tolerances import Tolerance, tolerance_for
from fuzz.case.calls import further_inputs
from fuzz.case.model import Tensor
from fuzz.case.outcomes import DEATHS, Evidence, Outcome

_WITHOUT_A_RESULT = (Outcome.ERROR, Outcome.UNSUPPORTED, *DEATHS)


def script(fault: Fault) -> str:
    draft = _draft(fault)
    if not isinstance(fault, ObservedFault):
        note = "Not tried: coremltools is not ready here."
        return replace(draft, needs_runtime=draft.check.predicts).text(note)
    if not fault.fails:
        return _for_a_passing_case(fault, draft)
    if fault.outcome in DEATHS:
        return draft.text("A test for pytest, or a script. Not tried: it would end or hang the process.")
    drafts = [draft]
    if draft.check == Assertion.DECLARED_SHAPES:  # an unknown size shows only when the model runs
        drafts.append(replace(draft, check=Assertion.SHAPE))
    for candidate in drafts:
        if text := _if_it_shows(fault, candidate):
            return text
    if drafts[-1].check.predicts and fault.evidence != Evidence.RUNTIME:
        note = "No test could be made that shows this fault without Apple's runtime. This one has not been run on macOS"
        return replace(drafts[-1], needs_runtime=True).text(f"{note}; elsewhere it prints the program and skips.")
    return draft.text("This test was tried, and does NOT show the fault.")


def _draft(fault: Fault) -> RegressionTest:
    case, seen = fault.case, fault if isinstance(fault, ObservedFault) and fault.fails else None
    if not case.inputs:
        unused = Tensor(role="input", dtype="float32", shape=[1], data=[0.0])
        case = replace(case, tensors={"unused": unused} | case.tensors)
    results = [*case.outputs, *case.states]
    index = results.index(fault.subject) if fault.subject in results else 0
    call = seen.call if seen else len(further_inputs(case))
    in_fp32 = fault.spec.options["precision"] == "fp32" and not case.states  # states are always fp16
    draft = RegressionTest(case, fault.spec.options, Assertion.VALUES, tolerance_for(fault, in_fp32), index, call)
    if seen and any(step.function == seen.graph_pass for step in compressions(draft.options.get("compress", ""))):
        draft = replace(draft, compressed_by=seen.graph_pass)
        if seen.weight and seen.weight.error and seen.weight.allowed is not None:  # each element has its own allowance
            halfway = (min(seen.weight.error, 1e3) + seen.weight.allowed) / 2
            return replace(draft, check=Assertion.WEIGHTS, tolerance=Tolerance(0, halfway))
    if fault.outcome in _WITHOUT_A_RESULT:
        at_run_time = seen and seen.failure and seen.failure.stage == stages.PREDICT
        return replace(draft, check=Assertion.RUNS if at_run_time else Assertion.CONVERTS)
    if fault.outcome == Outcome.DTYPE:
        return replace(draft, check=Assertion.DECLARED_DTYPE, dtype=fault.types[results[index]].dtype)
    return replace(draft, check=Assertion.DECLARED_SHAPES) if fault.outcome == Outcome.SHAPE else draft


def _if_it_shows(fault: ObservedFault, draft: RegressionTest) -> str:
    """The test's text if it fails for the same reason as the case, and otherwise an empty string."""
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
        if not failure:
            facts.append(f"passes with {fault.graph_pass} left out")
    draft, failure = _tried(fault, draft)
    expected = fault.failure.type if fault.failure else AssertionError.__name__
    if not failure or not (
        failure.type == expected or (draft.check == Assertion.RUNS and _is_rejected(fault, draft, failure))
    ):
        return ""
    where = " on macOS" if fault.evidence == Evidence.RUNTIME else ", without Apple's runtime"
    results = ", and ".join([f"it fails with {failure.type}", *facts])
    return draft.text(f"A test for pytest, or a script. Tried on coremltools {fault.version}{where}: {results}.")


def _is_rejected(fault: ObservedFault, draft: RegressionTest, failure: Failure) -> bool:
    """Whether this call's sizes are what stops the program: the same test passes with the first call."""
    return failure.type != NotImplementedError.__name__ and not _tried(fault, replace(draft, call=0))[1]


def _for_a_passing_case(fault: ObservedFault, draft: RegressionTest) -> str:
    tried, failure = _tried(fault, draft)
    if failure and draft.check.predicts:
        note = "The case does not fail here. This test needs Apple's runtime, and has not been run with it."
        return replace(draft, needs_runtime=True).text(note)
    result = f"raises {failure.type}" if failure else "passes"
    return tried.text(f"A test for pytest, or a script. Tried on coremltools {fault.version}: it {result}.")


def _tried(fault: ObservedFault, draft: RegressionTest) -> tuple[RegressionTest, Failure | None]:
    """Runs the test, adding each kernel that it turns out to need. Returns the final test and its failure."""
    while True:
        failure = fault.run(draft.text(""))
        lacking = failure.message if failure and failure.type == NotImplementedError.__name__ else ""
        if not has_kernel(lacking) or lacking in draft.kernels:
            return draft, failure
        draft = replace(draft, kernels=(*draft.kernels, lacking))

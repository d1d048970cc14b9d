"""The option `quantise`: a float case is rewritten by the backend's own quantiser, and judged against the result."""

from dataclasses import replace

import pytest
import torch
from support import constant, needs_backend, program, spec, tensor

from fuzz.backends.messages import Observation
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.document import to_document
from fuzz.case.model import USER_MODEL
from fuzz.diagnose.identify import replay
from fuzz.diagnose.investigate import investigate
from fuzz.diagnose.quantised import judge_quantised
from fuzz.eager.arrays import from_torch, leaf
from fuzz.eager.run import run_case
from fuzz.findings.knowledge import Knowledge
from fuzz.reports.bug_report import repro
from fuzz.runner.aim import Choice
from fuzz.runner.drawing import drawn
from fuzz.runner.novelty import Novelty
from fuzz.runner.probe import probe_case

SCHEMES = ["int8", "int8-channel", "int8-dynamic", "int8-dynamic-channel"]


def normal(*shape, role="constant"):
    return leaf(torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))), role)


LAYERS = program(
    "t = linear(x, w, b); u = slice.Tensor(t, 1, 2, 5); v = linear(u, down)",
    x=normal(8, 6, role="input"),
    w=normal(16, 6),
    b=normal(16),
    down=normal(4, 3),
)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_reference_is_the_quantised_program(examiner, scheme):
    verdict = examiner.examine(LAYERS, spec(f"control:quantise={scheme}"))
    assert verdict.outcome == "agree" and verdict.values_checked
    assert ("choose_qparams" in verdict.quantised) == ("dynamic" in scheme)
    assert ("per_channel" in verdict.quantised) == ("channel" in scheme)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (program("t = sin(x)", x=tensor(2)), "left every step"),
        (replace(LAYERS, calls=[{}]), "further calls"),
        (replace(LAYERS, origin=USER_MODEL), "runs as it is given"),
    ],
)
def test_a_case_that_was_not_quantised_does_not_pass(examiner, case, reason):
    verdict = examiner.examine(case, spec("control:quantise=int8"))
    assert verdict.outcome == "unchecked" and reason in verdict.detail


def test_a_finding_is_a_float_case_with_the_part_of_the_scheme_that_it_needs(examiner):
    faulty = spec("control:quantise=int8-dynamic-channel,fault=scale,size=0.1,op=dequantize_per_channel")
    found = investigate(examiner, LAYERS, faulty)
    case, finding = found.case, found.case.finding
    assert found.spec.options["quantise"] == "int8-channel" and not case.is_quantised
    assert (finding.signature, finding.family) == ("control-value-linear+int8+channel", "control-linear-quantised")
    report = repro(examiner, case, found.spec, as_issue=True)[1]
    assert "It needs quantisation" in report and "dequantize_per_channel(" in report

    known = Knowledge()
    known.add(case)
    again = probe_case(examiner, LAYERS, faulty, known, "")
    plain = probe_case(examiner, LAYERS, faulty.with_options({"quantise": ""}), known, "")
    assert again.hit is None and again.blamed and plain.passed and set(again.blamed).isdisjoint(plain.passed)


def test_a_fault_of_the_float_program_is_not_blamed_on_quantising(examiner):
    found = investigate(examiner, LAYERS, spec("control:quantise=int8,fault=raise,op=slice"))
    assert "quantise" not in found.spec.options and "int8" not in found.case.finding.signature


def test_a_quantiser_may_not_change_the_type_of_an_output():
    whole = tensor(2, dtype="int32", data=[1, 2])
    case = program("t = add.Tensor(x, 1)", x=whole)
    made = program("t = add.Tensor(x, one)", x=whole, one=constant(data=[1.0]))
    seen = Observation(list(map(from_torch, run_case(made).outputs)), quantised=to_document(made))
    verdict = judge_quantised(case, run_case(case), seen, resolve(spec("control")))
    assert (verdict.outcome, verdict.stage) == ("dtype", "quantise")


def test_campaigns_draw_every_scheme_for_xnnpack_and_keep_its_share():
    given = Spec("executorch", options={"delegate": "xnnpack"})
    between = [drawn(given, 0, index, (), Choice("between layers")) for index in range(60)]
    assert {options.options["quantise"] for _, options in between} == set(SCHEMES)
    assert any(case.steps[1].name == "slice" for case, _ in between if len(case.steps) > 2)
    for index in range(12):

        def draw(redraw, options, index=index):
            return drawn(given, redraw, index, (), Choice("chain", options=options))

        assert Novelty().pick(draw, is_steered=True)[1] == draw(0, {})[1]


@needs_backend("executorch@1.4.1")
def test_xnnpack_gets_its_own_quantisers_program_and_the_reproducer_shows_its_fault(examiner):
    backend = spec("executorch@1.4.1:delegate=xnnpack,quantise=int8-channel")
    healthy = replace(LAYERS, steps=LAYERS.steps[:1], outputs=["t"])
    assert examiner.examine(healthy, backend).outcome == "agree"
    result = replay(examiner, LAYERS, backend)
    assert (result.outcome, result.culprit) == ("error", "slice")
    script = repro(examiner, LAYERS, backend, as_issue=False)[1]
    assert "it fails with RuntimeError" in script and "XNNPACKQuantizer" in script

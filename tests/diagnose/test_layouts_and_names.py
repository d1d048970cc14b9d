"""A finding says that it needs a layout or a name, and is not taken for one of the plain op."""

from dataclasses import replace

import pytest
from support import constant, program, spec, tensor

from fuzz.backends.messages import Failure
from fuzz.backends.registry import resolve
from fuzz.case.strides import channels_last, sliced
from fuzz.diagnose.investigate import investigate
from fuzz.findings.knowledge import Knowledge
from fuzz.oracle.failures import failure_verdict
from fuzz.reducer.layout import without_strides
from fuzz.reports.bug_report import repro
from fuzz.runner.forecast import Risks
from fuzz.runner.probe import probe_case

pytestmark = pytest.mark.usefixtures("fake_backend")
IMAGE = tensor(1, 2, 2, 3, strides=channels_last([1, 2, 2, 3]))
PADDED = program("t = sin(x); u = pad(t, [1, 0, 0, 0, 0, 0, 0, 0]); v = cos(u)", x=IMAGE)


def test_a_fault_that_needs_a_layout_says_so_and_is_known_again(examiner):
    backend = spec("fake:wrong=pad,only=strided")
    found = investigate(examiner, PADDED, backend).case
    assert (found.finding.signature, found.finding.family) == ("fake-value-pad.channels_last", "fake-pad-layout")
    report = repro(examiner, found, backend, as_issue=True)[1].replace("\\", "")
    assert "`pad` of a channels-last tensor" in report.splitlines()[0]
    assert [line for line in report.splitlines() if "It needs" in line] == [
        "- It needs a tensor that is not contiguous.",
        "- It needs no special data.",
    ]

    known = Knowledge()
    known.add(found)
    again = probe_case(examiner, PADDED, backend, known, "")
    assert again.hit is None and [name for name, _ in again.known] == [found.finding.signature]
    plain = probe_case(examiner, without_strides(PADDED), backend, known, "")
    assert plain.outcome == "agree" and again.blamed and set(again.blamed).isdisjoint(plain.passed)
    assert probe_case(examiner, without_strides(PADDED), spec("fake:wrong=pad"), known, "").hit


def test_a_fault_on_any_layout_is_known_on_a_channels_last_tensor(examiner):
    backend, known = spec("fake:raises=exp,only=strided"), Knowledge()
    known.add(investigate(examiner, program("t = exp(x)", x=tensor(3, strides=sliced([3], 0))), backend).case)
    probed = probe_case(examiner, program("t = exp(x)", x=IMAGE), backend, known, "")
    assert probed.known == [("fake-error-exp.strided-runtimeerror-exp", "error")]


def test_a_layout_is_needed_even_if_another_fault_shows_without_it(examiner, monkeypatch):
    backend, examine = spec("fake:raises=exp,only=strided"), examiner.examine
    wrong = spec("fake:wrong=exp")
    monkeypatch.setattr(
        examiner,
        "examine",
        lambda case, _, *rest, **more: examine(case, backend if case.has_strides else wrong, *rest, **more),
    )
    assert investigate(examiner, program("t = exp(x)", x=IMAGE), backend).case.finding.family.endswith("-layout")


def test_refusals_of_a_layout_keep_other_ops_on_it_out_of_packs_and_not_the_plain_ops():
    risks = Risks()
    for op in ("slice", "select", "all", "sum"):
        risks.failed([f"portable {op}.channels_last | default 4"])
    assert (
        risks.of_case(["portable tile.channels_last | default 4"]) > 0.5 > risks.of_case(["portable sum | default 4"])
    )


def test_a_fault_that_needs_a_name_says_so(examiner):
    case = program("t = linear(x, w); u = relu(t)", x=tensor(2), w=constant(2, 2, name="0.weight", parameter=True))
    found = investigate(examiner, case, spec("fake:raises=linear,only=named"))
    assert found.case.finding.trigger == ["linear.named"] and found.case.finding.family.endswith("-name")
    assert [(leaf.name, leaf.parameter) for leaf in found.case.tensors.values() if leaf.name] == [("0.weight", False)]


@pytest.mark.parametrize(
    ("message", "outcome"),
    [
        ("Input 0 for method forward should be contiguous or channels-last.", "skipped"),
        ("0 in strides is not supported for ExecuTorch.", "skipped"),
        (
            "Check failed (all_contiguous || all_channels_last): 2 input tensors have different dim orders",
            "unsupported",
        ),
        ("Check failed (is_contiguous_dim_order(in.dim_order().data(), in.dim_order().size())):", "unsupported"),
        ("Expected tensor to have default dim order, but got", "unsupported"),
    ],
)
def test_a_layout_that_executorch_refuses_is_a_limit_only_if_the_case_chose_it(message, outcome):
    failure, backend = Failure("lower", "RuntimeError", message), resolve(spec("executorch"))
    case = program("t = neg(x)", x=tensor(2, data=[1.0, 1.0], strides=[0]))
    assert failure_verdict(failure, case, backend).outcome == outcome
    assert failure_verdict(failure, without_strides(case), backend).outcome == "error"
    assert failure_verdict(replace(failure, message="index out of range"), case, backend).outcome == "error"

from dataclasses import replace

import pytest
import torch
from support import program, spec, tensor

from fuzz.backends.messages import Failure, Observation, Snapshot
from fuzz.backends.registry import resolve
from fuzz.eager.arrays import from_torch, type_of
from fuzz.eager.run import run_case
from fuzz.findings.identity import Identity
from fuzz.findings.signature import signature
from fuzz.findings.trigger import Node, Trigger
from fuzz.oracle.judge import judge_call

DOUBLE = program("t = mul.Tensor(x, 2)", x=tensor(2, data=[1.0, 3.0]))


def arrays(*values):
    return [from_torch(torch.tensor(value)) for value in values]


def verdict(case, seen, backend="libtorch"):
    return judge_call(case, run_case(case), seen, resolve(spec(backend)))


@pytest.mark.parametrize(
    ("seen", "outcome"),
    [
        (Observation(arrays([2.0, 6.0])), "agree"),
        (Observation(arrays([[2, 7]])), "shape"),
        (Observation(arrays([2, 7])), "dtype"),
        (Observation(arrays([2.0, 6.001])), "value"),
        (Observation(arrays([2.0, float("nan")])), "value"),
        (Observation(arrays([2.0, 6.0]), echoes={"x": arrays([2.0, 6.0])[0]}), "value"),
        (Observation(arrays([2.0, 6.0]), gap="no evaluator"), "unchecked"),
        (Observation(), "unchecked"),
        (Observation(limit="too many axes"), "skipped"),
        (Observation(failure=Failure("run", "ValueError", "no")), "error"),
        (Observation(failure=Failure("process", "SIGSEGV", "")), "crash"),
        (Observation(failure=Failure("process", "Timeout", "")), "hang"),
        (Observation(arrays([0.0, 0.0]), captured=arrays([0.0, 0.0])), "unchecked"),
    ],
)
def test_outcomes(seen, outcome):
    assert verdict(DOUBLE, seen).outcome == outcome


def test_a_mode_without_values_says_that_it_checked_none():
    found = verdict(DOUBLE, Observation([type_of(torch.zeros(2))]))
    assert (found.outcome, found.values_checked) == ("agree", False)


@pytest.mark.parametrize(
    ("text", "data", "answer", "outcome"),
    [
        ("a = add.Tensor(x, 1e6); t = sub.Tensor(a, 1e6)", [0.01], [0.01], "precision"),
        ("a = mul.Tensor(x, 10); t = floor(a)", [0.3], [2.0], "precision"),
        ("t = argmax(x, 0, True)", [2.0, 2.0], [1], "precision"),
        ("t = argmax(x, 0, True)", [2.0, 1.0], [1], "value"),
        ("t = remainder.Scalar(x, 1)", [2.5], [2.5], "value"),
        ("t = remainder.Scalar(x, -100)", [-0.0003125], [-0.00031280517578125], "precision"),
        ("a = fmod.Scalar(x, 0.1); t = logical_not(a)", [2.0], [True], "precision"),
        ("a = fmod.Scalar(x, 0.1); t = logical_not(a)", [2.05], [True], "value"),
        ("a = mul.Tensor(x, 3); b = sub.Tensor(a, 0.9000001); t = logical_not(b)", [0.3], [True], "precision"),
        ("a = mul.Tensor(x, 3); b = sub.Tensor(a, 0.9001); t = logical_not(b)", [0.3], [True], "value"),
        ("t = clamp_min(x, 'inf')", [2.0], [torch.finfo(torch.float32).max], "precision"),
        ("a = sub.Tensor(x, 1); t = atan2(x, a)", [0.0], [0.0], "value"),
        ("t = rms_norm(x, [1])", [0.0002], [1.0], "value"),
        ("t = rand_like(x)", [1.0], [0.123], "unchecked"),
    ],
)
def test_each_element_has_its_own_bound(text, data, answer, outcome):
    assert verdict(program(text, x=tensor(len(data), data=data)), Observation(arrays(answer))).outcome == outcome


def test_memory_that_a_kernel_leaves_unset_is_not_judged():
    cropped, whole = (program(f"t = pad(x, [{left}, 1], 'circular')", x=tensor(1, 1)) for left in (-1, 0))
    assert verdict(cropped, Observation(arrays([[77.0]]))).outcome == "unchecked"
    assert verdict(whole, Observation(arrays([[0.75, 77.0]]))).outcome == "value"


def test_a_bound_follows_the_backends_precision():
    seen, case = Observation(arrays([2.72])), program("t = exp(x)", x=tensor(1, data=[1.0]))
    assert verdict(case, seen, "control:precision=fp32").outcome == "value"
    assert not verdict(case, seen, "control:precision=fp16").is_finding()


@pytest.mark.parametrize(
    ("gradient", "outcome"),
    [
        ([0.0, 1.0], "agree"),
        ([1.0, 1.0], "precision"),
        ([0.0, 2.0], "gradient"),
        ([[0.0, 1.0]], "gradient"),
        (None, "gradient"),
    ],
)
def test_any_convention_is_right_at_a_kink_and_nowhere_else(gradient, outcome):
    case = program("t = relu(x)", x=tensor(2, data=[0.0, 2.0], requires_grad=True))
    seen = Observation(arrays([0.0, 2.0]), {"x": gradient and arrays(gradient)[0]})
    assert verdict(case, seen).outcome == outcome


@pytest.mark.parametrize(
    ("text", "gradient", "outcome"),
    [
        ("a = clamp_min(x, 1); t = hardtanh(a)", 1.0, "precision"),
        ("t = maximum(x, x)", 0.0, "gradient"),
        ("t = prod(x)", float("nan"), "gradient"),
    ],
)
def test_kinks_that_cancel_excuse_a_gradient_only_if_some_side_of_each_gives_it(text, gradient, outcome):
    case = program(text, x=tensor(1, data=[1.0], requires_grad=True))
    seen = Observation(list(map(from_torch, run_case(case).outputs)), {"x": arrays([gradient])[0]})
    assert verdict(case, seen).outcome == outcome


def test_the_pass_after_the_last_right_snapshot_is_blamed():
    right, wrong = arrays([2.0, 6.0]), arrays([2.0, 0.0])
    snapshots = [Snapshot("", right), Snapshot("fold", right), Snapshot("fuse", wrong), Snapshot("rename", wrong)]
    assert verdict(DOUBLE, Observation(wrong, snapshots=snapshots)).graph_pass == "fuse"


def test_a_symptom_holds_no_name_or_number_and_a_signature_tells_triggers_apart():
    failure = Failure("run", "ValueError", "Size 3 of 'x' does not fit [2, 3]", "ops.add")
    first = verdict(DOUBLE, Observation(failure=failure))
    second = verdict(DOUBLE, Observation(failure=replace(failure, message="Size 7 of 'y' does not fit [5]")))
    assert first.symptom == second.symptom
    names = [
        signature("b", Identity(first.symptom, Trigger((Node("add", (trait,)),))), "add") for trait in ("int", "alpha")
    ]
    assert names == ["b-error-add.int-valueerror-ops.add", "b-error-add.alpha-valueerror-ops.add"]


@pytest.mark.parametrize(("first", "strictly"), [(258, "precision"), (256, "unchecked")])
def test_an_element_without_a_bound_does_not_hide_the_drift_of_others_from_strict(first, strictly):
    case = program("a = mul.Tensor(x, 0.6); t = to.dtype(a, 'torch.int64')", x=tensor(2, data=[428.0, 380.0]))
    found = verdict(case, Observation(arrays([first, 5])), "control:precision=bf16")
    assert (found.counted(False).outcome, found.counted(True).outcome) == ("unchecked", strictly)

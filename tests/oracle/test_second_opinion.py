from dataclasses import replace

import pytest
import torch
from support import program, spec, tensor

from fuzz.backends.messages import Observation, Shortfall
from fuzz.backends.registry import resolve
from fuzz.case.model import USER_MODEL
from fuzz.eager import other_forms
from fuzz.eager.arrays import from_torch
from fuzz.eager.run import run_case
from fuzz.oracle.judge import judge_call
from fuzz.oracle.second_opinion import is_outvoted

RESIZE = program("t = _upsample_bilinear2d_aa.vec(x, [5, 1], True, None)", x=tensor(1, 1, 2, 2, data=[2, 3, -1, 8]))
SILU = program("t = silu(x)", x=tensor(3))


def verdict(case, answer):
    return judge_call(case, run_case(case), Observation([from_torch(answer)]), resolve(spec("libtorch")))


@pytest.fixture
def right_resize():
    transposed = run_case(RESIZE).values["x"].mT.contiguous()
    right = torch.ops.aten._upsample_bilinear2d_aa.vec(transposed, [1, 5], True, None).mT
    if right.allclose(run_case(RESIZE).outputs[0]):
        pytest.skip("this torch resizes to a width of 1 correctly")
    return right


def test_a_backend_that_is_right_where_eager_is_wrong_is_not_blamed(right_resize):
    found = verdict(RESIZE, right_resize)
    assert (found.outcome, found.shortfall) == ("unchecked", Shortfall.EAGER)
    assert "PyTorch's fault" in found.detail


def test_no_backend_is_held_to_a_result_that_eager_contradicts(right_resize):
    assert verdict(RESIZE, right_resize + 10).outcome == "unchecked"


def test_a_model_that_differs_by_torchs_fault_still_has_a_finding(right_resize):
    found = verdict(replace(RESIZE, origin=USER_MODEL), right_resize)
    assert (found.outcome, found.shortfall) == ("value", Shortfall.EAGER)


@pytest.mark.parametrize(
    "text",
    [
        "t = upsample_bilinear2d.vec(x, [5, 2], False, None)",
        "t = upsample_nearest2d(x, [6, 4], 2.0, 1.0)",
        "t = avg_pool2d(x, [2, 3], [1, 2], [1, 0])",
        "t = max_pool2d(x, [2], [1, 2])",
        "t = conv2d(x, w, None, [1, 2], [0, 1])",
        "t = reflection_pad2d(x, [1, 2, 0, 1])",
        "a = avg_pool2d(x, [1, 2]); t = view(a, [-1])",
        "a = silu(x); t = view(a, [-1])",
    ],
)
def test_a_wrong_backend_is_still_blamed_where_pytorch_agrees_with_itself(text):
    case = program(text, x=tensor(1, 1, 3, 4), w=tensor(2, 1, 2, 3))
    right = run_case(case).outputs[0]
    for form in (other_forms.with_axes_exchanged, other_forms.decomposed, other_forms.decomposed_in_float64):
        torch.testing.assert_close(run_case(case, caller=form).outputs[0], right)
    assert verdict(case, right + 1).outcome == "value"


def test_a_wrong_decomposition_is_torchs_fault_only_if_the_backend_has_its_result(monkeypatch):
    monkeypatch.setitem(other_forms.decomposition_table, torch.ops.aten.silu.default, torch.sigmoid)
    x = run_case(SILU).values["x"]
    assert verdict(SILU, x.sigmoid()).shortfall == Shortfall.EAGER
    assert verdict(SILU, x.tanh()).outcome == "value"


def test_a_formula_that_only_loses_precision_is_no_excuse(monkeypatch):
    def lossy(x):
        return (x * x.sigmoid() + 1e6) - 1e6

    monkeypatch.setitem(other_forms.decomposition_table, torch.ops.aten.silu.default, lossy)
    assert verdict(SILU, lossy(run_case(SILU).values["x"])).outcome == "value"


def test_several_backends_outvote_eager_only_if_nothing_sides_with_it():
    case = program("t, i = cummax(x, 0)", ["t"], x=tensor(3))
    right = run_case(case).outputs[0]
    wrong, otherwise = verdict(case, right + 1), verdict(case, right + 2)
    assert is_outvoted(case, wrong, [wrong, wrong])
    assert not is_outvoted(case, wrong, [wrong, otherwise])
    assert not is_outvoted(case, wrong, [wrong, wrong, verdict(case, right)])
    wrong = verdict(SILU, torch.ones(3))
    assert not is_outvoted(SILU, wrong, [wrong, wrong])

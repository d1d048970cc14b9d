import pytest
import torch
from support import program, tensor

from fuzz.case.model import CaseError
from fuzz.eager.run import run_case


def test_a_write_through_a_view_reaches_its_base():
    case = program("a = neg(x); v = select.int(a, 0, 0); w = zero_(v)", ["a"], x=tensor(2, data=[1.0, 2.0]))
    assert run_case(case).outputs[0].tolist() == [0, -2]


def test_strings_are_read_by_the_schema():
    case = program("a = clamp(x, '-inf', 1.5); b = to.dtype(a, 'torch.int64')", x=tensor(2, data=[-3.0, "inf"]))
    assert torch.equal(run_case(case).outputs[0], torch.tensor([-3, 1]))


def test_the_gradient_is_of_the_sum_of_the_outputs():
    case = program("a = mul.Tensor(x, x); b = neg(x)", ["a", "b"], x=tensor(2, data=[1.0, 3.0], requires_grad=True))
    assert run_case(case).gradients["x"].tolist() == [1, 5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t = nonesuch(x)", "has no operator"),
        ("t = add.Nonesuch(x, x)", "overloads of add"),
        ("t = add.default(x, x)", r"takes no tensors \(overloads of add: Tensor, Scalar\)"),
        ("t = add.Tensor(x, x, beta=1)", 'no argument "beta"'),
        ("t = view(x, [7])", "eager PyTorch rejects"),
        ("t = add.Tensor(x, 'torch.load')", "is no value"),
        ("t, h = gru.input(x, x, [x, x], False, 1, 0.0, False, False, False)", "three axes"),
        ("t = from_file('case.json', True, 4)", "not allowed"),
        ("t = save(x, 'out.pt')", "not allowed"),
        ("t = _print('text')", "not allowed"),
        ("t = _unsafe_index.Tensor(x, [x])", "not allowed"),
    ],
)
def test_a_step_that_eager_must_not_run_names_its_cause(text, message):
    with pytest.raises(CaseError, match=f"step 1: .*{message}"):
        run_case(program(text, x=tensor(2)))

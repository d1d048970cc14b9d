"""`fuzz.cases`, the Hypothesis strategy."""

import random
import re
import subprocess
import sys
import types

import hypothesis
import pytest
import torch
from hypothesis import given, settings
from support import ROOT, slow
from torch.utils._python_dispatch import TorchDispatchMode

import fuzz
from fuzz.case.document import to_line
from fuzz.case.reading import parse_case
from fuzz.eager.run import run_case

REPEATABLE = settings(database=None, deadline=None, derandomize=True)


def find(strategy, condition, seed=0):
    chosen = settings(database=None, deadline=None, max_examples=1000, phases=["generate", "shrink"])
    return hypothesis.find(strategy, condition, settings=chosen, random=random.Random(seed))


def elements(case):
    return sum(tensor.size for tensor in case.tensors.values())


def drawn(strategy, count):
    found = []
    settings(REPEATABLE, max_examples=count)(given(strategy)(lambda case: found.append(case)))()
    return found


def test_the_simplest_case_is_one_step_on_one_element():
    assert str(find(fuzz.cases(), lambda case: True)) == "t0 = neg(x: f32[])\n# x = f32[] 1"


@pytest.mark.parametrize("seed", [0, slow(1), slow(2)])
def test_a_case_of_four_steps_or_more_shrinks_to_four_steps_and_a_few_elements(seed):
    case = find(fuzz.cases(), lambda case: len(case.steps) >= 4, seed)
    assert len(case.steps) == 4 and elements(case) <= 6, str(case)


def test_the_steps_round_the_one_that_matters_are_deleted():
    def adds_to_a_matrix(case):
        types = run_case(case).types
        return any(step.name == "add" and len(types[step.outs[0]].shape) > 1 for step in case.steps)

    case = find(fuzz.cases(), adds_to_a_matrix)
    assert len(case.steps) == 1 and elements(case) <= 4, str(case)  # a pattern keeps two channels in each operand


def test_cases_suit_the_backend_and_can_be_saved():
    cases = drawn(fuzz.cases("coreml"), 60)
    for case in cases:
        assert max(len(array.shape) for array in run_case(parse_case(to_line(case))).types.values()) <= 5
        assert all(tensor.shape for tensor in case.inputs.values())
        assert not any("rand" in step.name or "empty" in step.name for step in case.steps)
    assert any(case.calls for case in cases)


def test_each_case_has_one_of_the_ops():
    for case in drawn(fuzz.cases(ops=["cumsum", "aten.rand_like.default"]), 20):
        assert {step.name for step in case.steps} & {"cumsum", "rand_like"}


def test_the_callers_random_state_is_left_alone():
    torch.manual_seed(3)
    before = torch.get_rng_state()
    assert drawn(fuzz.cases(ops="randn"), 5)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    "arguments, error, words",
    [
        ({"backend": "corml"}, fuzz.BackendError, 'no backend "corml"'),
        ({"backend": "control:precision=fp8"}, fuzz.BackendError, 'cannot be "fp8"'),
        ({"backend": ["control"]}, TypeError, "one name"),
        ({"ops": ["add", "nonesuch"]}, fuzz.CaseError, '"nonesuch" is not an op'),
        ({"ops": []}, fuzz.CaseError, "at least one"),
        ({"ops": torch.add}, TypeError, "must be names"),
        ({"backend": "burn", "ops": ["add", "lgamma"]}, fuzz.BackendError, "no lowering for lgamma"),
    ],
)
def test_a_bad_argument_is_named_at_once(arguments, error, words):
    with pytest.raises(error, match=words):
        fuzz.cases(**arguments)


def test_importing_the_package_imports_no_torch():
    subprocess.run([sys.executable, "-c", "import sys, fuzz; assert 'torch' not in sys.modules"], check=True)


class ForgetsToAccumulate(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        return args[0].to(result.dtype, copy=True) if func is torch.ops.aten.cumsum.default else result


def faulty_compiler(module, inputs):
    def run(*inputs):
        with ForgetsToAccumulate():
            return module(*inputs)

    return run


def recipe_for(compiler, monkeypatch):
    """The test that the manual gives, for a backend with this `compile_module`."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    (source,), scope = (block for block in blocks if "@given" in block), {}
    monkeypatch.setitem(sys.modules, "my_backend", types.SimpleNamespace(compile_module=compiler))
    exec(source, scope)
    return hypothesis.seed(0)(scope["test_the_backend_agrees_with_eager"])


def test_the_manuals_recipe_passes_on_a_right_backend(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe_for(lambda module, inputs: module, monkeypatch)()
    assert not (tmp_path / "failure.json").exists()


def test_the_manuals_recipe_prints_and_saves_a_small_failing_case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError) as failure:
        recipe_for(faulty_compiler, monkeypatch)()
    case = fuzz.read_case("failure.json")
    assert [step.name for step in case.steps] == ["cumsum"] and elements(case) <= 4, str(case)
    assert all(line in "".join(failure.value.__notes__) for line in str(case).splitlines())
    (result,) = fuzz.replay("failure.json", "control:fault=raise,op=cumsum")
    assert result.outcome == "error"

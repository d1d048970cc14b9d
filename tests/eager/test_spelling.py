import ast

import pytest
import torch
from support import constant, program, tensor

from fuzz.case.profile import Profile
from fuzz.eager.run import run_case
from fuzz.eager.spelling import module_source, step_lines, torch_imports
from fuzz.sources.generator.stream import generate_case


def test_steps_are_spelled_as_people_write_them():
    case = program("t = mul.Tensor(x, a); u = rsub.Scalar(t, 1); v = gelu(u); w = sum(v)", x=tensor(2), a=constant(2))
    assert step_lines(case) == ["t = x * a", "u = 1 - t", "v = F.gelu(u)", "w = v.sum()"]


@pytest.mark.parametrize("seed", range(3))
def test_the_printed_module_computes_what_the_case_does(seed):
    for index in range(12):
        case = generate_case(seed, index, Profile(special=0.1, empty=0.1))
        source, scope = module_source(case), {}
        exec(torch_imports(source) + source, scope)
        torch.manual_seed(0)
        found = list(scope["Model"]()(*scope["inputs"]))
        torch.manual_seed(0)
        if not any("empty" in step.name for step in case.steps):
            torch.testing.assert_close(found, run_case(case).outputs, equal_nan=True, msg=source)


def test_a_name_cannot_become_code():
    case = program("torch = neg(self)", self=tensor(2))
    tree = ast.parse(module_source(case))
    assigned = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    assert assigned == {"torch_value", "inputs"}

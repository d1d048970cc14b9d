"""Dynamic axes, arguments that are computed from sizes, and constant operands, for any op of the table."""

import functools
import itertools
from dataclasses import replace

import pytest
import torch
from support import program, spec, tensor

from fuzz.case.calls import further_inputs
from fuzz.case.document import to_line
from fuzz.case.model import full_name, references
from fuzz.case.profile import Profile
from fuzz.case.reading import parse_case
from fuzz.eager.arrays import to_torch
from fuzz.eager.module import CaseModule
from fuzz.eager.operators import named_arguments
from fuzz.eager.run import run_case
from fuzz.eager.spelling import module_source, torch_imports
from fuzz.reducer.edits import without_unused
from fuzz.reducer.minimise import minimise
from fuzz.sources.generator.size_arguments import size_parameters
from fuzz.sources.generator.stream import generate_case

THEMES = ("flexible axis", "flexible argument", "constant operands")


def first_steps(theme, op, count):
    """Cases of the theme that are aimed at the op, each with its first step of that op."""
    profile = Profile(focus=frozenset({full_name(op)}), theme=theme)
    for index in range(count):
        case = generate_case(0, index, profile)
        yield case, next(step for step in case.steps if step.op == full_name(op))


@functools.cache
def sample(theme):
    return [generate_case(0, index, Profile(theme=theme)) for index in range(60)]


def computed_arguments(case, step):
    sizes = {name for other in case.steps if other.name == "sym_size" or "operator" in other.op for name in other.outs}
    return {name for name, value in named_arguments(step).items() if not sizes.isdisjoint(references(value))}


@pytest.mark.parametrize(
    "op, names",
    [
        ("unflatten.int", {"sizes"}),
        ("conv2d", {"stride", "padding", "dilation", "groups"}),
        ("arange.start", {"start", "end"}),
        ("roll", {"shifts"}),
        ("mse_loss", set()),
        ("sum.dim_IntList", set()),
    ],
)
def test_the_schema_tells_which_arguments_can_be_sizes(op, names):
    assert size_parameters(full_name(op)) == names


def test_every_axis_of_a_convolution_can_be_dynamic():
    seen = set()
    for case, step in first_steps("flexible axis", "conv2d", 80):
        for role, name in zip(("input", "weight"), step.operands, strict=False):
            if name in case.tensors and len(case.tensors[name].shape) == 4:
                seen.update((role, axis) for axis in case.tensors[name].flexible)
    assert seen >= {*itertools.product(["input"], "0123"), ("weight", "0"), ("weight", "1")}


@pytest.mark.parametrize(
    "op, names",
    [("unflatten.int", {"sizes"}), ("narrow", {"start", "length"}), ("conv1d", {"stride", "padding", "dilation"})],
)
def test_each_size_argument_gets_computed(op, names):
    found = (computed_arguments(case, step) for case, step in first_steps("flexible argument", op, 30))
    assert set().union(*found) >= names


def test_every_subset_of_the_operands_is_constant_in_some_case():
    seen = {
        tuple(name in case.constants for name in step.operands)
        for case, step in first_steps("constant operands", "addmm", 50)
    }
    assert seen == set(itertools.product([False, True], repeat=3))


@pytest.mark.parametrize("theme", THEMES)
def test_many_ops_take_part_and_the_control_agrees(theme, examiner):
    assert len({step.op for case in sample(theme) for step in case.steps}) > 45
    verdicts = [examiner.examine(parse_case(to_line(case)), spec("control")) for case in sample(theme)[:30]]
    assert not any(verdict.is_finding() for verdict in verdicts)
    assert sum(verdict.outcome == "agree" for verdict in verdicts) > 24


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("op", ["unflatten.int", "replication_pad1d", "where.ScalarOther", "fft_rfft", "im2col"])
def test_a_trace_of_the_case_and_of_its_reproducer_follows_the_sizes(op):
    profile = Profile(focus=frozenset({full_name(op)}), theme="flexible argument", max_steps=4)
    for case in (generate_case(0, index, profile) for index in range(2)):
        last = next(index for index, step in enumerate(case.steps) if step.op == full_name(op))
        case = without_unused(replace(case, steps=case.steps[: last + 1], outputs=case.steps[last].outs))
        source, scope, module = module_source(case), {}, CaseModule(case)
        exec(torch_imports(source) + source, scope)
        for written in (module, scope["Model"]()):
            traced = torch.jit.trace(written, module.example_inputs(), check_trace=False)
            for call, run in zip(further_inputs(case), run_case(case).later, strict=True):
                found = list(traced(*map(to_torch, call.values())))
                torch.testing.assert_close(found, run.outputs, check_dtype=False, msg=source)


@pytest.mark.filterwarnings("ignore")
def test_a_trace_follows_no_size_that_the_users_own_call_bakes_in():
    case = program("n = sym_size.int(y, 0); t, u = split.Tensor(x, n)", x=tensor(4), y=tensor(2))
    module, other = CaseModule(case), (torch.ones(4), torch.ones(3))
    ours = torch.jit.trace(module, module.example_inputs())
    theirs = torch.jit.trace(lambda x, y: x.split(y.size(0)), module.example_inputs())
    torch.testing.assert_close(ours(*other), theirs(*other))


def test_the_reducer_keeps_a_computed_argument_that_matters():
    def holds(case):
        return any(step.name == "unflatten" and computed_arguments(case, step) for step in case.steps)

    cases = [case for case, _ in first_steps("flexible argument", "unflatten.int", 5) if holds(case)]
    assert cases
    for case in cases:
        small = parse_case(to_line(minimise(case, holds)))
        assert holds(small) and run_case(small).outputs and len(small.steps) <= 4

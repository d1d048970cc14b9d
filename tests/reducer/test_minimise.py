import pytest
from support import constant, program, tensor

from fuzz.case.display import program_text
from fuzz.case.document import to_line, to_text
from fuzz.case.profile import Profile
from fuzz.case.reading import parse_case
from fuzz.eager.run import run_case
from fuzz.reducer.edits import renamed
from fuzz.reducer.minimise import minimise
from fuzz.sources.generator.stream import generate_case


def has(*names):
    return lambda case: set(names) <= {step.name for step in case.steps}


def feeds(producer, consumer):
    def holds(case):
        operands = [name for step in case.steps if step.name == consumer for name in step.operands]
        return any(step.name == producer for step in map(case.producer, operands) if step)

    return holds


def consumed(name):
    return lambda case: any(feeds(name, step.name)(case) for step in case.steps)


@pytest.mark.parametrize(
    ("text", "holds", "expected"),
    [
        ("a = exp(p); b = tanh(a); c = sum(b)", has("tanh"), "t0 = tanh(x: f32[1])"),
        ("a = cos(p); b = exp(a); c = tanh(b); d = sum(c)", feeds("exp", "tanh"), "t0 = exp(x: f32[1])\nt1 = tanh(t0)"),
        ("a = exp(p); b = cumsum(a, -1)", consumed("exp"), "t0 = exp(x: f32[1])\nt1 = neg(t0)"),
        ("a = sub.Tensor(p, k, alpha=2)", has("sub"), "t0 = sub(x: f32[1], a: const f32[1])"),
        (
            "a = neg(p); b = relu_(a)",
            lambda case: any("relu" in step.op for step in case.steps),
            "t0 = relu(x: f32[1])",
        ),
        ("a = neg(p); b = cumsum(a, -1)", has("cumsum"), "t0 = cumsum(x: f32[1], 0)"),
    ],
)
def test_a_case_reduces_to_its_exact_minimal_form(text, holds, expected):
    case = program(text, p=tensor(2, 3, 4), k=constant(3, 1))
    assert program_text(renamed(minimise(case, holds))) == expected


def test_an_unused_result_does_not_become_an_output():
    def holds(case):
        return feeds("split", "neg")(case) and len(case.outputs) == 1

    case = program("a = exp(p); b, c = split.Tensor(a, 1); d = neg(b)", p=tensor(2))
    assert [step.name for step in minimise(case, holds).steps] == ["split", "neg"]


def test_an_output_that_the_fault_does_not_need_is_dropped():
    case = program("a = exp(p); b = tanh(a)", outputs=["a", "b"], p=tensor(2))
    small = minimise(case, feeds("exp", "tanh"))
    assert small.outputs == small.steps[-1].outs


def test_runs_grow_with_the_logarithm_of_the_size_and_none_is_repeated():
    asked = []
    text = "; ".join(f"t{n + 1} = {'tanh' if n == 170 else 'sin'}(t{n})" for n in range(400))
    small = minimise(program(text, t0=tensor(2)), lambda case: asked.append(to_line(case)) or has("tanh")(case))
    assert len(small.steps) == 1
    assert len(set(asked)) == len(asked) < 20


@pytest.mark.parametrize("seed", range(3))
def test_any_reduced_case_is_valid_no_longer_and_still_fails(seed):
    for index in range(5):
        case = generate_case(seed, index, Profile(gradients=0.3, empty=0.1, dynamic=0.1))
        holds = has(case.steps[index % len(case.steps)].name)
        small = parse_case(to_text(renamed(minimise(case, holds))))
        assert holds(small) and run_case(small).outputs
        assert len(small.steps) <= len(case.steps)

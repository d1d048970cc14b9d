import functools
from dataclasses import replace

import pytest
import torch

from fuzz.case.document import to_line
from fuzz.case.profile import Profile
from fuzz.case.reading import parse_case
from fuzz.eager.run import run_case
from fuzz.sources.draw import NothingToGenerate, draw_case, op_names, ops_named
from fuzz.sources.generator.stream import generate_case
from fuzz.sources.generator.table import OPS


@functools.cache
def sample():
    return [generate_case(1, index, Profile()) for index in range(300)]


def test_cases_are_valid_and_finite():
    runs = [run_case(parse_case(to_line(case))) for case in sample()]
    assert sum(all(output.isfinite().all() for output in run.outputs) for run in runs) >= 0.99 * len(runs)


def test_cases_vary_in_every_way_that_matters():
    tensors = [tensor for case in sample() for tensor in case.tensors.values()]
    steps = [step for case in sample() for step in case.steps]
    assert len({step.name for step in steps}) > 200
    assert {len(case.steps) for case in sample()} == set(range(1, 9))
    assert {len(tensor.shape) for tensor in tensors} == set(range(7))
    assert {tensor.dtype for tensor in tensors} >= {"float32", "int32", "int64", "bool"}
    assert {tensor.role for tensor in tensors} == {"input", "constant"}
    assert any(step.kwargs for step in steps) and any(step.writes for step in steps)
    assert any(len(case.outputs) > 1 for case in sample())


def test_a_case_depends_only_on_the_seed_and_its_index():
    assert [generate_case(1, index, Profile()) for index in (290, 3)] == [sample()[290], sample()[3]]
    assert generate_case(2, 3, Profile()) != sample()[3]


def test_every_record_of_the_table_gives_a_case():
    for name in OPS:
        case = generate_case(0, 0, Profile(focus=frozenset({name}), max_steps=3))
        assert name in {step.op for step in case.steps}


def test_the_generator_follows_a_profile():
    profile = Profile(ops=ops_named(["add", "relu", "sum"]), dtypes=("float32",), max_rank=2, scalar_inputs=False)
    for index in range(20):
        case = generate_case(0, index, profile)
        assert {step.op for step in case.steps} <= profile.ops
        assert max(len(array.shape) for array in run_case(case).types.values()) <= 2
        assert all(tensor.shape for tensor in case.inputs.values())


def test_gradient_cases_have_finite_gradients():
    for index in range(20):
        found = run_case(generate_case(0, index, replace(Profile(), gradients=1))).gradients.values()
        assert any(gradient is not None for gradient in found)
        assert all(gradient is None or gradient.isfinite().all() for gradient in found)


def test_an_unknown_op_is_named():
    with pytest.raises(NothingToGenerate, match="nonesuch"):
        ops_named(["add", "nonesuch"])


def test_a_campaign_draws_from_every_source():
    drawn = [draw_case(1, index, Profile()) for index in range(100)]
    assert {(case.origin or "").partition(":")[0] for case in drawn} == {"", "windows", "opinfo"}
    assert all(case.origin or case == sample()[index] for index, case in enumerate(drawn))
    assert {"add", "cumsum"} <= set(op_names())
    with pytest.raises(NothingToGenerate):
        draw_case(0, 0, Profile(focus=frozenset({"aten.nonesuch.default"})))


@pytest.mark.parametrize(
    "profile", [Profile(), Profile(gradients=0.5, dynamic=0.5, flexible=0.2, empty=0.3, special=0.2)]
)
def test_uninitialised_memory_does_not_affect_generation(profile):
    aimed = replace(profile, focus=ops_named(["empty_like", "new_empty"]))

    def stream():
        return [generate_case(5, index, chosen) for chosen in (profile, aimed) for index in range(20)]

    plain = stream()
    torch.use_deterministic_algorithms(True, warn_only=True)  # fills all fresh memory with NaN or the largest integer
    try:
        assert stream() == plain
    finally:
        torch.use_deterministic_algorithms(False)

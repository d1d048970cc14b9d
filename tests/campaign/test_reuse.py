"""Reusing compiled kernels, and steering past a refusal that many ops share."""

import functools

import pytest
from support import program, spec, tensor

from fuzz.backends.registry import prepare, resolve
from fuzz.campaign.steering import Steering
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.run import run_case
from fuzz.reducer.minimise import minimise
from fuzz.runner.aim import Choice
from fuzz.runner.drawing import drawn
from fuzz.runner.novelty import Novelty
from fuzz.runner.replies import Probed
from fuzz.runner.reuse import Reuse
from fuzz.runner.steering_keys import chance_to_cut, shared_keys, steering_keys

SIMULATOR = spec("ttnn:mode=simulator")
RIGHT, WRONG = Probed(Outcome.AGREE, values_checked=True), Probed(Outcome.VALUE)


def variations(reuse, answer=RIGHT):
    found = []
    while drawn := reuse.next(str(len(found))):
        found.append(drawn[0])
        reuse.note(*drawn, answer)
    return found


def test_a_program_that_passes_is_run_on_other_data_and_after_others_with_no_new_op():
    reuse, counts = Reuse(), []
    for text in ("t = sum.dim_IntList(x, [0], True)", "t = exp(x)"):
        reuse.note(program(text, x=tensor(2, 3)), SIMULATOR, RIGHT)
        counts.append(len(cases := variations(reuse)))
    assert 0 < counts[0] < counts[1] == resolve(SIMULATOR).profile().reuse
    assert {step.name for case in cases for step in case.steps} == {"sum", "exp"}
    assert {len(case.steps) for case in cases} == {1, 2}
    assert len({repr(case.tensors) for case in cases}) == len(cases)
    summed = (case.tensors.get(step.operands[0]) for case in cases for step in case.steps if step.name == "sum")
    assert {tuple(operand.shape) for operand in summed if operand} == {(2, 3)}


def test_an_expensive_program_is_of_the_kind_tried_least_and_a_cheap_one_is_the_first_drawn():
    floats, integers = tensor(2), tensor(2, data=[1, 2], dtype="int32")
    cases = [program("t = neg(x)", x=floats), program("t = neg(x)", x=integers), program("t = abs(x)", x=floats)]

    def chosen(backend):
        novelty = Novelty()
        return [cases.index(novelty.pick(lambda attempt, _: (cases[attempt % 3], backend), True)[0]) for _ in cases]

    assert chosen(SIMULATOR) == [0, 2, 1]
    assert chosen(spec("ttnn:mode=mock")) == [0, 0, 0]


@pytest.mark.parametrize(
    "other, x, is_new",
    [
        ("t = narrow(x, 0, -2, 1)", tensor(4), True),
        ("t = narrow(x, 0, 2, 1)", tensor(4, 2), True),
        ("t = narrow(x, 0, 2, 1)", tensor(4, data=[1, 2, 3, 4], dtype="int32"), True),
        ("t = narrow(x, 0, 3, 1)", tensor(5), False),
    ],
)
def test_steering_prefers_a_case_with_a_new_sign_rank_or_trait(other, x, is_new):
    cases, novelty = [program("t = narrow(x, 0, 2, 1)", x=tensor(4)), program(other, x=x)], Novelty()
    novelty.pick(lambda attempt, _: (cases[0], spec("coreml")), is_steered=True)
    picked = [
        novelty.pick(lambda attempt, _: (cases[attempt], spec("coreml")), is_steered)[0] for is_steered in (False, True)
    ]
    assert picked == [cases[0], cases[is_new]]


def test_preferring_new_cases_leaves_each_option_its_share():
    given, novelty = prepare("coreml", print, install=False), Novelty()

    def draw(index, redraw, options):
        return drawn(given, 1, index + 1000 * redraw, (), Choice("chain", options=options))

    for index in range(30):
        assert novelty.pick(functools.partial(draw, index), is_steered=True)[1] == draw(index, 0, {})[1]


def test_an_op_that_is_slow_to_convert_waits_until_the_others_are_familiar():
    x, novelty = tensor(1, 1, 2, 2), Novelty()
    cases = [program("t = upsample_bicubic2d.vec(x, [3, 3], False, None)", x=x), program("t = neg(x)", x=x)]
    picked = [novelty.pick(lambda attempt, _: (cases[attempt % 2], spec("coreai")), True)[0] for _ in range(20)]
    assert picked[0] == cases[1] and 0 < picked.count(cases[0]) < 5


def test_a_program_that_fails_is_not_run_again():
    reuse, case = Reuse(), program("t = cumsum(x, 0)", x=tensor(3))
    reuse.note(case, SIMULATOR, WRONG)
    assert variations(reuse) == []
    reuse.note(case, SIMULATOR, RIGHT)
    assert len(variations(reuse, WRONG)) == 1


def test_where_a_shape_costs_a_kernel_the_steps_go_first_and_few_shapes_are_tried():
    case = program("a = exp(x); b = cumsum(a, 0); t = relu(b)", x=tensor(5, 7, 6))
    tried = []

    def holds(candidate):
        tried.append(candidate)
        largest = max(operand.size for operand in candidate.tensors.values())
        return any(step.name == "cumsum" for step in candidate.steps) and largest > 90

    assert [step.name for step in minimise(case, holds, shapes_last=True).steps] == ["cumsum"]
    smaller = [case for case in tried if [5, 7, 6] not in (operand.shape for operand in case.tensors.values())]
    assert 0 < len(smaller) <= 6 and {len(case.steps) for case in smaller} == {1}


def test_a_refusal_of_bools_in_some_ops_steers_the_others_away_from_them():
    mock, steering = spec("ttnn:mode=mock"), Steering()

    def keys(text, dtype, named=None):
        case = program(text, x=tensor(2, data=[dtype == "bool" or 1.0] * 2, dtype=dtype))
        trigger = trigger_of(case, eager := run_case(case))
        return steering_keys(case, eager.types, trigger, mock)[0], shared_keys(trigger, mock, named).get(0, [])

    for text in ("t = logical_not(x)", "t = tile(x, [2])"):
        own, shared = keys(text, "bool", "no bool")
        steering.learn([], [own, *shared])
    chances = steering.changed_chances()
    assert chance_to_cut(chances, *keys("t = flip(x, [0])", "bool")) > 0.9
    assert chance_to_cut(chances, *keys("t = flip(x, [0])", "float32")) == 0
    assert keys("t = flip(x, [0])", "bool", "tiles only")[1:] == ([],)

"""Packs and further inputs, on the fake backend. The size of a pack is fixed here, so that nothing depends on time."""

from dataclasses import replace

import pytest
from support import constant, needs_backend, only_with_all, program, spec, tensor

from fuzz.backends.messages import Failure, Observation
from fuzz.campaign.held import HeldCases
from fuzz.campaign.steering import Steering
from fuzz.campaign.target import Target
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.investigate import investigate
from fuzz.diagnose.records import Investigation
from fuzz.eager.run import run_case
from fuzz.findings.knowledge import Knowledge
from fuzz.oracle.precision import coarsest
from fuzz.runner.aim import PLAIN
from fuzz.runner.boundary import boundary_inputs
from fuzz.runner.client import RunnerDied
from fuzz.runner.forecast import Costs, Risks
from fuzz.runner.pack import Member, Pack, can_share_a_program
from fuzz.runner.packing import Packer
from fuzz.runner.replies import Probed

pytestmark = pytest.mark.usefixtures("fake_backend")
CASES = [program(f"t = {op}(x)", x=tensor(6)) for op in ("neg", "tanh", "exp", "cos")]


@pytest.fixture
def packed(examiner, monkeypatch):
    """Runs the cases as one pack. Gives their reports, and the number of runs of the backend."""
    monkeypatch.setattr(Costs, "is_worth", lambda *_: True)

    def run(options, cases=CASES):
        monkeypatch.setattr(Costs, "size", lambda *_: len(cases))
        monkeypatch.setattr(Costs, "_one", lambda _: 1)
        packer, before, done = Packer(examiner, Knowledge()), examiner.runs, {}
        for index, case in enumerate(cases):
            assert not done
            done = packer.add(index, case, spec(f"fake:{options}"), str(index), True, 0)
        return [done[index] for index in range(len(cases))], examiner.runs - before

    return run


def other_hits(reports):
    return [hit for probed in reports for hit in probed.other_hits]


def test_cases_that_pass_share_one_run(packed):
    reports, runs = packed("further=0")
    assert runs == 1
    assert [(probed.outcome, probed.agreed_ops, probed.steps, probed.is_packed) for probed in reports] == [
        ("agree", [case.steps[0].name], 1, True) for case in CASES
    ]


@pytest.mark.parametrize(
    "fault, outcome",
    [("wrong", "value"), ("raises", "error"), ("crashes", "crash"), ("lacks", "unsupported"), ("unchecked",) * 2],
)
def test_a_member_that_fails_is_reported_alone_and_spoils_no_other(packed, fault, outcome):
    reports, _ = packed(f"further=0,{fault}=exp")
    assert [probed.outcome for probed in reports] == ["agree", "agree", outcome, "agree"]
    assert [probed.hit.case for probed in reports if probed.hit] == ([] if fault == "unchecked" else [CASES[2]])
    assert not other_hits(reports) and not reports[2].is_packed


@pytest.mark.parametrize("fault", ["wrong", "raises"])
def test_a_failure_that_needs_two_members_is_reduced_as_a_case_of_its_own(packed, examiner, fault):
    reports, _ = packed(f"further=0,{fault}=neg+cos")
    assert {probed.outcome for probed in reports} == {"agree"}
    (hit,) = other_hits(reports)
    found = investigate(examiner, hit.case, hit.spec)
    assert [step.name for step in found.case.steps] == ["neg", "cos"]


def test_a_pack_whose_crash_does_not_repeat_is_kept(packed, examiner, monkeypatch):
    real, deaths = examiner.observe, [Observation(failure=Failure("process", "SIGSEGV", ""))]
    monkeypatch.setattr(examiner, "observe", lambda *arguments: deaths.pop() if deaths else real(*arguments))
    reports, _ = packed("further=0")
    assert {probed.outcome for probed in reports} == {"agree"}
    assert [len(probed.unstable.case.steps) for probed in reports if probed.unstable] == [4]


def test_a_member_is_delegated_only_by_its_own_steps():
    pack = Pack([Member(case, run_case(case)) for case in CASES])
    seen = Observation([tensor(6)] * 4, delegated=[1, 3], removed=[3], fallback="the CPU")
    assert [pack.part_of(seen, position).delegated for position in range(4)] == [[], [0], [], []]


@pytest.mark.parametrize(
    "case",
    [
        program("t = neg(x)", x=tensor(2, dynamic={"0": 3})),
        program("t = neg(a)", a=constant(2)),
        program("t = neg_(x)", x=tensor(2)),
        program("t = add.Tensor(x, s)", x=tensor(2), s=tensor(2, role="state")),
    ],
)
def test_what_concerns_the_whole_program_is_never_packed(case):
    assert not can_share_a_program(case, run_case(case))


def test_further_inputs_are_counted_apart(packed):
    reports, runs = packed("further=2")
    assert runs == 1
    assert [(probed.outcome, probed.further_inputs) for probed in reports] == [("agree", 2)] * 4


@pytest.mark.parametrize("fault, outcome", [("wrong", "value"), ("raises", "error"), ("crashes", "crash")])
def test_a_fault_on_a_further_input_is_a_finding_with_that_data(packed, examiner, fault, outcome):
    reports, _ = packed(f"further=5,{fault}=tanh,at=0", CASES[:2])
    assert {probed.outcome for probed in reports} == {"agree"}
    (hit,) = other_hits(reports)
    assert (hit.outcome, hit.case.steps, hit.case.calls) == (outcome, CASES[1].steps, [])
    found = investigate(examiner, hit.case, hit.spec)
    assert isinstance(found, Investigation) and 0 in found.case.tensors["x"].data


def test_a_fault_at_a_steps_own_threshold_is_no_coincidence(examiner):
    case = program("t = clamp_max(x, 0.25)", x=tensor(1, data=[0.25]))
    assert isinstance(investigate(examiner, case, spec("fake:wrong=clamp_max,at=0.25")), Investigation)


def test_further_inputs_keep_indices_and_stay_finite():
    case = program(
        "t = index_select(x, 0, i); u = log(t)", x=tensor(3, data=[3.0, 4, 5]), i=tensor(2, data=[2, 0], dtype="int64")
    )
    others = [
        other for salt in "abcdef" for other, _ in boundary_inputs(case, run_case(case), coarsest(["float32"]), 5, salt)
    ]
    assert others
    assert all(other.tensors["i"] == case.tensors["i"] and min(other.tensors["x"].data[::2]) > 0 for other in others)


def test_the_ends_of_the_range_are_those_that_the_backend_computes_in():
    case = program("t = neg(x)", x=tensor(40))
    others = boundary_inputs(case, run_case(case), coarsest(["float16"]), 5, "")
    assert max(max(other.tensors["x"].data) for other, _ in others) == 65504


def test_a_kind_of_step_that_failed_is_risky_and_its_neighbours_are_not():
    risks = Risks()
    for _ in range(3):
        risks.passed(["add | Tensor 1"])
        risks.failed(["add | Tensor 1", "lerp | Tensor 1"])
    assert risks.of_case(["add | Tensor 1"]) < 0.1
    assert risks.of_case(["lerp.negdim | Scalar 2"]) > 0.5


def test_packs_grow_while_they_pass_and_stop_where_they_do_not_pay():
    def size(pack_seconds, breaking):
        costs = Costs()
        costs.ran(1, 5)
        for _ in range(20):
            costs.ran(1, 0.1)
            costs.ran(10, pack_seconds)
            costs.packed(10, breaking, [0.15] * breaking)
        return costs.size(32)

    assert size(0.2, 0) > 2 * size(0.2, 3) > 2
    assert size(1.0, 0) == 1


def test_cases_that_a_runner_loses_go_back_to_the_stream_and_then_run_alone():
    held = HeldCases(target := Target(spec("fake"), Steering()))
    assert not [*held.finished("lane", (0, PLAIN), {}), *held.finished("lane", (1, PLAIN), RunnerDied("eager"))]
    assert list(target.returned) == [0, 1] and not held.may_hold(1) and not held.has_any("lane")
    right = Probed(Outcome.AGREE)
    assert list(held.finished("lane", (0, PLAIN), {0: right})) == [(0, right, PLAIN)]
    [(_, died, _)] = held.finished("lane", (1, PLAIN), RunnerDied("eager"))
    assert died == replace(right, outcome=Outcome.UNCHECKED, detail="eager")


@pytest.mark.parametrize(
    "backend, text",
    [
        ("coreml", "t = lerp.Scalar(x, x, 0.5); u = neg(t)"),
        pytest.param("executorch@1.4.1", "t = signbit(x)", marks=needs_backend("executorch@1.4.1")),
        pytest.param("executorch@1.4.1", "t = conv3d(x, x)", marks=needs_backend("executorch@1.4.1")),
    ],
)
@only_with_all
def test_a_real_converter_points_to_the_case_that_broke_a_pack(examiner, backend, text):
    cases = [CASES[0], program(text, x=tensor(1, 1, 1, 1, 2)), CASES[1]]
    pack = Pack([Member(case, run_case(case)) for case in cases])
    failure = examiner.observe(pack.request(spec(backend)), spec(backend)).failure
    assert (failure.step, failure.output) in [(1, None), (None, 1)]
    assert pack.suspects(failure) == [pack.members[1]]

"""A rule sorts a failure as a known limit only if that limit caused it."""

import pytest
from support import CASES, program, recorded, spec, tensor

from fuzz import Rule, read_case
from fuzz.backends.messages import DIED, Failure, Frame
from fuzz.backends.registry import backend_names, find_backend

IMAGE = {"x": tensor(1, 1, 2, 2)}
POOL = "t, i = max_pool2d_with_indices(x, [1, 1])"
ADAPTIVE = "t, i = adaptive_max_pool2d(x, [1, 1])"
GRID = "g = affine_grid_generator(theta, [1, 1, 2, 2], True)"
THETA = {"theta": tensor(1, 2, 3)}


@recorded
def test_a_bug_before_a_pool_is_a_bug(examiner):
    verdict = examiner.examine(read_case(CASES / "other/coreml-bug-before-a-pool.json"), spec("coreml"))
    assert (verdict.outcome, verdict.named) == ("error", "")


@recorded
@pytest.mark.parametrize(
    ("text", "outputs", "tensors", "limit"),
    [
        (POOL, ["t"], IMAGE, "max_pool indices"),
        (f"{POOL}; u = cat([i, i])", ["u"], IMAGE, "max_pool indices"),
        (f"{POOL}; u = max_pool2d(t, [1, 1])", ["u"], IMAGE, "max_pool indices"),
        (f"{POOL}; u = cumsum(x, -2)", ["u", "i"], IMAGE, ""),
        (f"{ADAPTIVE}; u = clone(i); v = neg(u)", ["v"], IMAGE, "adaptive_max_pool indices"),
        (f"{ADAPTIVE}; u = cumsum(t, -2)", ["u", "i"], IMAGE, ""),
        (f"{GRID}; u = contiguous(g); v = relu(u)", ["v"], THETA, "affine_grid outside grid_sample"),
        (f"{GRID}; u = grid_sampler(x, g, 0, 0, True); v = cumsum(u, -2)", ["v", "g"], IMAGE | THETA, ""),
    ],
)
def test_core_ml_meets_a_limit_only_where_the_missing_result_is_read(examiner, text, outputs, tensors, limit):
    verdict = examiner.examine(program(text, outputs, **tensors), spec("coreml"))
    assert (verdict.outcome, verdict.named) == ("unsupported" if limit else "error", limit)


def outcome_of(backend, failure, case):
    return next((rule.outcome for rule in find_backend(backend).rules if rule.matches(failure, case)), None)


NO_AXIS = "ShapeBase[] index out of range. 1 not in [-4, 1)"
SHAPE, RESHAPE = "tt_metal/common/shape_base.cpp", "ttnn/operations/data_movement/reshape_view/reshape.cpp"


@pytest.mark.parametrize(
    ("stage", "file", "message", "step", "added", "outcome"),
    [
        ("run", SHAPE, NO_AXIS, 1, [2], "unsupported"),
        ("run", SHAPE, NO_AXIS, 0, [2], None),
        ("run", SHAPE, NO_AXIS, 1, [2, 2], None),
        ("validate", RESHAPE, "different volumes", 1, [2, 2], "error"),
        ("validate", RESHAPE, "bfloat16 only", 1, [2, 2], "unsupported"),
    ],
)
def test_tt_nn_tells_a_limit_from_a_bug(stage, file, message, step, added, outcome):
    case = program("b = t(a); c = addmm(a, x, x)", a=tensor(*added), x=tensor(2, 2))
    failure = Failure(stage, "TT_FATAL", message, frames=(Frame(file, ""),), step=step)
    assert outcome_of("ttnn", failure, case) == outcome


def test_a_warning_in_the_log_of_a_crash_is_no_refusal():
    crash = Failure(DIED, "SIGSEGV", "Warning: this option is not supported")
    case = program(POOL, **IMAGE)
    assert [name for name in backend_names() if outcome_of(name, crash, case)] == []


@pytest.mark.parametrize(
    ("rule", "matches"),
    [
        (Rule("unsupported", "docs", stage="convert", when=lambda failure, case: True), False),
        (Rule("unsupported", "docs", when=lambda failure, case: "pool" not in failure.function), False),
        (Rule("unsupported", "docs", when=lambda failure, case: "indices" in failure.message), True),
        (Rule("unsupported", "docs", message="indices", when=lambda failure, case: True), True),
    ],
)
def test_a_rule_that_ignores_the_failure_never_matches(rule, matches):
    assert rule.matches(Failure("convert", "ValueError", "no indices"), program(POOL, **IMAGE)) == matches

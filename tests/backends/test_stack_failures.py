"""How the failures of Core ML, Core AI and ExecuTorch are sorted into stated limits and bugs.

The observations are recorded from the real libraries, so none of them has to be installed.
"""

import pytest
from support import constant, program, recorded, spec, tensor

from fuzz.backends.failures import failure_in
from fuzz.backends.registry import resolve
from fuzz.backends.serve import failure_from
from fuzz.oracle.failures import failure_verdict

pytestmark = recorded

XNNPACK, CORE_ML_DELEGATE = "executorch:delegate=xnnpack", "executorch:delegate=coreml"
VECTOR, MATRIX = {"x": tensor(2)}, {"x": tensor(2, 2)}
COMPLEX = {"x": tensor(2, dtype="complex64", data=[[1, 2], [0, -1]])}
BOOLS = {"x": tensor(2, dtype="bool", data=[True, False])}
#: Programs by name, each with its tensors.
PROGRAMS = {
    "sgn": ("t = sgn(x)", VECTOR),
    "exp2": ("t = exp2(x)", VECTOR),
    "rand": ("r = rand([2]); t = add.Tensor(x, r)", VECTOR),
    "hardtanh": ("t = hardtanh(x, -2)", VECTOR),
    "chunk": ("a, = chunk(x, 1); t = neg(a)", VECTOR),
    "negative_pad": ("t = pad(x, [0, -1])", MATRIX),
    "six_axes": ("a = view(x, [1, 1, 1, 1, 2, 2]); t = neg(a)", MATRIX),
    "variable_prelu": ("t = prelu(x, w)", {"x": tensor(1), "w": tensor(1)}),
    "complex_flip": ("t = flip(x, [0])", COMPLEX),
    "complex_neg": ("t = neg(x)", COMPLEX),
    "bool_mul": ("t = mul.Tensor(x, False)", BOOLS),
    "where": ("t, = where(x)", BOOLS),
    "scalar_sum": ("t = sum(x)", {"x": tensor()}),
    "unbatched_pool": ("t = avg_pool1d(x, [1])", MATRIX),
    "adaptive_pool": ("t = adaptive_avg_pool2d(x, [2, 2])", {"x": tensor(1, 2, 2)}),
    "pool3d": ("t = avg_pool3d(x, [2, 1, 2])", {"x": tensor(1, 2, 1, 2)}),
    "group_norm3d": ("t = group_norm(x, 2)", {"x": tensor(1, 4, 2, 2, 2)}),
    "var_mean": ("v, m = var_mean.correction(x, [0])", {"x": tensor(3, 2)}),
    "conv3d": ("t = conv3d(x, w)", {"x": tensor(1, 1, 1, 1, 2), "w": constant(1, 1, 1, 1, 1)}),
}


def verdict_of(examiner, backend, name):
    text, tensors = PROGRAMS[name]
    return examiner.examine(program(text, **tensors), spec(backend))


@pytest.mark.parametrize(
    ("backend", "name", "symptom"),
    [
        ("coreml", "sgn", "no converter"),
        ("coreml", "complex_flip", "complex operand"),
        ("coreml", "negative_pad", ""),
        ("coreml", "variable_prelu", ""),
        ("coreai", "rand", "no converter"),
        ("coreai", "adaptive_pool", ""),
        ("executorch", "exp2", "not core ATen"),
        ("executorch", "pool3d", "no kernel"),
        ("executorch", "complex_neg", "edge dtypes"),
        ("executorch", "negative_pad", ""),
        ("executorch", "conv3d", ""),
        (CORE_ML_DELEGATE, "negative_pad", ""),
    ],
)
def test_a_stated_limit_is_unsupported(examiner, backend, name, symptom):
    verdict = verdict_of(examiner, backend, name)
    assert (verdict.outcome, verdict.named) == ("unsupported", symptom), verdict.detail


@pytest.mark.parametrize(
    ("backend", "name", "stage"),
    [
        ("coreml", "chunk", "convert"),
        ("coreml", "unbatched_pool", "convert"),
        ("coreai", "hardtanh", "convert"),
        ("executorch", "where", "portable"),
        (XNNPACK, "hardtanh", "xnnpack"),
    ],
)
def test_any_other_failure_is_a_bug_of_its_stage(examiner, backend, name, stage):
    verdict = verdict_of(examiner, backend, name)
    assert (verdict.outcome, verdict.failure.stage) == ("error", stage), verdict.detail


def test_what_a_kernel_logs_when_all_is_well_is_not_taken_for_the_failure(examiner):
    case = program("m = mean(x, dtype='torch.float32'); t = narrow_copy(x, 0, -1, 1)", ["m", "t"], x=tensor(2))
    assert examiner.examine(case, spec("executorch")).failure.function == "slice_util"


def test_a_worker_that_dies_has_crashed(examiner):
    assert verdict_of(examiner, "coreai", "scalar_sum").outcome == "crash"


def test_more_axes_than_core_ml_has_is_no_finding(examiner):
    assert verdict_of(examiner, "coreml", "six_axes").outcome == "skipped"


def test_a_rank_that_only_the_converter_makes_is_its_bug(examiner):
    verdict = verdict_of(examiner, "coreml", "group_norm3d")
    assert (verdict.outcome, verdict.named) == ("error", "makes more than five axes")


def test_a_gap_in_core_ais_interpreter_is_no_finding(examiner):
    assert verdict_of(examiner, "coreai", "bool_mul").outcome == "unchecked"


def test_a_kernel_outside_core_aten_runs_with_the_setting_that_is_offered(examiner):
    assert verdict_of(examiner, "executorch", "var_mean").named == "not core ATen"
    (setting,) = resolve(spec("executorch")).remedies("unsupported", "")
    assert verdict_of(examiner, str(spec("executorch").with_options(setting.options)), "var_mean").passes


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        ("raise ValueError('this is not supported')", "unsupported"),
        ("raise ValueError('the last axis cannot be symbolic')", "unsupported"),
        ("import numpy, torch; torch.from_numpy(numpy.ones(2)[::-1])", "error"),
        ("import numbers; numbers.Complex.__neg__(1)", "error"),
        ("None + 1.0", "error"),
    ],
)
def test_only_coremltools_own_words_are_a_refusal(source, outcome):
    with pytest.raises((ValueError, TypeError, NotImplementedError)) as raised:
        exec(compile(source, "coremltools/ops.py", "exec"))
    failure = failure_from(raised.value, "convert", "coremltools")
    assert failure_verdict(failure, program("t = neg(x)", x=tensor(2)), resolve(spec("coreml"))).outcome == outcome


@pytest.mark.parametrize("depth", [0, 1, 7])
def test_an_endless_recursion_is_named_for_its_loop_wherever_the_stack_runs_out(depth):
    names = {}
    exec(compile("def helper(n): return n and helper(n - 1)", "library/helpers.py", "exec"), names)
    exec(compile("def graph(n): helper(n); branch(n)\ndef branch(n): graph(n)", "converter/ops.py", "exec"), names)
    with pytest.raises(RecursionError) as raised:
        names["graph"](depth)
    failure = failure_in(raised.value, "convert", "converter", "library")
    assert (failure.function, len(failure.frames)) == ("ops.branch", 2)


def test_a_wrapper_that_runs_twice_before_an_endless_recursion_is_not_taken_for_its_loop():
    names = {}
    source = "def call(f, *a): f(*a)\ndef lower(): call(graph)\ndef graph(): branch()\ndef branch(): graph()"
    exec(compile(source, "converter/ops.py", "exec"), names)
    with pytest.raises(RecursionError) as raised:
        names["call"](names["lower"])
    assert failure_in(raised.value, "convert", "converter").function == "ops.branch"

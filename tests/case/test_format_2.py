import json
from dataclasses import replace

import pytest
from support import program, spec, tensor

from fuzz.backends.messages import Observation
from fuzz.backends.registry import resolve
from fuzz.case.document import to_document, to_text
from fuzz.case.model import Array, CaseError
from fuzz.case.reading import parse_case
from fuzz.diagnose.investigate import investigate
from fuzz.eager.arrays import from_torch
from fuzz.eager.run import run_case
from fuzz.oracle.judge import judge_call


def sized(*shape, data=None):
    return Array(dtype="float32", shape=list(shape), data=data)


COUNTER = replace(
    program("a = tanh(x); b = add_.Tensor(s, a); t = mul.Tensor(b, 2)", x=tensor(2), s=tensor(2, role="state")),
    calls=[{"x": sized(2, data=[3.0, 4.0])}, {}],
)
DYNAMIC = replace(
    program("a = exp(x); b = tanh(a); t = sum(b)", x=tensor(2, 4, flexible={"1": {"min": 1, "max": 9}})),
    calls=[{"x": sized(2, 9)}, {"x": sized(2, 1, data=[1.0, 2.0])}],
)
COMPLEX = program(
    "a = fft_fft(x); t = mul.Tensor(a, x)", x=tensor(2, dtype="complex64", data=[[1.0, 2.0], [0.5, -1.0]])
)


@pytest.mark.parametrize("case", [COUNTER, DYNAMIC, COMPLEX, replace(program("t = neg(x)", x=tensor(1)), origin="me")])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_it_is_written_read_and_run(examiner, case, precision):
    assert to_document(case)["format"] == 2
    assert parse_case(to_text(case)) == case
    assert examiner.examine(case, spec(f"control:precision={precision}")).outcome in ("agree", "precision")


def test_a_case_that_needs_nothing_new_is_format_1():
    assert to_document(program("t = neg(x)", x=tensor(2, dynamic={"0": 3})))["format"] == 1


def test_state_lasts_from_call_to_call_on_eager():
    case = replace(program("t = add_.Tensor(s, x)", x=tensor(1, data=[1.0]), s=tensor(1, data=[5.0], role="state")))
    run = run_case(replace(case, calls=[{"x": sized(1, data=[10.0])}, {}]))
    assert [call.outputs[0].item() for call in (run, *run.later)] == [6, 16, 17]


def test_a_backend_that_forgets_its_state_is_caught_and_the_reducer_keeps_the_state(examiner):
    found = investigate(examiner, COUNTER, spec("control:fault=forget"))
    assert found.case.finding.summary.startswith("in call 2")
    assert (len(found.case.steps), len(found.case.states), len(found.case.calls)) == (1, 1, 1)


@pytest.mark.parametrize("case", [COUNTER, DYNAMIC])
def test_the_reducer_drops_calls_state_and_dynamic_shapes_that_do_not_matter(examiner, case):
    found = investigate(examiner, case, spec("control:fault=scale,op=tanh"))
    assert (found.case.finding.signature, to_document(found.case)["format"]) == ("control-value-tanh", 1)


def test_a_wrong_imaginary_part_is_seen(examiner):
    eager = run_case(COMPLEX)
    seen = Observation([from_torch(eager.outputs[0].conj())])
    assert judge_call(COMPLEX, eager, seen, resolve(spec("control"))).outcome == "value"


@pytest.mark.parametrize("case", [COUNTER, DYNAMIC, COMPLEX, program("t = neg(x)", x=tensor(2, dynamic={"0": 3}))])
def test_what_a_backend_cannot_do_never_agrees(examiner, case):
    verdict = examiner.examine(case, spec("libtorch"))
    assert (verdict.outcome, verdict.shortfall) == ("unchecked", "ability")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 1}, 'need "format": 2'),
        ({"calls": [{"y": {}}]}, 'call 2: "y" is not an input'),
        ({"calls": [{}, {"x": {"shape": [2, 10]}}]}, 'call 3, input "x": axis 1 may be 1 to 9, not 10'),
        ({"calls": [{"x": {"shape": [3, 4]}}]}, "axis 0 may be 2, not 3"),
        ({"calls": [{"x": {"shape": [8]}}]}, "the dtype and the rank of the first"),
        ({"calls": [{"x": {"data": [1]}}]}, "holds 8 values, but data has 1"),
    ],
)
def test_a_wrong_call_is_refused_by_name(change, message):
    with pytest.raises(CaseError, match=message):
        parse_case(json.dumps(to_document(DYNAMIC) | change))

from dataclasses import replace

import pytest
from support import ROOT, program, tensor

from fuzz.case.document import to_text
from fuzz.case.model import Finding
from fuzz.case.reading import parse_case, read_case
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.run import run_case
from fuzz.findings.stored import identity_of, with_identity
from fuzz.findings.symptom import Symptom

MUL_ADD = "a = mul.Tensor(x, 2); b = add.Tensor(a, 1)"


def trigger(text):
    case = program(text, x=tensor(2), y=tensor(2))
    return trigger_of(case, run_case(case))


@pytest.mark.parametrize(
    ("known", "seen", "index"),
    [
        (MUL_ADD, "a = exp(x); b = mul.Tensor(a, 3); c = add.Tensor(b, x); d = sin(c)", 2),
        (MUL_ADD, "a = add.Tensor(x, 1); b = relu(a); c = mul.Tensor(b, 2)", None),
        (MUL_ADD, "a = mul.Tensor(x, 2); b = exp(a); c = add.Tensor(b, 1)", None),
        (MUL_ADD, "a = mul.Tensor(x, 2); b = add.Tensor(y, 1)", None),
        (MUL_ADD, "a = mul.Tensor(x, 2); b = add.Tensor(y, 1); c = mul.Tensor(b, 2); d = add.Tensor(c, 1)", 3),
        ("a = exp(x); b = exp(a)", "a = exp(x)", None),
        ("a = exp(x); b = neg(a); c = sin(b)", "a = exp(x); b = cos(a); c = tan(b); d = sin(c)", 3),
        ("a = exp(x); b = neg(a); c = sin(b)", "a = sin(x); b = exp(a)", None),
        ("a = neg(x); b = sin(a)", "a = sin(x)", 0),
        ("a = exp(x); b = sin(x)", "a = exp(x); b = sin(y)", None),
        ("a = cumsum(x, -1)", "a = cumsum(x, 0)", None),
    ],
)
def test_a_trigger_is_found_only_where_its_steps_are_connected_alike(known, seen, index):
    assert trigger(known).find_in(trigger(seen)) == index


def test_every_committed_finding_has_an_identity_that_says_what_its_words_say():
    for path in [*ROOT.glob("corpus/*.json"), *ROOT.glob("tests/released/*/corpus/*.json")]:
        case = read_case(path)
        identity = identity_of(case)
        again = with_identity(Finding(), identity)
        assert (again.symptom, again.trigger) == (case.finding.symptom, case.finding.trigger), path
        assert identity_of(parse_case(to_text(replace(case, finding=again)))) == identity


@pytest.mark.parametrize(
    ("words", "culprit", "symptom"),
    [
        ("shape / fuse", "fuse", Symptom("shape", "fuse")),
        ("crash / SIGFPE", "add", Symptom("crash", exception="SIGFPE")),
        ("unsupported / no converter", "erf", Symptom("unsupported", named="no converter")),
        ("error / fuse / KeyError / a.b", "fuse", Symptom("error", "fuse", "KeyError", "a.b")),
        ("error / KeyError / no such key", "add", Symptom("error", "", "KeyError", "", "no such key")),
    ],
)
def test_a_symptom_of_the_first_release_is_read_into_its_fields(words, culprit, symptom):
    case = replace(program("t = neg(x)", x=tensor(1)), finding=Finding(symptom=words, culprit=culprit))
    assert identity_of(case).symptom == symptom

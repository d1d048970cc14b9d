"""A printed workaround is correct as printed, at every size and in every call of its case."""

import base64
import gzip
import json
import re

import pytest
import torch
import typer
from benchmarks import workarounds
from support import fuzz, program, recorded, spec, tensor

from fuzz.case.document import to_text
from fuzz.case.model import Case, Step
from fuzz.diagnose.mend import find_remedy
from fuzz.diagnose.mend.checking import lines_hold
from fuzz.eager.run import run_case
from fuzz.store.results import Results

TRACE, EXPORT = "coreml:frontend=trace", "coreml:frontend=export,target=iOS18"


def sized(steps, x):
    """`steps` read `n`, the length of `x`. The case has one call, as a reduced case often has."""
    return Case({"x": x}, [Step("n", "aten.sym_size.int", ["%x", 0]), *steps], ["t"])


ALL_BUT_TWO = sized(
    [Step("m", "operator.sub", ["%n", 2]), Step("t", "aten.narrow.default", ["%x", 0, 0, "%m"])],
    tensor(10, flexible={"0": {"min": 3, "max": 12}}),
)


def result_of(lines, **tensors):
    scope = {"torch": torch, "F": torch.nn.functional, **tensors}
    exec(lines, scope)
    return scope["t"]


def remedy_for(examiner, case, backend):
    verdict = examiner.diagnosed(case, spec(backend), run_case(case))
    assert verdict.is_finding()
    return find_remedy(examiner, case, spec(backend), verdict)


@recorded
def test_a_bug_report_has_lines_that_hold_over_the_whole_range(tmp_path):
    (tmp_path / "case.json").write_text(to_text(ALL_BUT_TWO))
    report = fuzz("repro", "case.json", "--issue", "--backend", TRACE, cwd=tmp_path, status=0).stdout
    (lines,) = re.findall(r"This was tried, and works: [^\n]*\n\n```python\n(.*?)\n```", report, re.DOTALL)
    for size in range(3, 13):
        assert result_of(lines, x=torch.arange(float(size))).tolist() == list(range(size - 2))


@pytest.mark.parametrize(
    "sizes",
    [
        pytest.param({"min": 2, "max": 3}, marks=recorded),
        {"min": 2},  # live, since its large sizes would make a recording of over a megabyte
        pytest.param([2, 5], marks=recorded),
    ],
)
def test_a_size_is_not_made_a_constant(examiner, sizes):
    case = sized([Step("t", "aten.eye.default", ["%n"])], tensor(2, flexible={"0": sizes}))
    lines = remedy_for(examiner, case, TRACE).lines
    for size in (2, 3, 5):
        assert result_of(lines, x=torch.zeros(size)).equal(torch.eye(size))


@recorded
def test_a_state_is_not_made_a_constant(examiner):
    case = program("t = slice.Tensor(s)", s=tensor(1, role="state"))
    assert [change.kind for change in remedy_for(examiner, case, EXPORT).changes] == ["frontend"]


@recorded
def test_lines_that_drop_a_step_still_assign_its_result(examiner):
    assert remedy_for(examiner, program("t = resolve_neg(x)", x=tensor(1)), TRACE).lines == "t = x"


@recorded
def test_a_remedy_for_random_values_says_that_they_were_not_checked(examiner):
    found = remedy_for(examiner, program("r = rand_like(x); t = resolve_neg(r)", x=tensor(4)), TRACE)
    assert str(found) == "drop what does nothing in resolve_neg (values were not checked)"


@recorded
def test_an_input_with_the_name_of_our_constants_stays_an_input(examiner):
    case = program("t = cumsum(constant_1, -2)", constant_1=tensor(2, 2))
    lines = remedy_for(examiner, case, TRACE).lines
    assert result_of(lines, constant_1=torch.ones(2, 2)).tolist() == [[1, 1], [2, 2]]


def test_the_check_refuses_each_kind_of_wrong_lines():
    def ranged(text, sizes):
        return program(text, x=tensor(4, flexible={"0": sizes}))

    write = program("t = add_.Tensor(s, x)", s=tensor(1, role="state"), x=tensor(1))
    table = [  # a case, right lines, wrong lines
        (ALL_BUT_TWO, "t = x[:-2]", "t = x[:8]"),
        (ranged("t = clone(x)", {"min": 1}), "t = x", "t = x[:200]"),
        (ranged("t = clone(x)", {"min": 2, "max": 3000}), "t = x", "t = x[:2999]"),
        (ranged("t = clone(x)", {"min": 2, "max": 64}), "t = x", "t = x[: x.size(0) // 2 * 2]"),
        (ranged("t = narrow(x, 0, 0, 3)", {"min": 2, "max": 5}), "t = x.narrow(0, 0, 3)", "t = x[:3]"),
        (program("t = clone(x)", x=tensor(2, dynamic={"0": 5})), "t = x", "t = x[:2]"),
        (program("t = flip(x, [0])", x=tensor(2, data=[2.0, 2.0])), "t = x[[1, 0]]", "t = x"),
        (program("t = neg(s)", s=tensor(1, data=[0.0], role="state")), "t = -s", "t = torch.zeros(1)"),
        (write, "t = s.add_(x)", "t = s + x"),
        (program("t = neg(x)", x=tensor(2, requires_grad=True)), "t = -x", "t = x - 2 * x.detach()"),
        (program("e = empty_like(x); t = fill_.Scalar(e, 2)", x=tensor(1)), "t = x * 0 + 2", "t = x * 0"),
    ]
    for case, right, wrong in table:
        assert lines_hold(right, case), right
        assert not lines_hold(wrong, case), wrong
    fixed_by_tracing = "t = x[: len(x) - 2]"
    assert lines_hold(fixed_by_tracing, ALL_BUT_TWO)
    assert not lines_hold(fixed_by_tracing, ALL_BUT_TWO, traced=True)


@pytest.mark.parametrize(
    ("lines", "status", "said"), [("t = x[:-2]", 0, "0 of 1 rewrites"), ("t = x[:8]", 1, "narrow: at [[3]] t differs")]
)
def test_the_benchmark_of_stored_workarounds_tells_right_from_wrong(tmp_path, capsys, lines, status, said):
    (tmp_path / "details").mkdir()
    case = json.loads(to_text(ALL_BUT_TWO)) | {"finding": {"signature": "narrow"}}
    details = {"signature": "narrow", "program": "", "remedy": {"changes": [{"kind": "twin"}], "lines": lines}}
    (tmp_path / "narrow.json").write_text(json.dumps(case))
    (tmp_path / "details/narrow.json").write_text(json.dumps(details))
    with pytest.raises(typer.Exit) as ended:
        workarounds.main(results=tmp_path, corpus=tmp_path)
    assert ended.value.exit_code == status and said in capsys.readouterr().out


def test_a_workaround_stored_without_the_check_is_hidden_until_a_night_has_replaced_it(tmp_path):
    night = ("nightly", "--no-commit", "-b", "control:fault=raise,op=silu,precision=fp32", "--ops", "silu")
    night += ("--cases", 4, "--seed", 1, "--jobs", 1, "--no-compare")
    fuzz(*night, cwd=tmp_path, status=1)
    observations = Results(tmp_path / "results").observations
    details = next(details for details in observations.all().values() if details.get("report"))
    path, *later = (path for path, signature in observations.files().items() if signature == details["signature"])
    for observation in later:
        observation.unlink()
    checked = details["remedy"]
    details["remedy"] = {key: checked[key] for key in ("changes", "tried", "values_checked")} | {"lines": "WRONG_LINES"}
    details["report"] = details["report"].replace(checked["lines"], "WRONG_LINES")
    assert "This was tried, and works" in details["report"] and "WRONG_LINES" in details["report"]
    path.write_text(json.dumps(details))

    fuzz("report", cwd=tmp_path, status=0)
    packs = re.findall(r"H4sI[A-Za-z0-9+/=]+", (tmp_path / "results/index.html").read_text())  # gzip, in base64
    page = "".join(gzip.decompress(base64.b64decode(pack)).decode() for pack in packs)
    assert "(not checked)" in page and "WRONG_LINES" not in page

    fuzz(*night, cwd=tmp_path)
    latest = Results(tmp_path / "results").finding_record(details["signature"]).stored
    assert latest["remedy"] == checked
    assert "WRONG_LINES" not in json.dumps(latest)

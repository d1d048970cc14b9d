import pytest
from support import ROOT

from fuzz.findings.record import FindingRecord
from fuzz.reports.markdown import fenced, heading
from fuzz.reports.titles import title_of, titles_of
from fuzz.store.results import Results


def record(outcome, *trigger, **rest):
    ops = [step.partition(".")[0] for step in trigger]
    own = {"outcome": outcome, "trigger": list(trigger), "ops": " ".join(ops), "culprit": ops[-1]}
    return FindingRecord.from_json(own | {"backend": "coreml:frontend=trace"} | rest)


@pytest.mark.parametrize(
    ("finding", "title"),
    [
        (
            record("value", "sub.alpha", backend="coreml:frontend=export"),
            "`sub` with `alpha` gives wrong values (frontend=export)",
        ),
        (
            record("error", "sum", "flatten.rank0", summary="IndexError: no"),
            "`flatten` of a 0-dim tensor fails: IndexError: no",
        ),
        (
            record("value", "pow", "sqrt", culprit="fuse", summary="t[0] is -6, not 6"),
            "`fuse` gives wrong values for `pow` followed by `sqrt`: -6, not 6",
        ),
        (
            record("dtype", "pad.int", actual="f32[2] 1", expected="i32[2] 1"),
            "`pad` of an integer tensor gives the wrong dtype: f32[2], not i32[2]",
        ),
        (
            record("crash", "cat.empty", backend="gone:a=b", summary="SIGFPE"),
            "`cat` of an empty tensor crashes: SIGFPE",
        ),
    ],
)
def test_a_title_states_the_fault(finding, title):
    assert title_of(finding) == title


def test_an_error_that_looks_like_rounding_is_titled_by_its_worst_data():
    worst = {"data": "small activations", "detail": "", "relative": 0.69}
    cause = {"op": "rms_norm", "outcome": "value", "rough": "", "worst": worst}
    small, large = (
        record("value", "rms_norm", summary=f"t is {got}, not 1.40329", cause=cause) for got in (1.40327, 9)
    )
    assert title_of(small).endswith(": off by 69% on small activations")
    assert title_of(large).endswith(": 9, not 1.40329")


def test_causes_that_look_alike_are_told_apart():
    alike = record("value", "std", program="t = std(x)")
    titles = titles_of({"a": alike, "b": alike, "c": alike.updated(program="t = std(y)"), "d": record("value", "var")})
    assert len(set(titles.values())) == 4 and titles["d"] == "`var` gives wrong values"


def test_no_two_stored_findings_share_a_title():
    stored = Results(ROOT / "results").finding_records()
    titles = titles_of(stored)
    assert len({(stored[name].backend_name, title) for name, title in titles.items()}) == len(stored) > 500


def test_a_message_stays_text_in_markdown():
    assert heading("`a_b` fails: <b> @name\n[x](y)") == r"# `a_b` fails: \<b> \@name [x\](y)"
    assert fenced("```").startswith("````text\n")

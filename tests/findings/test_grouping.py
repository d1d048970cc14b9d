"""Causes and ranks, from facts that are written by hand."""

import json
import random

import pytest
from benchmarks.grouping import b_cubed

from fuzz.backends.code import Part
from fuzz.backends.messages import Frame
from fuzz.case.remedy import RemedyKind
from fuzz.findings.causes import cause_names
from fuzz.findings.facts import Condition, Facts, Need, Oddity, Worst
from fuzz.findings.naming import cause_name
from fuzz.findings.rank import ranked, reason
from fuzz.findings.record import FindingRecord


def facts(outcome="error", needs=(), **rest):
    needs = tuple(
        Need(Condition(word)) if word in list(Condition) else Need(Condition.ARGUMENT, word) for word in needs
    )
    return Facts(**{"op": "f", "outcome": outcome, "rough": "b-rough", "needs": needs, "fails_in": "1.0"} | rest)


def record(**fields):
    return FindingRecord().updated(**fields)


def stored(*arguments, **rest):
    known = facts(*arguments, **rest)
    return record(backend="b:mode=x", outcome=known.outcome, family="b-as-filed", cause=known)


IN_DEFINITION = {"place": Frame("defs.py", "Reduce.infer", 7), "part": Part.DEFINITION}


@pytest.mark.parametrize(
    ("known", "name"),
    [
        (facts(lowering="f", check="mixed dtypes", needs=["dtype"]), "b-f-mixed_dtypes"),
        (facts(lowering="g", check="mixed dtypes", needs=["int_scalar", "alpha"]), "b-g-mixed_dtypes"),
        (facts(lowering="f", check="rejects dtype", promotes="int"), "b-elementwise-int-operands"),
        (facts(lowering="_pool", gist="bad length", needs=["rank"], **IN_DEFINITION), "b-pool-rank"),
        (facts("shape", lowering="_pool", needs=["rank", "option"], **IN_DEFINITION), "b-pool-rank"),
        (facts(lowering="f", exception="IndexError", needs=["rank0", "dim"], **IN_DEFINITION), "b-reduce-rank0"),
        (facts(lowering="f", exception="ValueError", needs=["rank0"], **IN_DEFINITION), "b-f-rank0"),
        (facts(lowering="f", exception="IndexError", needs=["keepdim"], **IN_DEFINITION), "b-f-keepdim"),
        (facts("shape", lowering="f", needs=["ceil_mode"], **IN_DEFINITION), "b-reduce-ceil_mode"),
        (facts(lowering="f", gist="no good", needs=["beta"], remedy=RemedyKind.TYPED_SCALARS), "b-f-no_good"),
        (facts("shape", graph_pass="fuse", needs=["broadcast"]), "b-fuse-broadcast"),
        (facts(graph_pass="fuse", check="changed type", needs=["broadcast"]), "b-fuse-broadcast"),
        (facts("value", graph_pass="fuse"), "b-fuse-wrong_value"),
        (facts("unsupported", named="no converter"), "b-f-no_converter"),
        (facts("unsupported", named="pool indices", limit="pool indices"), "b-pool_indices"),
        (facts("gradient", named="missing"), "b-f-gradient"),
        (facts("crash", exception="SIGFPE"), "b-rough"),
    ],
)
def test_a_cause_is_named_for_its_place_and_what_goes_wrong_there(known, name):
    assert cause_name("b", known) == name


def test_a_cause_is_derived_and_depends_on_no_other_finding():
    records = {f"s{n}": stored(lowering=f"f{n % 3}", gist="no good") for n in range(9)}
    found = cause_names(records, [], [])
    assert found["s4"] == "b-f1-no_good"
    assert all(cause_names({key: records[key]}, [], []) == {key: found[key]} for key in records)


def test_a_release_that_fixes_only_some_findings_separates_them():
    records = {
        "a": stored(lowering="f", gist="x", fixed_in="1.10"),
        "b": stored(lowering="f", gist="x", fails_in="1.9"),
    }
    assert set(cause_names(records, [], []).values()) == {"b-f-x"}
    records["b"] = stored(lowering="f", gist="x", fails_in="1.10")
    assert cause_names(records, [], []) == {"a": "b-f-x-fixed_in_1.10", "b": "b-f-x"}


def test_what_one_change_cures_is_one_cause_and_what_it_leaves_is_another():
    records = {
        "f1": stored(lowering="f", gist="bad").updated(cured_by="abc"),
        "f2, found later": stored(lowering="f", gist="bad"),
        "g1": stored(lowering="g", gist="bad").updated(cured_by="abc"),
        "h1": stored(lowering="h", gist="bad").updated(cured_by="abc"),
        "h2": stored(lowering="h", gist="bad").updated(left_by=["abc"]),
        "k1": stored(lowering="k", gist="bad").updated(cured_by="def"),
        "k2": stored(lowering="k", gist="bad").updated(left_by=["def"]),
    }
    assert cause_names(records, [], []) == dict.fromkeys(["f1", "f2, found later", "g1", "h1"], "b-f-bad") | {
        "h2": "b-h-bad",
        "k1": "b-k-bad-cured_by_def",
        "k2": "b-k-bad",
    }


def test_a_program_that_runs_a_wrong_kernel_has_that_kernels_cause():
    def running(*kernels, needs=("layout",)):
        return stored("value", needs, rough=f"b-{'-'.join(kernels)}").updated(kernels=kernels)

    records = {
        "f": running("f"),
        "fg": running("f", "g"),
        "gh": running("g", "h"),
        "fh": running("f", "h", needs=["dim"]),
    }
    names = cause_names(records, [], [])
    assert names == {"f": "b-f-layout", "fg": "b-f-layout", "gh": "b-g-h-layout", "fh": "b-f-h"}


def test_a_new_finding_joins_an_old_cause_until_that_is_refreshed():
    records = {"old": record(family="b-rough"), "broken": record(cause=3), "new": stored(lowering="f", gist="x")}
    assert cause_names(records, [], []) == {"old": "b-rough", "broken": "broken", "new": "b-rough"}
    records["other"] = stored(lowering="g", gist="x").updated(refreshed=True)
    assert cause_names(records, [], []) == {"old": "b-rough", "broken": "broken", "new": "b-f-x", "other": "b-g-x"}


def test_splits_and_then_joins_overrule_the_evidence():
    records = {name: record(family=name[0]) for name in ("a1", "a2", "b1", "c1", "d1")}
    found = cause_names(records, [{"b1", "c1"}, {"a1", "c1", "gone"}], [{"a2"}])
    assert found == {"a1": "a", "a2": "a2-apart", "b1": "a", "c1": "a", "d1": "d"}


def test_facts_survive_being_stored():
    known = facts("value", ["eps"], worst=Worst("zeros", "t0 is nan", 1.0, True, {"x": [0.0]}), **IN_DEFINITION)
    assert FindingRecord.from_json(json.loads(json.dumps(record(cause=known).stored))).cause == known


def off_by(share):
    return Worst("unit activations", "", share)


def test_causes_are_ranked_by_harm_whatever_their_hits():
    order = {
        "large in a layer": stored("value", worst=off_by(0.5), layer=True),
        "large": stored("value", worst=off_by(0.9)),
        "small": stored("value", worst=off_by(0.01), layer=True),
        "shape": stored("shape"),
        "loud": stored(layer=True),
        "unusual": stored("value", oddities=(Oddity.ARGUMENT,)),
        "negligible": stored("value", worst=off_by(1e-5)),
        "degenerate": stored("value", oddities=(Oddity.EMPTY,)),
        "refused": stored("unsupported"),
        "artificial": stored("value", oddities=(Oddity.RAW_SPELLING,)),
        "decided": stored("value", worst=off_by(1.0), layer=True),
        "fixed": stored("value", worst=off_by(1.0), layer=True),
    }
    rows = [
        {
            "signature": key,
            "family": key,
            "outcome": finding.outcome,
            "hits": str(n),
            "state": "failing",
            "status": "new",
        }
        for n, (key, finding) in enumerate(order.items())
    ]
    rows[-2]["status"], rows[-1]["state"] = "reported", "fixed"
    rows[1]["status"] = "confirmed"
    rows.append(rows[7] | {"signature": "more", "family": "large in a layer"})
    random.Random(0).shuffle(rows)
    found = [row["signature"] for row in ranked(rows, order)]
    assert found == [*list(order)[:1], "more", *list(order)[1:]]


def test_a_wrong_number_ranks_by_how_many_programs_get_it():
    any_data = {"shows_on": ("unit activations", "large activations")}
    order = {
        "plainest call": stored("value", worst=off_by(0.05), **any_data).updated(ops="var"),
        "common": stored("value", ["scale"], worst=off_by(0.5), architectures=9, **any_data).updated(ops="resize"),
        "rare": stored("value", worst=off_by(0.9), layer=True, **any_data).updated(ops="conv norm"),
        "special data": stored("value", worst=off_by(1.0), shows_on=()).updated(ops="f", models=["timm/a"]),
    }
    rows = [{"signature": key, "family": key, "outcome": "value", "state": "failing"} for key in sorted(order)]
    assert [row["signature"] for row in ranked(rows, order)] == list(order)
    assert "timm/a" not in reason(order["special data"]) and "9 real architectures" in reason(order["common"])


def test_the_reason_gives_the_harm_and_the_usage():
    assert reason(stored("value", worst=off_by(0.5), layer=True)) == (
        "silently wrong values, off by 50% on unit activations; ordinary code: plain layers"
    )
    assert reason(stored(oddities=(Oddity.EMPTY,))) == "an error; degenerate code: an empty tensor"
    assert reason(record(outcome="crash")) == "a crash"


def test_the_score_punishes_lumping_and_splitting():
    causes = {"a": "x", "b": "x", "c": "y", "d": "y"}
    assert b_cubed(causes, causes) == (1, 1)
    assert b_cubed(causes, dict.fromkeys(causes, "one")) == (0.5, 1)
    assert b_cubed(causes, {key: key for key in causes}) == (1, 0.5)

"""A finding's record: it reads every stored file, loses no key, and survives values of the wrong type."""

import json
import pickle

import pytest
from support import ROOT

from fuzz.findings.record import FindingRecord, OtherBackend, TriggerStep

FILES = sorted([*ROOT.glob("results/details/*.json"), *ROOT.glob("tests/released/**/details/*.json")])
FULL = next(stored for path in FILES if (stored := json.loads(path.read_text())).get("remedy") and stored["frames"])


def test_every_stored_file_is_read_whole():
    assert len(FILES) > 1000
    for path in FILES:
        stored = json.loads(path.read_text())
        record = FindingRecord.from_json(stored)
        assert record.stored == stored
        read = {"cause": record.cause, "remedy": record.remedy, "facts": record.identity}
        assert {key for key, value in read.items() if value is not None} == read.keys() & stored.keys(), path
        for key in ("frames", "others", "trigger", "models", "summary", "report"):
            assert len(getattr(record, key)) == len(stored.get(key, ())), (path, key)


def test_unknown_keys_are_kept_at_any_depth():
    stored = FULL | {"later": [1], "stored": 3, "cause": FULL["cause"] | {"later": True}}
    record = pickle.loads(pickle.dumps(FindingRecord.from_json(stored).updated(summary="", link=None)))
    assert record.stored == stored | {"summary": ""}
    assert record.cause == FindingRecord.from_json(FULL).cause


@pytest.mark.parametrize("wrong", [None, 1.5, [[None]], {"steps": 1, "changes": 1}])
def test_a_value_of_the_wrong_type_costs_only_its_own_field(wrong):
    for key in FULL:
        record = FindingRecord.from_json(FULL | {key: wrong})
        without = FindingRecord.from_json({other: value for other, value in FULL.items() if other != key})
        assert record.stored[key] == wrong
        for field in set(FindingRecord.__struct_fields__) - {"stored"}:
            assert getattr(record, field) == getattr(without, field), (key, field)


def test_a_lone_surrogate_is_kept():
    """A backend's message may hold one, and so may a stranger's file."""
    stored = FULL | {"\ud800": 1, "cause": FULL["cause"] | {"outcome": "\ud800"}}
    record = FindingRecord.from_json(stored).updated(error="\ud800", others=[OtherBackend("b", detail="\ud800")])
    assert (record.error, record.others[0].detail, record.stored["\ud800"]) == ("\ud800", "\ud800", 1)
    assert record.cause is None


def test_a_misspelled_field_is_refused():
    with pytest.raises(TypeError, match="sumary"):
        FindingRecord().updated(sumary="x")


def test_the_trigger_is_read_from_the_words_of_the_first_release():
    record = FindingRecord.from_json({"ops": "_softmax add", "trigger": ["softmax.negdim.int"]})
    assert record.trigger_steps == (TriggerStep("_softmax", ("negdim", "int")),)
    assert FindingRecord.from_row({"ops": "add", "hits": "3"}).trigger_steps == (TriggerStep("add", ()),)

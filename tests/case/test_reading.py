import copy
import functools
import json
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CASES, constant, program, tensor

from fuzz.case import reading
from fuzz.case.display import program_text
from fuzz.case.document import to_document, to_line, to_text
from fuzz.case.model import CaseError
from fuzz.case.reading import parse_case, read_case

CASE = program("t0 = mul.Tensor(x, a); t1 = add.Tensor(t0, 1, alpha=1.0)", x=tensor(1, 2), a=constant(2))
TEXT = to_text(CASE)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(["%x", "nan"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=5,
)
EDITS = [None, True, 0, -1, 2, 2**70, 1.5, "", "nan", "%x", "%t9", "x", "é", [], [1], [[1]], [{}], {}, {"a": 1}]


def edited(path, value):
    document = holder = copy.deepcopy(to_document(CASE))
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return json.dumps(document)


def paths_in(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from paths_in(child, (*path, key))


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace('"float32"', '"torch.float32"').encode(),
        TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode(),
        json.dumps(dict(reversed(json.loads(TEXT).items())), indent="\t").encode(),
    ],
)
def test_a_case_reads_the_same_however_it_was_saved(tmp_path, saved):
    path = tmp_path / "mon cas é.json"
    path.write_bytes(saved)
    assert to_line(read_case(path)) == to_line(CASE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (TEXT[:-20], "not valid JSON"),
        ('{"format": 1, // mine\n}', "line 1, column 15: not valid JSON"),
        ('/* mine */ {"format": 1}', "line 1, column 1: not valid JSON"),
        ('{"outputs": ["t",\n]}', r"line \d, column \d+: not valid JSON"),  # Python 3.13 points at the comma
        (edited(["steps"], [{}] * 200_000), "200000 steps, and the limit is 10000"),
        ("[" * 100_000, "nested too deeply"),
        ('{"format": 1, "format": 1}', "appears twice"),
        (edited(["format"], 4), "format 4 is newer"),
        (edited(["extra"], 1), 'unknown key "extra"'),
        (edited(["steps", 1, "args", 0], "%t9"), r'step 2: "%t9" is not defined \(defined so far: x, a, t0\)'),
        (edited(["steps", 1, "out"], "t0"), 'step 2: "t0" is already defined'),
        (edited(["steps", 0, "op"], "os.system"), "step 1: .* is not an operator"),
        (edited(["steps", 0, "out"], "t0; import os"), "is not a name"),
        (edited(["tensors", "x", "data"], [1]), 'tensor "x": .* holds 2 values, but data has 1'),
        (edited(["tensors", "x", "dtype"], "int32"), r"data\[0\] is 0.75, which is not a valid int32"),
        (edited(["tensors", "x", "shape"], [0, 2**40]), "past the limit"),
        (edited(["tensors", "x", "shape"], [1] * 40), "40 axes"),
        (edited(["tensors", "x", "dynamic"], {"0": 2**40}), "past the limit"),
        (edited(["outputs"], []), "at least one output"),
    ],
    ids=lambda text: text[:24],
)
def test_a_wrong_case_is_refused_with_its_file_location_and_reason(tmp_path, text, message):
    (tmp_path / "mine.json").write_text(text)
    with pytest.raises(CaseError, match=f"mine.json.*{message}"):
        read_case(tmp_path / "mine.json")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_STEPS"])
def test_a_case_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(reading, limit, 1)
    (tmp_path / "big.json").write_text(TEXT)
    with pytest.raises(CaseError, match="limit"):
        read_case(tmp_path / "big.json")


def value_at(document, path):
    return functools.reduce(operator.getitem, path, document)


@pytest.mark.parametrize("path", list(paths_in(to_document(CASE))), ids=lambda path: ".".join(map(str, path)))
def test_an_edit_is_refused_or_is_read_and_written_again(path):
    for value in [value_at(to_document(CASE), path), *EDITS]:
        try:
            case = parse_case(edited(path, value))
        except CaseError:
            assert not must_be_read(path, value), value
            continue
        assert to_line(parse_case(to_text(case))) == to_line(case)
        if path != ("format",) and value != {}:  # a case is written in its oldest format, and without empty kwargs
            assert json.dumps(value_at(to_document(case), path)) == json.dumps(value)


def must_be_read(path, value):
    if json.dumps(value) == json.dumps(value_at(to_document(CASE), path)):
        return True
    if path[-2:-1] == ("data",):
        return type(value) in (int, float) or value == "nan"
    return path[-2:-1] in (("args",), ("kwargs",)) and not isinstance(value, dict) and value not in ("%t9", [{}])


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(list(paths_in(to_document(CASE)))), JSON), min_size=6, max_size=6))
def test_a_random_edit_raises_nothing_but_a_case_error(edits):
    for path, value in edits:
        try:
            case = parse_case(edited(path, value))
        except CaseError as error:
            assert str(error) and not (path[-2:-1] == ("kwargs",) and isinstance(value, bool | int | float))
        else:
            assert to_line(parse_case(to_text(case))) == to_line(case)


def test_one_and_true_stay_distinct():
    lines = {to_line(parse_case(edited(["steps", 1, "args", 1], value))) for value in (1, 1.0, True)}
    assert len(lines) == 3


@pytest.mark.parametrize("path", sorted(CASES.glob("*/*.json")), ids=lambda path: path.stem)
def test_writing_a_case_loses_nothing(path):
    written, original = json.loads(to_text(read_case(path))), json.loads(path.read_text())
    for step in written["steps"] + original["steps"]:
        step.setdefault("args", [])
    assert written == original


def test_a_case_shows_as_short_code():
    assert program_text(CASE) == "t0 = mul(x: f32[1,2], a: const f32[2])\nt1 = add(t0, 1, alpha=1.0)"

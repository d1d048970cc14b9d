import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support import CASES, EXAMPLE, fuzz, json_lines, program, real_processes, recorded, tensor

import fuzz as api
from fuzz.api.tracking import Standing, StandingKind, Tracker
from fuzz.case.document import to_text
from fuzz.case.reading import parse_case
from fuzz.cli.replay import _show_in_full


def test_the_example_shows_its_fault(tmp_path):
    (tmp_path / "case.json").write_text(fuzz("example").stdout)
    said = fuzz("replay", "case.json", cwd=tmp_path, status=1).stdout
    assert "SHAPE, after fuse_elementwise_to_batchnorm" in said and "interpreter" in said
    assert "\x1b" not in said


def test_long_names_keep_their_columns_apart(tmp_path, capsys):
    said = ("some-long-backend", "10.0.0.dev20260101", "vendor-interpreter")
    result = api.Result(program("t = neg(x)", x=tensor(2)), None, *said, "agree", actual="f32[2]")
    _show_in_full([Standing(result, StandingKind.OTHER, {})], Tracker(tmp_path))
    assert capsys.readouterr().out.splitlines()[-1].split()[:5] == [*said, "f32[2]", "agree"]


@recorded
def test_a_bad_file_stops_no_other(tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "b.json")
    (tmp_path / "a.json").write_text("{")
    (tmp_path / "c.json").write_text(to_text(program("t = view(x, [7])", x=tensor(2))))
    done = fuzz("replay", tmp_path, "-b", "coreml", "--json", "--junit", tmp_path / "junit.xml", status=2)
    (result,) = json_lines(done)
    assert result.keys() >= {"case", "backend", "version", "evidence", "outcome", "signature", "culprit", "detail"}
    assert "a.json, line 1" in done.stderr and "c.json, step 1" in done.stderr
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//failure")) == 1


@recorded
@pytest.mark.parametrize(("flag", "recorded", "other"), [("--check", 0, 1), ("--same", 1, 125)])
def test_exit_statuses_tell_the_recorded_failure_from_another(tmp_path, flag, recorded, other):
    text = (CASES / "other/libtorch-max-of-equals.json").read_text()
    for outcome, status in (("gradient", recorded), ("crash", other)):
        (tmp_path / "case.json").write_text(text.replace('"outcome": "gradient"', f'"outcome": "{outcome}"'))
        fuzz("replay", "case.json", flag, cwd=tmp_path, status=status)


@recorded
def test_check_leaves_out_a_folders_cases_of_other_backends(tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    shutil.copy(CASES / "other/libtorch-max-of-equals.json", tmp_path)
    done = fuzz("replay", tmp_path, "-b", "libtorch", "--check", "--json", status=0)
    assert [result["outcome"] for result in json_lines(done)] == ["gradient"]
    assert "leaves out 1 case" in done.stderr


def test_a_step_that_asks_for_too_much_memory_is_stopped(tmp_path):
    for name, size in (("a", 2**38), ("b", 2**30)):
        (tmp_path / f"{name}.json").write_text(to_text(program(f"t = ones([{size}])")))
    said = fuzz("replay", tmp_path, "-b", "control", status=2, FUZZ_MEMORY_LIMIT=str(2**30)).stderr.splitlines()
    assert len(said) == 2 and all("memory" in line for line in said)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("replay missing.json", "missing.json: No such file"),
        ("run --time soon", "not a duration"),
        ("run -b corml", 'no backend "corml"'),
        ("run -b coreml:precision=fp8", "choose from fp32, fp16"),
        ("reduce model.py:build", "No such file"),
        ("triage", "has no findings.csv"),
        ("merge nowhere", "neither corpus/ nor results/"),
    ],
)
def test_bad_usage_gets_one_message(tmp_path, arguments, message):
    done = fuzz(*arguments.split(), cwd=tmp_path, status=2)
    assert message in done.stderr and len(done.stderr.splitlines()) == 1
    assert list(tmp_path.iterdir()) == []


@real_processes  # forks share a hash seed, which would hide a stream that depends on it
def test_generate_prints_a_seeded_stream():
    lines = fuzz("generate", "--cases", 5, "--seed", 3, status=0).stdout.splitlines()
    assert len({to_text(parse_case(line)) for line in lines}) == 5
    assert fuzz("generate", "--cases", 2, "--seed", 3).stdout.splitlines() == lines[:2]


def test_the_python_api_replays_and_offers_every_name():
    (result,) = api.replay(CASES / "agree/cancellation.json", "control")
    assert result.ok and result.evidence == "native"
    assert all(hasattr(api, name) for name in api.__all__)


def test_the_commands_and_the_dashboard_import_no_torch():
    code = "import sys, fuzz.cli.main, fuzz.reports.dashboard; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

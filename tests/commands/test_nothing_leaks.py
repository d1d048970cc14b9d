"""A night, a merge and a report read only what is theirs to read, and publish nothing else."""

import base64
import gzip
import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from nights import BRANCH, Project, edit_sheet, find, git
from support import fuzz, fuzz_here, program, tensor

from fuzz.case.document import to_text
from fuzz.case.model import Finding
from fuzz.store.shards import Shard

MARK = "secret4711"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def marked_case(signature, **fields):
    finding = Finding("coreml", "9.0", "value", signature, signature, "neg", MARK, evidence="interpreter")
    return to_text(replace(program(f"t = neg({MARK})", **{MARK: tensor(2)}), finding=finding, **fields))


def marked_details(signature):
    return json.dumps({"signature": signature, "outcome": "value", "backend": "coreml", "program": MARK})


#: Marked text, by the path at which it lies beside our files.
FILES = {
    f"results/{MARK}.md": MARK,
    f"corpus/{MARK}.txt": MARK,
    "results/metrics.csv": f"run\n{MARK}\n",
    "results/.env": MARK,
    "corpus/.mine/d1.json": marked_case("d1"),
    "results/weights/model.bin": MARK,
    "results/details/keys.json": json.dumps({"key": MARK}),
    "results/pending/0000000000000000.json": json.dumps(MARK),
    "results/unstable/mine.json": marked_case("d2"),
    "results/steering/keys.json": json.dumps({MARK: "12"}),
    "results/runs/job.json": json.dumps({"run": MARK}),
    "results/running/job.json": json.dumps({"runs": [{"run": MARK}]}),
    "results/decisions/log.jsonl": json.dumps({"kind": MARK}),
    "corpus/of-a-model.json": marked_case("d3", origin="model"),
}
#: These are private only in a checkout, or make a merge refuse the folder.
CHECKOUT_FILES = {
    "corpus/ignored/d4.json": marked_case("d4"),
    "results/pending/2222222222222222.json": marked_case("d5"),  # ignored too
    "corpus/keys.json": json.dumps({MARK: 1}),
    "corpus/README.md": MARK,  # tracked
}
#: What is at the end of each link.
LINKS = {
    "corpus/d6.json": marked_case("d6"),
    "results/details/d7.json": marked_details("d7"),
    "results/pending/1111111111111111.json": marked_case("d8"),
    "results/steering/ttnn.json": json.dumps({MARK: [1, 2]}),
}
LINKED_FOLDER, PATH_UP, ABSOLUTE_PATH = "corpus/more", "a case's path that leads up", "a case's absolute path"
PLACES = [*FILES, *CHECKOUT_FILES, *LINKS, LINKED_FOLDER, PATH_UP, ABSOLUTE_PATH]


def plant(place, folder, outside):
    """`folder` holds corpus/ and results/, with the finding c1."""
    if place in FILES | CHECKOUT_FILES:
        write(folder / place, (FILES | CHECKOUT_FILES)[place])
    elif place in LINKS:
        (folder / place).parent.mkdir(exist_ok=True)
        (folder / place).symlink_to(write(outside / place, LINKS[place]))
    elif place == LINKED_FOLDER:
        (folder / place).symlink_to(write(outside / place / "d9.json", marked_case("d9")).parent)
    else:
        target, details = write(outside / "d10.json", marked_case("d10")), next(folder.glob("results/details/c1.*"))
        name = os.path.relpath(target, folder / "corpus") if place == PATH_UP else str(target)
        details.write_text(json.dumps(json.loads(details.read_text()) | {"case": name}))
        (folder / "corpus/c1.json").unlink(missing_ok=True)


def text_of(path):
    """With what the page holds compressed."""
    text = path.read_text(errors="replace")
    return text + "".join(
        gzip.decompress(base64.b64decode(pack)).decode() for pack in re.findall(r"H4sI[\w+/=]+", text)
    )


def published(repository):
    objects = subprocess.run(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=repository, capture_output=True)
    return objects.stdout.decode(errors="replace")


@settings(
    max_examples=3,
    deadline=None,
    database=None,
    derandomize=True,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(st.sets(st.sampled_from(PLACES), min_size=1), st.booleans(), st.booleans())
@example(set(PLACES), True, False)
@example(set(PLACES) - {ABSOLUTE_PATH}, False, True)
def test_marked_text_reaches_no_commit_and_no_output(places, tracked, committed):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        operator = (project := Project(root, tracked)).operator
        write(operator.folder / "corpus/README.md", "Cases")
        write(operator.folder / ".gitignore", f"summary.md\nweights/\nignored/\n.env\n{'2' * 16}.json\n")
        operator.commit()
        stranger = root / "stranger"
        for folder, planted in ((operator.folder, places), (stranger, places - CHECKOUT_FILES.keys())):
            find(Shard.at(folder), "c1", "a2").update()
            for place in sorted(planted):
                plant(place, folder, root / "outside")
        fuzz_here("merge", stranger / "results", cwd=operator.folder, status=0)  # describes every case that it reads
        if committed:
            operator.commit(push=False)

        runs = [
            fuzz_here("report", cwd=stranger, status=0),
            fuzz_here("merge", stranger, "--corpus", "new/corpus", "--results", "new/results", cwd=root, status=0),
            fuzz_here("nightly", "--from", stranger, "--push", cwd=operator.folder),
        ]

        assert project.rows()["a2"]["case"] == "a2.json"
        written = [stranger / "results/index.html", *filter(Path.is_file, (root / "new").rglob("*"))]
        written += [operator.folder / "results" / name for name in ("summary.md", "index.html", "junit.xml")]
        assert [path.name for path in written if MARK in text_of(path)] == []
        assert MARK not in published(project.origin)
        assert [done.args for done in runs if MARK in done.stdout + done.stderr] == []


@pytest.mark.parametrize("name", ["results", "results/details", "results/findings.csv", "corpus"])
def test_a_merge_refuses_a_link_in_the_place_of_one_of_our_names(tmp_path, name):
    find(Shard.at(tmp_path / "private"), "c1").update()
    edit_sheet(tmp_path / "private", "c1", note=MARK)
    find(Shard.at(tmp_path / "stranger"), "c1").update()
    path = tmp_path / "stranger" / name
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    path.symlink_to(tmp_path / "private" / name)
    assert "a link" in fuzz_here("merge", "stranger", cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "results").exists()


def test_a_token_in_gits_message_is_in_no_output_and_no_later_commit(tmp_path):
    operator = (project := Project(tmp_path)).operator
    find(Shard.at(tmp_path / "shard"), "c1").update()
    helper = write(tmp_path / "bin/git-remote-refusing", f'#!/bin/sh\necho "denied: $2, with {MARK}" >&2\nexit 1\n')
    helper.chmod(0o755)
    operator.git("remote", "set-url", "origin", f"refusing://user:{MARK}@example.invalid/fuzz")
    path = f"{helper.parent}{os.pathsep}{os.environ['PATH']}"
    refused = fuzz("nightly", "--from", tmp_path / "shard", "--push", cwd=operator.folder, status=125, PATH=path)
    assert "denied" in refused.stderr and MARK not in refused.stdout + refused.stderr
    assert "was not pushed" in (operator.folder / "results/summary.md").read_text()

    operator.git("remote", "set-url", "origin", project.origin)
    operator.night()
    assert "corpus/c1.json" in project.files()
    assert not re.search(f"{MARK}|denied", git(project.origin, "log", "--patch", BRANCH))

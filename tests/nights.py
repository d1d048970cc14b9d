"""Real nights on real repositories, with made-up findings in the place of a campaign."""

import contextlib
import io
import itertools
import subprocess
from dataclasses import replace
from datetime import datetime, timedelta

import pandas as pd
from support import program, tensor

from fuzz.api.nightly import Night
from fuzz.case.model import Finding
from fuzz.store.corpus import Corpus
from fuzz.store.results import Results
from fuzz.store.run_records import new_run_id
from fuzz.store.shards import Shard
from fuzz.store.triage import Triage
from fuzz.store.workspace import last_night

BRANCH = "fuzz-nightly"
_OPS = {"a": "neg", "b": "abs", "c": "exp", "d": "sin"}
_runs = itertools.count(1)


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "gc.auto=0", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


def find(folders, *signatures, version="9.0", size=2, plain_names=True):
    """A run that hits each once. A signature's first letter stands for its cause, and `c1` is in `c1.json`."""
    started = (datetime(2026, 1, 1) + timedelta(minutes=next(_runs))).isoformat() + "Z"
    results, corpus, run = Results(folders.results), Corpus(folders.corpus), new_run_id(started)
    for signature in signatures:
        op = _OPS[signature[0]]
        finding = Finding("coreml", version, "value", signature, signature[0], op, "wrong", evidence="interpreter")
        case = replace(program(f"t = {op}(x)", x=tensor(size)), finding=finding)
        results.describe(corpus.add(case, f"{signature}.json" if plain_names else ""))
    sightings = [{"run": run, "signature": signature, "hits": 1} for signature in signatures]
    results.save_run(run, runs=[{"run": run, "started": started, "backend": "coreml"}], sightings=sightings)
    return results


def edit_sheet(folder, signature, **cells):
    path = folder / "results/findings.csv"
    sheet = pd.read_csv(path, dtype=str, keep_default_na=False)
    for column, cell in cells.items():
        sheet.loc[sheet["signature"] == signature, column] = cell
    sheet.to_csv(path, index=False)


class Clone:
    def __init__(self, origin, folder, branch="main"):
        git(origin, "clone", "--quiet", "--template=", "--branch", branch, ".", folder)
        self.folder, self.folders = folder, Shard.at(folder)

    def git(self, *arguments):
        return git(self.folder, *arguments)

    def commit(self, push=True):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Change")
        if push:
            self.git("push", "--quiet", "origin", "HEAD")

    def open_night(self, commit=True):
        with contextlib.chdir(self.folder):
            return Night(self.folders.corpus, self.folders.results, BRANCH, commit)

    def night(self, *signatures, push=True, commit=True, shards=(), meanwhile=lambda work: None):
        with self.open_night(commit) as night:
            if not shards:
                find(work := night.begin(), *signatures)
                meanwhile(work)
            return night.finish(shards, push and commit)

    def triage(self):
        """As `fuzz triage` opens it."""
        with contextlib.chdir(self.folder):
            night, own = last_night(self.folders.results), Results(self.folders.results)
        return Triage(Results(night.results), own) if night else Triage(own)


class Project:
    """A bare origin whose main branch has the findings a1 and b1, and an operator's clone of it."""

    def __init__(self, folder, tracked=True):
        self.folder, self.origin, self._names = folder, folder / "origin.git", itertools.count()
        start = folder / "start"
        git(folder, "init", "--quiet", "--template=", "--initial-branch", "main", start)
        (start / ".gitignore").write_text("junit.xml\nshard.json\nsummary.md\n")
        if tracked:
            find(Shard.at(start), "a1", "b1").update()
        git(start, "add", ".")
        git(start, "commit", "--message", "Start")
        git(folder, "clone", "--quiet", "--template=", "--bare", start, self.origin)
        self.operator = self.clone()

    def clone(self, branch="main"):
        return Clone(self.origin, self.folder / f"clone{next(self._names)}", branch)

    def reviewer(self):
        return self.clone(BRANCH)

    def files(self):
        return set(git(self.origin, "ls-tree", "-r", "--name-only", BRANCH).split())

    def text(self, path):
        return git(self.origin, "show", f"{BRANCH}:{path}")

    def rows(self):
        sheet = pd.read_csv(io.StringIO(self.text("results/findings.csv")), dtype=str, keep_default_na=False)
        return sheet.set_index("signature").to_dict("index")

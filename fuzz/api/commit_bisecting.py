"""Finds the commit of a checkout that broke or fixed a case."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from fuzz.api.bisecting import Bisection, Release, ReleaseVerdict, on_release
from fuzz.api.cures import Change, record_cures
from fuzz.backends.library import Library
from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import Case
from fuzz.store.git import Git

NEEDS_A_CHECKOUT = "--commits needs a checkout of a backend in Python: name it, as in --backend coreml@PATH"
_DECIDED = {ReleaseVerdict.BAD, ReleaseVerdict.GOOD}


def each_commit(case: Case, path: Path | None, given: Spec, say: Callable[[str], None]) -> Iterator[Release]:
    """The commits that it tries, from HEAD back along first parents. Each is run from a copy; the checkout stays."""
    library = _checkout_of(given)
    git = Git(library.root)
    history = git.ask("log", "--first-parent", "--no-show-signature", "--format=%h %s", "HEAD", "--", *library.paths)
    if not history:
        raise BackendError(f"--commits: git knows no commit of {library.package} in {library.root}")
    commits = [line.partition(" ") for line in history.split("\n")]

    def run(age: int) -> Release:
        commit, _, subject = commits[age]
        with _at_commit(given, commit) as spec:
            tried = on_release(case, path, spec, say)
        problem = tried.problem.replace(str(spec.release), commit)
        return replace(tried, version=commit, problem=problem, subject=subject, age=age)

    return search(len(commits), run)


def record_fix(found: Bisection, given: Spec, corpus: Path, results: Path, say: Callable[[str], None]) -> int | None:
    """How many stored findings the commit that fixed the case cures. None unless one commit is known to have."""
    for older, newer in itertools.pairwise(found.releases):
        is_fix = newer.version == found.first_fixed and found.verdict(older) == ReleaseVerdict.BAD
        if is_fix and older.age == newer.age + 1:
            with _at_commit(given, older.version) as before, _at_commit(given, newer.version) as after:
                return record_cures(Change(newer.version, before, after), corpus, results, say, is_merged=True)
    return None


def _checkout_of(given: Spec) -> Library:
    library = resolve(given).library()
    if library is None or not library.is_checkout:
        raise BackendError(NEEDS_A_CHECKOUT)
    return library


@contextlib.contextmanager
def _at_commit(given: Spec, commit: str) -> Iterator[Spec]:
    library = _checkout_of(given)
    git = Git(library.root)
    with tempfile.TemporaryDirectory(prefix="fuzz-commit-") as folder:
        git.export(git.tree(commit, library.paths), Path(folder))
        yield replace(given, release=folder)


def search(count: int, run: Callable[[int], Release]) -> Iterator[Release]:
    """Goes back in doubling steps until the verdict changes, and then halves. 0 is the age of the newest commit."""
    tried: dict[int, Release] = {}
    age: int | None = 0
    while age is not None:
        tried[age] = run(age)
        yield tried[age]
        found = Bisection([tried[known] for known in sorted(tried, reverse=True)])
        age = _next_age({known: found.verdict(release) for known, release in tried.items()}, count)


def _next_age(verdicts: dict[int, ReleaseVerdict], count: int) -> int | None:
    """A commit that is neither good nor bad is passed over, as with `git bisect skip`."""
    if verdicts[0] not in _DECIDED:
        return None
    opposite = [age for age, verdict in verdicts.items() if verdict in _DECIDED - {verdicts[0]}]
    if not opposite:
        return None if max(verdicts) == count - 1 else min(2 * max(verdicts) + 1, count - 1)
    older = min(opposite)
    newer = max(age for age, verdict in verdicts.items() if verdict == verdicts[0] and age < older)
    between = (age for age in range(newer + 1, older) if age not in verdicts)
    return min(between, key=lambda age: abs(2 * age - newer - older), default=None)

"""`fuzz bisect --commits`: the search, on made-up histories."""

import pytest
from support import EXAMPLE, fuzz_here, program, tensor

from fuzz.api.bisecting import Bisection, Release
from fuzz.api.commit_bisecting import search
from fuzz.findings.result import Result


def bisected(history):
    """The oldest commit is first: g is good, b is bad, and ? does not load. A commit's name is its place."""

    def run(age):
        place = len(history) - 1 - age
        outcome, signature = ("error", "a-fault") if history[place] == "b" else ("agree", None)
        result = Result(program("t = relu(x)", x=tensor(2)), None, "coreml", "", "", outcome, signature=signature)
        return Release(str(place), None if history[place] == "?" else result, age=age)

    return Bisection(sorted(search(len(history), run), key=lambda release: -release.age))


@pytest.mark.parametrize(
    ("history", "first_bad", "first_fixed", "most_runs"),
    [
        ("g" * 70 + "b" * 30, "70", None, 10),
        ("b" * 2 + "g" * 98, "0", "2", 14),
        ("gg??bbbb", "4", None, 7),
        ("g" * 9, None, None, 5),
        ("bg?", None, None, 1),
    ],
)
def test_the_search_ends_at_the_commit_where_the_verdict_changes(history, first_bad, first_fixed, most_runs):
    found = bisected(history)
    assert (found.first_bad, found.first_fixed) == (first_bad, first_fixed)
    assert len(found.releases) <= most_runs


def test_commits_need_a_checkout():
    assert "needs a checkout" in fuzz_here("bisect", EXAMPLE, "--commits", status=2).stderr

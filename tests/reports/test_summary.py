from fuzz.reports.summary import headline
from fuzz.store.changes import Changes


def test_the_headline_counts_new_bugs_and_refusals_apart():
    bug, refusal = {"family": "a", "outcome": "error"}, {"family": "b", "outcome": "unsupported"}
    assert headline(Changes([bug], [], [], [])) == "Causes: 1 new, 0 regressed, 0 fixed, 0 known."
    assert headline(Changes([bug, bug, refusal], [], [], [])).endswith("known. New bugs: 1. New refusals: 1.")

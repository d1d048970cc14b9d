"""What is derived from the observations of one finding."""

from fuzz.store import observations
from fuzz.store.observations import Observations


def test_a_workaround_for_another_machines_case_is_not_shown_for_the_case_that_is_read(tmp_path, monkeypatch):
    times = (f"2027-01-01T00:00:0{second}Z" for second in range(9))
    monkeypatch.setattr(observations, "timestamp", lambda *_: next(times))
    ours, theirs = Observations(tmp_path / "ours"), Observations(tmp_path / "theirs")
    for store, program in ((ours, "neg(x)"), (theirs, "neg(y)")):
        store.add_first({"signature": "s", "program": program, "steps": 1})
        store.add_changes("s", {"remedy": f"for {program}"})
    theirs.add_changes("s", {"link": "https://example.com/1"})
    for path, signature in theirs.files().items():
        ours.copy(path, signature)
    details = ours.of("s")
    assert [details[key] for key in ("program", "remedy", "link")] == ["neg(x)", "for neg(x)", "https://example.com/1"]

import io

import pytest
from rich.console import Console

from fuzz.cli import replay


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_shows_that_a_case_is_being_judged_and_a_log_stays_clean(monkeypatch, is_terminal):
    screen = io.StringIO()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(replay, "err", Console(file=screen, force_terminal=is_terminal))
    assert list(replay._with_progress(iter([["first"], ["second"]]))) == [["first"], ["second"]]
    assert "Judging a case" in screen.getvalue() if is_terminal else screen.getvalue() == ""

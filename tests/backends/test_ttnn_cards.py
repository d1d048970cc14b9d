"""Our side of a machine with cards, and of the simulator. Files in a folder stand in for the driver's."""

import os

import pytest
from support import needs_backend, spec

from fuzz.backends.messages import DIED, Failure
from fuzz.backends.spec import BackendError
from fuzz.backends.ttnn import cards
from fuzz.backends.ttnn.backend import TTNN
from fuzz.backends.ttnn.cards import VISIBLE, claim_card, visible_cards
from fuzz.backends.ttnn.rules import RULES


@pytest.fixture(autouse=True)
def machine(monkeypatch, tmp_path):
    """A container that was given three of its host's cards, whose numbers are not in the order of their addresses."""
    monkeypatch.setattr(cards, "NODES", tmp_path / "dev")
    monkeypatch.setattr(cards, "SYSFS", tmp_path / "sys")
    monkeypatch.setattr(os, "environ", {name: value for name, value in os.environ.items() if name != VISIBLE})
    (cards.NODES / "by-id").mkdir(parents=True)
    for number, address in {"4": "0000:c1:00.0", "7": "0000:01:00.0", "10": "0000:41:00.0"}.items():
        (cards.NODES / number).touch()
        (tmp_path / address).mkdir()
        (cards.SYSFS / f"tenstorrent!{number}").mkdir(parents=True)
        (cards.SYSFS / f"tenstorrent!{number}/device").symlink_to(tmp_path / address)


def start_worker(users_value):
    os.environ.pop(VISIBLE, None)
    os.environ.update({} if users_value is None else {VISIBLE: users_value})
    claim_card()
    return os.environ[VISIBLE]


@pytest.mark.parametrize(
    ("users_value", "given"), [(None, ["0", "1", "2"]), ("2, 1,2", ["1", "2"]), ("c1:00.0", ["2"]), ("0,", ["0"])]
)
def test_each_worker_gets_the_index_of_a_card_that_the_user_allows(users_value, given):
    assert [start_worker(users_value) for _ in given] == given
    with pytest.raises(RuntimeError, match="in use"):
        start_worker(users_value)


def test_without_addresses_cards_are_in_the_order_of_their_numbers(monkeypatch, tmp_path):
    assert [node.name for node in visible_cards().values()] == ["7", "10", "4"]
    monkeypatch.setattr(cards, "SYSFS", tmp_path / "none")
    assert [node.name for node in visible_cards().values()] == ["4", "7", "10"]


@pytest.mark.parametrize(("users_value", "message"), [("7", "names 7.*0 to 2"), ("all", "names all"), ("", "is empty")])
def test_a_value_that_names_no_card_is_refused(users_value, message):
    os.environ[VISIBLE] = users_value
    with pytest.raises(BackendError, match=message):
        visible_cards()


@needs_backend("ttnn:mode=mock")
def test_a_run_has_as_many_workers_as_the_user_allows_cards():
    os.environ[VISIBLE] = "0,2"
    assert TTNN().status(spec("ttnn:mode=device")).max_jobs == 2
    os.environ[VISIBLE] = "9"
    status = TTNN().status(spec("ttnn:mode=device"))
    assert not status.ready and "names 9" in status.advice


@pytest.mark.parametrize(
    ("log", "outcome"),
    [
        ("[812] ERROR: AssertionFailure: tensix_step: bank < 2", "unchecked"),
        ("[0] ERROR: SystemError: libttsim_init: mmap failed", "unchecked"),
        ("[0] ERROR: ConfigurationError: libttsim_init", "unchecked"),
        ("[90] ERROR: UnsupportedFunctionality: tensix_sfploadmacro", "unchecked"),
        ("[90] ERROR: UndefinedBehavior: tensix_unpacr: misaligned", None),
        ("SystemError: error return without exception set", None),
    ],
)
def test_only_the_simulators_own_faults_are_unchecked(log, outcome):
    failure = Failure(DIED, "Exit1", log)
    assert next((rule.outcome for rule in RULES if rule.matches(failure)), None) == outcome

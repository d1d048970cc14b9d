"""How the driver chooses cases, on made-up streams."""

import random
from collections import Counter

import pytest
from support import spec

from fuzz.backends.spec import Spec
from fuzz.campaign.events import Plan
from fuzz.campaign.loop import run_campaign
from fuzz.campaign.sharing import Sharing, worth_of
from fuzz.campaign.targeted_sampler import TargetedSampler
from fuzz.case.outcomes import Outcome
from fuzz.findings.facts import Facts, Oddity
from fuzz.runner.aim import Aim, Choice, Edit, Mark, Menu
from fuzz.runner.drawing import case_for, drawn, menu_for
from fuzz.runner.replies import Probed

THEMES = {"chain": 50, **{f"idiom {number}": 1 for number in range(50)}}
MENU = Menu(THEMES, frozenset({"add", "pad", "relu"}), {"precision": {"fp32": 7, "fp16": 1}})


def play(sharing, cases, worth, seconds):
    for _ in range(cases):
        choice = sharing.choose()
        sharing.spent(choice, seconds.get(choice.theme, 1))
        if choice.theme in worth:
            sharing.earned(choice, worth[choice.theme])
    return sharing.shares()


def test_shares_follow_the_worth_of_a_second_and_keep_a_floor():
    sharing = Sharing(dict.fromkeys(("quick", "slow", "dry", "trifling"), 1), 0)
    shares = play(sharing, 500, {"quick": 1, "slow": 1, "trifling": 0.05}, {"slow": 3})
    assert shares["quick"] > shares["slow"] > shares["trifling"] > 1 / 8 < shares["dry"]
    assert sum(shares.values()) == pytest.approx(1)
    later = play(sharing, 2000, {"dry": 1}, {})
    assert later["dry"] > 2 * later["quick"]


def test_without_new_causes_the_starting_shares_hold():
    assert play(Sharing({"a": 3, "b": 1}, 0), 200, {}, {"b": 9}) == pytest.approx({"a": 0.75, "b": 0.25})


def test_silent_and_ordinary_causes_are_worth_most():
    def worth(outcome, *oddities):
        return worth_of(outcome, Facts("add", outcome, "", oddities=oddities))

    assert worth(Outcome.VALUE) > worth(Outcome.ERROR) > worth(Outcome.VALUE, Oddity.EMPTY) > worth(Outcome.UNSUPPORTED)


def late_hits(aim, reaches):
    """Which marks the last 500 of 1,500 cases reach, and with which precision."""
    sampler, source, late = TargetedSampler(aim, MENU, 0), random.Random(0), Counter()
    for index in range(1500):
        choice = sampler.choose()
        options = {"precision": source.choices(["fp32", "fp16"], [7, 1])[0], **choice.options}
        ops = ["add", choice.op or ("pad" if choice.theme == "chain" and source.random() < 0.03 else "relu")]
        marks = reaches(choice.theme, ops, options["precision"], source.random())
        sampler.note(choice, Probed(Outcome.AGREE, seconds=1, ops=ops, options=options), marks)
        late.update([*marks, options["precision"]] if index >= 1000 else ())
    return late


def test_the_sampler_finds_the_theme_of_each_goal_and_keeps_the_options_varied():
    def reaches(theme, ops, precision, luck):
        return [Mark(name) for name, needed in (("a", "idiom 7"), ("b", "idiom 9")) if theme == needed and luck < 0.6]

    late = late_hits(Aim(("a", "b")), reaches)
    assert min(late[Mark("a")], late[Mark("b")]) > 70 and 20 < late["fp16"] < 120


def test_the_sampler_finds_the_op_and_the_option_that_a_line_needs():
    entered, line = Mark("helper", "a.py"), Mark("helper", "a.py", 3)

    def reaches(theme, ops, precision, luck):
        if "pad" not in ops:
            return []
        return [entered, line] if precision == "fp16" else [entered]

    assert late_hits(Aim(edits=(Edit("a.py", "helper", range(1, 5), (range(3, 4),)),)), reaches)[line] > 100


def test_a_case_depends_on_its_seed_index_and_choice_alone():
    given = Spec("control")
    first, second = list(menu_for(given, ()).themes)[:2]
    case = drawn(given, 1, 5, choice=Choice(first))
    assert drawn(given, 1, 5, choice=Choice(second)) != case == drawn(given, 1, 5, choice=Choice(first))
    assert drawn(given, 1, 5)[0] == case_for(given, 1, 5, ())
    with_op, its_spec = drawn(given, 1, 5, choice=Choice(op="tanh", options={"precision": "bf16"}))
    assert "tanh" in [step.name for step in with_op.steps] and its_spec.options["precision"] == "bf16"


def test_a_campaign_tells_its_themes_of_a_new_cause_once(tmp_path, monkeypatch):
    earned = []
    monkeypatch.setattr(Sharing, "earned", lambda sharing, choice, worth: earned.append(choice.theme))
    plan = Plan((spec("control:fault=raise,op=add"),), tmp_path / "corpus", tmp_path / "results", seed=1, cases=60)
    (tally,) = list(run_campaign(plan))[-1].tallies
    assert len(tally.themes) > 3 and tally.outcomes["error"] > len(earned)
    assert len(earned) == len({finding.family for finding in tally.new}) > 0

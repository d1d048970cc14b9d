import pytest

from fuzz.findings.facts import Condition, Need, Oddity
from fuzz.findings.trait_words import describes_operand, need_words, oddity_words, trait_words


def test_every_condition_and_oddity_has_words_of_its_own():
    assert len({need_words(Need(condition, "x")) for condition in Condition}) == len(Condition)
    assert len(set(map(oddity_words, Oddity))) == len(Oddity)


def test_one_property_has_the_same_words_under_each_of_its_names():
    assert trait_words("rank0") == need_words(Need(Condition.RANK_0)) == oddity_words(Oddity.RANK_0)


@pytest.mark.parametrize(
    ("trait", "words"),
    [("dtype", "`dtype`"), ("rounding_mode_floor", '`rounding_mode="floor"`'), ("padding_idx", "`padding_idx`")],
)
def test_any_other_trait_is_an_argument(trait, words):
    assert trait_words(trait) == words
    assert not describes_operand(trait)

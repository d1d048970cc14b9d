"""A model's elements are judged one by one."""


def test_a_mask_hides_no_fault_beside_it(attempt):
    (cause,) = attempt("masks.py:fault_beside_a_mask", "coreml:frontend=export").causes
    assert (cause.result.outcome, cause.result.culprit) == ("value", "sub")


def test_a_few_random_elements_are_not_called_rounding(attempt):
    found = attempt("masks.py:partly_random")
    assert (found.result.outcome, found.causes) == ("unchecked", [])
    assert found.accuracy[0].judged == 7 / 8

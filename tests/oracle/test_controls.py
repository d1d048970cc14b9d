"""Small seeded versions of the false-alarm and blindness benchmarks."""

import pytest
from benchmarks.blindness import measure
from benchmarks.common import campaign


@pytest.mark.parametrize("gradients", ["no", "yes"])
def test_right_arithmetic_raises_no_alarm(gradients):
    done = campaign(f"control:gradients={gradients}", seed=5, cases=200)
    assert done.found == []
    assert done.tally.suspicions <= 1
    assert done.tally.outcomes["agree"] > 160


@pytest.mark.parametrize("fault", ["scale", "element", "axis", "backward"])
def test_an_injected_fault_is_caught(fault):
    counts = measure(fault, "fp32", cases=50, seed=5)
    assert counts["moved"] > 15
    assert counts["caught"] >= 0.9 * counts["moved"]

"""A printed program must show its fault with none of our code. The `reproducers` benchmark runs the whole corpus."""

import pytest
from benchmarks.reproducers import shows_its_fault
from support import CASES, EXAMPLE, ROOT, fuzz, is_ready, needs

from fuzz.case.reading import read_case

SAMPLE = [
    "known/mul-add-widens-channel",
    "known/int-floor-divide",
    "known/stack-then-split",
    "known/sub-ignores-alpha",
    "other/libtorch-max-of-equals",
    pytest.param("other/ttnn-transpose-vector", marks=pytest.mark.skipif(not is_ready("ttnn"), reason="no ttnn")),
]


@pytest.mark.parametrize("name", SAMPLE)
def test_a_python_reproducer_shows_its_fault(examiner, name):
    assert shows_its_fault(examiner, read_case(CASES / f"{name}.json")) == ""


@needs("`fuzz backends --install burn`", is_ready("burn"))
def test_a_rust_reproducer_builds_and_shows_its_fault(examiner):
    assert shows_its_fault(examiner, read_case(min(ROOT.glob("corpus/burn-gradient-*.json")))) == ""


def test_a_report_has_what_maintainers_ask_for():
    report = fuzz("repro", EXAMPLE, "--issue", status=0).stdout
    for part in ("## Expected", "## Actual", "```python", "fuse_elementwise_to_batchnorm", "coreml 9.0", "evaluator"):
        assert part in report
    assert "torch.ops" not in report and "fuzz" not in report

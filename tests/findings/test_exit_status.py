import pytest

from fuzz.findings.exit_status import Answer, Check, exit_status

PASSED, FAILED, EXCUSED, MISSED, REFUSED = Answer


@pytest.mark.parametrize(
    ("checks", "status"),
    [
        ([], 125),
        ([Check(PASSED)], 0),
        ([Check(EXCUSED)], 125),
        ([Check(PASSED), Check(EXCUSED)], 0),
        ([Check(PASSED), Check(MISSED)], 125),
        ([Check(PASSED, "coreml"), Check(EXCUSED, "ttnn")], 125),
        ([Check(PASSED, "coreml"), Check(EXCUSED, "ttnn"), Check(PASSED, "ttnn")], 0),
        ([Check(PASSED, "coreml"), Check(EXCUSED)], 0),
        ([Check(MISSED), Check(FAILED)], 1),
        ([Check(FAILED), Check(REFUSED)], 2),
    ],
)
def test_status_0_needs_evidence_for_every_subject(checks, status):
    assert exit_status(checks) == status

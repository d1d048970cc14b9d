"""Results say which of a backend's kernels ran."""

import pytest
from support import needs_backend, program, slow, spec, tensor

from fuzz.case.document import to_text
from fuzz.diagnose.identify import replay
from fuzz.diagnose.investigate import investigate
from fuzz.reports.details import record_of


@needs_backend("executorch", "executorch@1.4.1")
@pytest.mark.parametrize("backend", ["executorch", slow("executorch@1.4.1")])
def test_executorch_tells_its_optimised_kernels_from_the_portable_ones(examiner, backend):
    case = program("a = exp(x); b = sin(a); t = sum.dim_IntList(b, [0])", x=tensor(3))
    kernels = replay(examiner, case, spec(backend)).kernels
    assert kernels == ("exp.out (optimised)", "sin.out (portable)", "sum.IntList_out (optimised)")


@pytest.mark.usefixtures("fake_backend")
def test_a_crash_keeps_its_kernels_in_the_case_the_record_and_the_report(examiner):
    found = investigate(examiner, program("t = exp(x)", x=tensor(3)), spec("fake:crashes=exp,kernel=quick_exp"))
    record = record_of(examiner, found)
    assert (record.signature.startswith("fake-crash-exp"), record.kernels) == (True, ("quick_exp",))
    assert '"kernels": ["quick_exp"]' in to_text(found.case) and "- Kernels: `quick_exp`" in record.report


@pytest.mark.usefixtures("fake_backend")
def test_a_crash_is_not_given_the_kernels_of_an_earlier_case(examiner):
    case = program("t = exp(x)", x=tensor(3))
    assert examiner.examine(case, spec("fake:kernel=quick_exp")).outcome == "agree"
    verdict = examiner.examine(case, spec("fake:crashes=exp"), twice=False)
    assert (verdict.outcome, verdict.kernels) == ("crash", ())

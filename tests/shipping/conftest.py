import contextlib
import signal

import pytest
from support import ROOT

from fuzz.backends.spec import Spec
from fuzz.diagnose.examiner import Examiner
from fuzz.runner.models import Models


@pytest.fixture
def attempt():
    """Does in this process what a runner does, which spares each test the seconds of importing torch."""
    with contextlib.closing(Examiner()) as examiner:
        models = Models(examiner, lambda news: None)

        def run(target, backend="coreml:frontend=trace", strict=False, package=""):
            target = str(ROOT / "tests/models" / target)
            (spec,) = models.specs_for(target, [Spec.parse(backend)], str(package))
            return models.survey(target, spec, strict, str(package))

        yield run
    signal.setitimer(signal.ITIMER_PROF, 0)

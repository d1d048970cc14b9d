import contextlib
import signal

import pytest
from support import ROOT

from fuzz.backends.spec import Spec
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.records import ModelFile
from fuzz.diagnose.survey import survey
from fuzz.runner.models import ModelCache, model_specs


@pytest.fixture
def attempt():
    """Does in this process what a runner does, which spares each test the seconds of importing torch."""
    with contextlib.closing(Examiner()) as examiner:
        models = ModelCache(examiner, lambda news: None)

        def run(target, backend="coreml:frontend=trace", strict=False, package="", min_snr=None):
            file = ModelFile(str(ROOT / "tests/models" / target), str(package), min_snr)
            (spec,) = model_specs(file, [Spec.parse(backend)])
            source = models.source(file, spec)
            return survey(examiner, source.case, spec, source, strict)

        yield run
    signal.setitimer(signal.ITIMER_PROF, 0)

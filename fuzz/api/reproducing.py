"""A case as a standalone program, or as a bug report."""

from collections.abc import Sequence
from pathlib import Path

from fuzz.api.selection import specs_for
from fuzz.backends.registry import status_of
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import CaseError
from fuzz.case.reading import located, read_case
from fuzz.runner.client import Runner, RunnerDied
from fuzz.runner.tasks import Reproduce


def reproducer(path: Path, named: Sequence[Spec], as_issue: bool) -> tuple[str, str]:
    """The text, and a warning if the case does not fail here. A report is written only for a failure that was seen."""
    case = read_case(path)
    try:
        specs = specs_for(case, named)
        if len(specs) != 1:
            raise BackendError(f"{path}: a reproducer is for one backend; name it with --backend")
        with Runner() as runner:
            verdict, text = runner.run(Reproduce(case, specs[0], as_issue))
    except (CaseError, RunnerDied) as error:
        raise located(path, CaseError(str(error))) from None
    status = status_of(specs[0])
    said = ": ".join(filter(None, [verdict.outcome, verdict.detail, status.caveat]))
    return (
        text,
        "" if verdict.is_finding() else f"{path} does not fail on {specs[0].name} {status.version} here ({said})",
    )

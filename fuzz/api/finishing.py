"""Writes the remedies and the reports that campaigns left for later."""

from collections.abc import Iterator, Sequence

from fuzz.backends.registry import backend_names, ready_backends, resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.campaign.unfinished import Unfinished
from fuzz.case.model import CaseError
from fuzz.runner.client import Runner, RunnerDied
from fuzz.store.results import Results


def finish(causes: Sequence[Unfinished], results: Results) -> Iterator[str]:
    """Stores each as soon as it is finished. Yields, for each in turn, why it was not, or else an empty string."""
    ready = tuple(ready_backends())
    with Runner() as runner:
        for unfinished in causes:
            record, given = unfinished.record, Spec(unfinished.record.backend_name)
            status = resolve(given).status() if given.name in backend_names() else None
            spec = unfinished.spec_on(given, status) if status and status.ready else None
            if spec is None:
                yield f"found on {given.name} {record.version} ({record.evidence}); a run on that writes the rest"
                continue
            try:
                finished = runner.session().finish(unfinished.case, spec, record, unfinished.others_among(ready))
            except (BackendError, CaseError, RunnerDied) as error:
                yield str(error).partition("\n")[0]
                continue
            if finished:
                results.finish(finished)
            yield "" if finished else "the case no longer fails as recorded"

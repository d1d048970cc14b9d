"""The conformance check that any backend can run on itself."""

from fuzz.api.selection import as_specs
from fuzz.backends.spec import BackendError, Spec
from fuzz.runner.client import Runner


def check_backend(backend: str | Spec, cases: int = 30) -> list[str]:
    """The ways in which a backend's declaration or worker breaks the protocol. Its library's bugs do not count."""
    if cases < 1:
        raise ValueError(f"cases must be a positive number, not {cases}")
    spec = as_specs(backend)[0]
    with Runner() as runner:
        try:
            return runner.session().check_backend(spec, cases)
        except BackendError as error:
            return [str(error)]

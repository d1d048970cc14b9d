"""Which backends a case runs on, and with which options."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fuzz.backends.registry import backend_names, complete, prepare, ready_backends, resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import Case, CaseError

Backends = str | Spec | Iterable[str | Spec] | None


def as_specs(backends: Backends) -> list[Spec]:
    named = [backends] if isinstance(backends, (str, Spec)) else list(backends or ())
    return [spec if isinstance(spec, Spec) else prepare(spec, lambda line: None) for spec in named]


def only_local(spec: Spec) -> Spec:
    """The spec with only the options that describe this machine."""
    options = resolve(spec).options()
    return replace(spec, options={key: value for key, value in spec.options.items() if options[key].local})


def specs_for(case: Case, named: Sequence[Spec], everywhere: bool = False) -> list[Spec]:
    """Each option comes from the flag, else from the case, else from its default. A case never selects a release."""
    try:
        recorded = Spec.parse(case.finding.backend) if case.finding and case.finding.backend else None
        chosen = list(named) or ([Spec(recorded.name)] if recorded else [])
        if everywhere or not chosen:
            chosen += [ready for ready in ready_backends() if ready.name not in {spec.name for spec in chosen}]
        return [
            complete(spec, recorded.options if recorded and recorded.name == spec.name else None)
            if spec.name in backend_names()
            else spec
            for spec in chosen
        ]
    except BackendError as error:
        raise CaseError(f"finding: {error}") from None

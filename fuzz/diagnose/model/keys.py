"""Refuses a key of a model's dict that no backend takes. A misspelt one would leave a default in force."""

import contextlib
import difflib
from collections.abc import Iterable, Sequence
from typing import Any

from fuzz.backends.registry import ResolvedBackend, backend_names, find_backend
from fuzz.backends.spec import BackendError
from fuzz.case.model import CaseError
from fuzz.eager.models import AFTER, EXAMPLES, PACKAGE

#: Options of the check itself, which people may look for in the dict.
_ELSEWHERE = {
    "min_snr": "--min-snr",
    "backend": "--backend",
    "frontend": "--backend coreml:frontend=...",
    "fix": "--fix",
}


def require_known_keys(keys: Iterable[Any], chosen: Sequence[ResolvedBackend]) -> None:
    """One dict may serve several backends, so a key that any of them takes is allowed, chosen or not."""
    converters = [backend.declared for backend in chosen if backend.declared.takes_models]
    if any(backend.interface({}).arguments is None for backend in converters):
        return
    known = {AFTER, EXAMPLES, PACKAGE}
    for name in backend_names():
        with contextlib.suppress(BackendError):
            known.update(find_backend(name).interface({}).arguments or ())
    for key in keys:
        if key in known:
            continue
        if key in _ELSEWHERE:
            advice = f"give it as {_ELSEWHERE[key]}"
        elif close := difflib.get_close_matches(str(key), known, 1) or [
            name for name in sorted(known) if name.endswith(f"_{key}")
        ]:
            advice = f'did you mean "{close[0]}"?'
        else:
            advice = f"the keys are {', '.join(sorted(known))}"
        raise CaseError(f'no converter takes the argument "{key}"; {advice}')

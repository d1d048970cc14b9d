"""Finds backends by name, ours and anyone else's alike, and fills in their options."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from fuzz.backends.protocol import Backend, Status
from fuzz.backends.spec import BackendError, Spec
from fuzz.environments.cache import InstallError

GROUP = "fuzz.backends"


@functools.cache
def _entries() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=GROUP)}


def backend_names() -> list[str]:
    return sorted(_entries())


@functools.cache
def find_backend(name: str) -> Backend:
    if name not in _entries():
        raise BackendError(f'there is no backend "{name}" (known: {", ".join(backend_names())})')
    try:
        backend: Backend = _entries()[name].load()()
    except Exception as error:
        raise BackendError(f'the backend "{name}" does not load: {type(error).__name__}: {error}') from None
    return backend


def complete(spec: Spec, fallback: Mapping[str, str] | None = None) -> Spec:
    """The spec with every option: its own, else the fallback's (a case's, say), else the default."""
    declare = find_backend(spec.name).options
    options, given = declare(spec), dict(spec.options)
    if fallback:  # an option may exist only beside some choice of another
        borrowed = {key: value for key, value in fallback.items() if key not in options or not options[key].local}
        there, options = (declare(replace(spec, options=each)) for each in (borrowed, borrowed | given))
        given = {key: value for key, value in borrowed.items() if key in options or key not in there} | given
    for key, value in given.items():
        if key not in options:
            raise BackendError(f'{spec.name} has no option "{key}" (it has: {", ".join(options) or "none"})')
        if options[key].choices and value not in options[key].choices:
            raise BackendError(
                f'{spec.name}: {key} cannot be "{value}" (choose from {", ".join(options[key].choices)})'
            )
        try:
            if grammar := options[key].grammar:
                grammar.parts(value)
        except BackendError as error:
            raise BackendError(f"{spec.name}: {key}: {error}") from None
    values = {key: given.get(key, option.default) for key, option in options.items()}
    return replace(spec, options={key: value for key, value in values.items() if value})


def status_of(spec: Spec) -> Status:
    return find_backend(spec.name).status(complete(spec))


def compiles_slowly(spec: Spec) -> bool:
    return find_backend(spec.name).profile(spec).reuse > 0


def require_ready(spec: Spec) -> Status:
    status = status_of(spec)
    if not status.ready:
        raise BackendError(f"{replace(spec, options={})} is not ready: {status.advice}")
    return status


def prepare(text: str, say: Callable[[str], None], install: bool = False) -> Spec:
    """A backend as the command line names it, made ready. Naming a release is asking for it to be installed."""
    spec = Spec.parse(text)
    backend = find_backend(spec.name)
    try:
        if spec.release == "latest":
            spec = replace(spec, release=([None, *backend.releases()])[-1])
        elif spec.release and Path(spec.release).expanduser().is_dir():
            spec = replace(spec, release=str(Path(spec.release).expanduser().resolve()))
        if (install or spec.release) and not status_of(spec).ready:
            backend.install(spec, say)
    except InstallError as error:
        raise BackendError(f"{text} does not install: {error}") from None
    require_ready(spec)
    return spec


def ready_backends() -> list[Spec]:
    """Those that commands use when none is named. One that does not load is left to `fuzz backends` to explain."""
    ready = []
    for name in backend_names():
        try:
            if find_backend(name).by_default and status_of(Spec(name)).ready:
                ready.append(Spec(name))
        except BackendError:
            continue
    return ready


def unready_advice() -> list[str]:
    """One line for each backend that commands would use if it were ready."""
    lines = []
    for name in backend_names():
        try:
            if find_backend(name).by_default:
                require_ready(Spec(name))
        except BackendError as error:
            lines.append(str(error))
    return lines

"""Finds backends by name, built in or from plugins, and binds each to its options."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from fuzz.backends.fix_code import FixCode
from fuzz.backends.library import Library
from fuzz.backends.protocol import Ability, Arithmetic, Backend, Launch, Option, Stage, Status
from fuzz.backends.spec import BackendError, Spec
from fuzz.backends.versions import of_checkout
from fuzz.case.model import Case
from fuzz.case.profile import Profile
from fuzz.case.remedy import Change, Setting
from fuzz.environments.cache import InstallError
from fuzz.environments.python import Environment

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
    """The spec with every option: its own, else the fallback's (such as a case's), else the default."""
    declare = find_backend(spec.name).options
    options, given = declare(spec), dict(spec.options)
    if fallback:  # which options exist may depend on the value of another option
        borrowed = {key: value for key, value in fallback.items() if key not in options or not options[key].local}
        recorded = declare(replace(spec, options=borrowed))
        options = declare(replace(spec, options=borrowed | given))
        given = {key: value for key, value in borrowed.items() if key in options or key not in recorded} | given
    for key, value in given.items():
        if key not in options:
            raise BackendError(f'{spec.name} has no option "{key}" (it has: {", ".join(options) or "none"})')
        if options[key].choices and value not in options[key].choices:
            raise BackendError(
                f'{spec.name}: {key} cannot be "{value}" (choose from {", ".join(filter(None, options[key].choices))})'
            )
        try:
            if grammar := options[key].grammar:
                grammar.parts(value)
        except BackendError as error:
            raise BackendError(f"{spec.name}: {key}: {error}") from None
    values = {key: given.get(key, option.default) for key, option in options.items()}
    return replace(spec, options={key: value for key, value in values.items() if value})


@functools.lru_cache(maxsize=1024)
def _is_complete(name: str, release: str | None, options: tuple[tuple[str, str], ...]) -> bool:
    """Cached, since every case asks. The defaults are not cached, since installing something can change them."""
    return tuple(complete(Spec(name, release, dict(options))).options.items()) == options


@dataclass(frozen=True)
class ResolvedBackend:
    """A backend together with its release and options. The rest of the package uses backends through this.

    Each method calls the method of `Backend` with the same name, and passes the complete spec.
    """

    declared: Backend  # for what does not depend on the options, such as `rules` and `takes_models`
    given: Spec  # as it was written, so options may be missing

    def __reduce__(self) -> tuple[Callable[[Spec], "ResolvedBackend"], tuple[Spec]]:
        """Another process looks the backend up by name, so a plugin's object need not be picklable."""
        return resolve, (self.given,)

    @property
    def name(self) -> str:
        return self.given.name

    @functools.cached_property
    def spec(self) -> Spec:
        """With a value for every option. Raises `BackendError` if a given option is unknown or has a bad value."""
        if _is_complete(self.given.name, self.given.release, tuple(self.given.options.items())):
            return self.given
        return complete(self.given)

    def with_options(self, options: Mapping[str, str]) -> "ResolvedBackend":
        """An empty value returns its option to the default."""
        return replace(self, given=self.spec.with_options(options))

    def options(self) -> Mapping[str, Option]:
        """The options that exist. It does not validate the given ones, so it also works for an outdated spec."""
        return self.declared.options(self.given)

    def status(self) -> Status:
        status = self.declared.status(self.spec)
        is_checkout = self.given.release and Path(self.given.release).is_absolute()  # as `prepare` leaves a folder
        return replace(status, version=of_checkout(status.version)) if is_checkout and status.version else status

    def require_ready(self) -> Status:
        status = self.status()
        if not status.ready:
            raise BackendError(f"{replace(self.given, options={})} is not ready: {status.advice}")
        return status

    def launch(self) -> Launch:
        return self.declared.launch(self.spec)

    def one_for_each_launch(self) -> list["ResolvedBackend"]:
        """For each kind of worker that a campaign needs, the backend with the one option, if any, that selects it."""
        choices = [
            {key: choice}
            for key, option in self.options().items()
            if key not in self.given.options
            for choice in itertools.compress(option.choices, option.weights)
        ]
        found: dict[Launch, ResolvedBackend] = {}
        for choice in [{}, *choices]:
            backend = replace(self, given=self.given.with_options(choice))
            found.setdefault(backend.launch(), backend)
        return list(found.values())

    def cached_release(self) -> Environment | None:
        return self.declared.cached_release(self.spec)

    def abilities(self) -> frozenset[Ability]:
        return self.declared.abilities(self.spec)

    def stages(self) -> Sequence[Stage]:
        return self.declared.stages(self.spec)

    def library(self) -> Library | None:
        return self.declared.library(self.spec)

    def tested_torch(self) -> str | None:
        return self.declared.tested_torch(self.spec)

    def profile(self) -> Profile:
        return self.declared.profile(self.spec)

    def compiles_slowly(self) -> bool:
        return self.profile().reuse > 0

    def arithmetic(self, case: Case) -> Arithmetic:
        return self.declared.arithmetic(case, self.spec)

    def trivial_case(self) -> Case:
        return self.declared.trivial_case(self.spec)

    def remedies(self, outcome: str, graph_pass: str) -> list[Setting]:
        return self.declared.remedies(self.spec, outcome, graph_pass)

    def with_setting(self, options: Mapping[str, str]) -> "ResolvedBackend":
        return replace(self, given=self.declared.with_setting(self.spec, options))

    def op_remedies(self, ops: Callable[[], Sequence[str]]) -> list[Setting]:
        return self.declared.op_remedies(self.spec, ops)

    def range_remedies(self, script: Path, min_snr: float) -> Iterable[Setting]:
        return self.declared.range_remedies(self.spec, script, min_snr)

    def fix_code(self, own: Mapping[str, str], changes: Sequence[Change]) -> FixCode | None:
        return self.declared.fix_code(self.spec, own, changes)

    def capture_method(self) -> str:
        return self.declared.capture_method(self.spec)

    def model_options(self, settings: Mapping[str, str]) -> list[dict[str, str]]:
        """Passes the given spec, since the answer depends on which options the user left open."""
        return self.declared.model_options(self.given, settings)


def resolve(spec: Spec) -> ResolvedBackend:
    return ResolvedBackend(find_backend(spec.name), spec)


def prepare(text: str, say: Callable[[str], None], install: bool = False) -> Spec:
    """Parses a backend from the command line, and checks that it is ready. A named release is installed first."""
    spec = Spec.parse(text)
    backend = find_backend(spec.name)
    try:
        if spec.release == "latest":
            spec = replace(spec, release=([None, *backend.releases()])[-1])
        elif spec.release and Path(spec.release).expanduser().is_dir():
            spec = replace(spec, release=str(Path(spec.release).expanduser().resolve()))
        if (install or spec.release) and not resolve(spec).status().ready:
            backend.install(spec, say)
    except InstallError as error:
        raise BackendError(f"{text} does not install: {error}") from None
    resolve(spec).require_ready()
    return spec


def ready_backends() -> list[Spec]:
    """The backends that commands use when none is named. It skips any that fails to load; `fuzz backends` says why."""
    ready = []
    for name in backend_names():
        try:
            if find_backend(name).by_default and resolve(Spec(name)).status().ready:
                ready.append(Spec(name))
        except BackendError:
            continue
    return ready


def ready_converters() -> list[Spec]:
    """Those of the ready backends that convert models. Raises `BackendError` if there is none."""
    if converters := [spec for spec in ready_backends() if find_backend(spec.name).takes_models]:
        return converters
    problem = "no backend that converts models is ready. Install one, or name another with --backend."
    raise BackendError("\n".join([problem, *unready_advice(converters_only=True)]))


def package_suffixes() -> set[str]:
    """The file suffixes of the converted models that the backends read. It skips any backend that fails to load."""
    suffixes = set()
    for name in backend_names():
        with contextlib.suppress(BackendError):
            suffixes.add(find_backend(name).package_suffix)
    return suffixes - {""}


def unready_advice(converters_only: bool = False) -> list[str]:
    """One line for each backend that commands would use if it were ready."""
    lines = []
    for name in backend_names():
        try:
            if find_backend(name).by_default and (find_backend(name).takes_models or not converters_only):
                resolve(Spec(name)).require_ready()
        except BackendError as error:
            lines.append(str(error))
    return lines

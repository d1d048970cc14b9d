"""Loads a user's model where each backend will convert it.

A release in the cache may bring its own torch or NumPy. The runner that loads the model then has them too, so eager and
the backend start from the same weights, and the model's file may import the backend's library.
"""

from collections.abc import Iterator, Sequence

from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec, UnreadPackage
from fuzz.case.model import CaseError
from fuzz.diagnose.records import ModelFile
from fuzz.environments.cache import InstallError
from fuzz.environments.overlay import Overlay, overlay_for
from fuzz.runner.client import Runner, RunnerDied


class NotLoaded(Exception):
    """The model loads for some backends, which have been tried, but not for others."""


def specs_in_turn(runner: Runner, model: ModelFile, backends: Sequence[Spec], until: float) -> Iterator[Spec]:
    """Every way in which the model is to be tried. When one is yielded, the runner is in its backend's environment."""
    failures: dict[str, CaseError] = {}
    loaded = False
    for overlay, group in _by_environment(model, backends).items():
        runner.move_to(overlay)
        try:
            specs = runner.session(until=until).load_model(model, tuple(group))
        except UnreadPackage:
            continue
        except (CaseError, RunnerDied) as error:
            failures[", ".join(dict.fromkeys(backend.name for backend in group))] = explained(error, overlay)
        else:
            loaded = True
            yield from specs
    if not loaded:
        raise next(iter(failures.values()), UnreadPackage())
    if failures:
        reasons = "\n".join(f"the model does not load for {names}: {error}" for names, error in failures.items())
        raise NotLoaded(f"{reasons}\nName the backend that you ship with, with --backend.")


def shared_overlay(backends: Sequence[Spec]) -> Overlay | None:
    """For a model that is loaded once for all backends: their environment if they have the same, and else ours."""
    overlays = set(map(_overlay_of, backends))
    return overlays.pop() if len(overlays) == 1 else None


def explained(error: Exception, overlay: Overlay | None) -> CaseError:
    """An error from loading a model, with the versions that may have caused it."""
    return CaseError(f"{error}\n{overlay.explanation}".strip() if overlay else str(error))


def _by_environment(model: ModelFile, backends: Sequence[Spec]) -> dict[Overlay | None, list[Spec]]:
    groups: dict[Overlay | None, list[Spec]] = {}
    for backend in backends:
        if not model.package or resolve(backend).declared.reads_package(model.package):
            groups.setdefault(_overlay_of(backend), []).append(backend)
    return groups


def _overlay_of(spec: Spec) -> Overlay | None:
    """None if a runner needs nothing from the cache, or could not use it since it is for another Python."""
    release = resolve(spec).cached_release()
    try:
        return overlay_for(release) if release and release.installed and release.shares_our_python else None
    except InstallError as error:
        raise BackendError(str(error)) from None

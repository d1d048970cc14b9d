"""Puts a release from the cache in front of the user's own packages, and hides as few of those as it can.

The release's folder has its own version of every dependency. With all of it on the path, a model would lose the
versions that its imports need: transformers, for example, refuses to load with another `tokenizers`.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path

from packaging.utils import canonicalize_name

from fuzz.environments.cache import WHOLE, InstallError, cache_folder, installing, start_afresh
from fuzz.environments.installed import accepts, requirements_of, that_apply
from fuzz.environments.python import Environment, built_for_torch, installed_version

#: Folders in a wheel that nobody imports. Its tests would hide the user's own package of that name.
_NOT_IMPORTED = {"", "..", "bin", "share", "__pycache__", "test", "tests"}
#: Each release of these is compiled for one torch, and does not import with another.
_BUILT_FOR_ONE_TORCH = ("torchvision", "torchaudio")


@dataclass(frozen=True)
class Overlay:
    folder: Path  # for `PYTHONPATH`; it holds links into the cache
    explanation: str  # which of the user's packages it hides, and what to do if a model needs them; empty if none


@functools.cache
def overlay_for(release: Environment) -> Overlay:
    """The release must be installed, and share our Python."""
    needed = _needed(release)
    if "torch" in needed:
        needed |= _companions_of(needed)
    links = {name: str(found.locate_file(name)) for found in needed.values() for name in _top_level(found)}
    relative = {name: Path("..", *Path(target).parts[-2:]) for name, target in sorted(links.items())}
    digest = hashlib.sha256(" ".join(map(str, relative.values())).encode()).hexdigest()[:8]
    folder = cache_folder("python", f"{release.folder.name}-overlay-{digest}")
    if not (folder / WHOLE).exists():
        _link(folder, relative)
    return Overlay(folder, _explanation(release, needed))


def python_path(*folders: Path) -> str:
    """The value of `PYTHONPATH` that puts these first, and keeps the user's own entries in any working folder."""
    own = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    return os.pathsep.join([*map(str, folders), *own])


def _link(folder: Path, targets: Mapping[str, Path]) -> None:
    with installing(folder, lambda line: None):
        if not (folder / WHOLE).exists():
            start_afresh(folder)
            for name, target in targets.items():
                (folder / name).symlink_to(target)
            (folder / WHOLE).touch()


def _packages_in(folder: Path) -> dict[str, Distribution]:
    return {canonicalize_name(found.name): found for found in importlib.metadata.distributions(path=[str(folder)])}


def _needed(release: Environment) -> dict[str, Distribution]:
    """The packages to take from the cache: those that the user lacks, or has in a version that does not fit."""
    cached, needed = _packages_in(release.folder), dict[str, Distribution]()
    wanted = that_apply([f"{release.package}=={release.version}", *release.pins])
    while wanted:
        requirement = wanted.pop()
        name, ours = canonicalize_name(requirement.name), installed_version(requirement.name)
        if name in cached and name not in needed and not (ours and accepts(requirement, ours)):
            needed[name] = cached[name]
            wanted += that_apply(cached[name].requires or (), requirement.extras)
        while not wanted and (broken := [name for name in cached if name not in needed and _rejects(name, needed)]):
            needed |= {name: cached[name] for name in broken}
            wanted = that_apply(text for name in broken for text in cached[name].requires or ())
    return needed


def _rejects(name: str, needed: Mapping[str, Distribution]) -> bool:
    """Whether the user's own package of this name rejects one of those from the cache."""
    others = ((needed.get(canonicalize_name(wanted.name)), wanted) for wanted in requirements_of(name))
    return any(other and not accepts(wanted, other.version) for other, wanted in others)


def _companions_of(needed: Mapping[str, Distribution]) -> dict[str, Distribution]:
    """The builds for the cache's torch. One that cannot be had matters only to a model that imports it."""
    companions: dict[str, Distribution] = {}
    for name in _BUILT_FOR_ONE_TORCH:
        if name not in needed and _rejects(name, {"torch": needed["torch"]}):
            with contextlib.suppress(InstallError):
                companions |= _packages_in(built_for_torch(name, needed["torch"].version))
    return companions


def _top_level(distribution: Distribution) -> set[str]:
    """Reads the list of files as text, since `Distribution.files` would look at each of torch's 12,000."""
    lines = (distribution.read_text("RECORD") or "").splitlines()
    return {line.partition(",")[0].strip('"').partition("/")[0] for line in lines} - _NOT_IMPORTED


def _explanation(release: Environment, needed: Mapping[str, Distribution]) -> str:
    hidden = [
        f"{name} {needed[name].version} (you have {installed_version(name)})"
        for name in ("torch", *_BUILT_FOR_ONE_TORCH, "numpy")
        if name in needed and installed_version(name)
    ]
    if not hidden:
        return ""
    return (
        f"For {release.package} {release.version} from the cache, the model is loaded with {' and '.join(hidden)}. If "
        f"it needs your own versions, name a release that accepts them, or install {release.package} beside fuzz."
    )

"""A release that is installed in our own environment, where the user put it, and whether it can work there."""

import functools
import importlib.metadata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.version import Version

from fuzz.environments.python import Environment, installed_version


@dataclass(frozen=True)
class InstalledRelease:
    """Reports versions as an `Environment` in the cache does."""

    package: str
    version: str

    def version_of(self, package: str) -> str:
        return installed_version(package) or ""


Release = InstalledRelease | Environment


def installed_release(package: str, named: str | None) -> InstalledRelease | None:
    """The release that we have, unless another version is named. 1.6.0 also names 1.6.0+cpu."""
    version = installed_version(package)
    if version and (named is None or Version(named) in (Version(version), Version(Version(version).public))):
        return InstalledRelease(package, version)
    return None


def known_conflicts(package: str, undeclared: Mapping[str, str] | None = None) -> str:
    """Why an installed package will not work beside our torch or NumPy. Empty if no reason is known.

    `undeclared` has requirements that the package lacks, each with what goes wrong if it is not met.
    """
    declared = {str(needed): "" for needed in requirements_of(package) if needed.name in ("torch", "numpy")}
    conflicts = []
    for text, effect in {**declared, **(undeclared or {})}.items():
        needed = Requirement(text)
        if (version := installed_version(needed.name)) and not accepts(needed, version):
            conflict = f"{package} {installed_version(package)} needs {needed.name}{needed.specifier}, not {version}"
            conflicts.append(f"{conflict}: {effect}" if effect else conflict)
    return "; ".join(conflicts)


@functools.cache
def requirements_of(package: str) -> list[Requirement]:
    """Empty if we do not have the package."""
    return that_apply(importlib.metadata.requires(package) or ()) if installed_version(package) else []


def that_apply(requirements: Iterable[str], extras: Iterable[str] = ()) -> list[Requirement]:
    """The requirements for this Python and platform, with these extras."""
    chosen = ["", *extras]
    return [
        needed
        for needed in map(Requirement, requirements)
        if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in chosen)
    ]


def accepts(requirement: Requirement, version: str) -> bool:
    return requirement.specifier.contains(version, prereleases=True)

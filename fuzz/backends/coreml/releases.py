"""Where the coremltools that a spec names comes from: our own environment, the cache, or a checkout."""

import functools
import importlib.util
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from fuzz.backends.library import Library
from fuzz.backends.spec import BackendError
from fuzz.environments.installed import known_conflicts
from fuzz.environments.python import Environment, installed_version, is_version

PACKAGE = "coremltools"
OLDEST = "7.0"  # earlier releases need torch 1.12, which cannot run today's cases
NEWEST = "9.0"  # stable; it goes into the cache if none is named or installed beside us
_NUMPY = "numpy<2.4"  # no release up to `NEWEST` declares this, but 2.4 rejects their int() of an array with one axis


@dataclass(frozen=True)
class PackageSource:
    version: str
    environment: Environment | None = None  # None if it is in our own environment
    checkout: Path | None = None  # its Python code runs, on the wheel's native libraries

    @property
    def python(self) -> str:
        return self.environment.python if self.environment else sys.executable

    @property
    def home(self) -> Path:
        """The folder that holds the package."""
        return self.checkout or (self.environment.folder if self.environment else _our_folder().parent)

    @property
    def library(self) -> Library:
        return Library(self.home, PACKAGE, self.checkout is not None, "register_pass", "register_torch_op")

    @property
    def tested_torch(self) -> str | None:
        """The version above which coremltools warns as it is imported."""
        try:
            text = (self.home / PACKAGE / "_deps/__init__.py").read_text()
            return re.findall(r'_TORCH_MAX_VERSION = "(.+?)"', text)[0]
        except (OSError, IndexError):
            return None

    @property
    def conflicts(self) -> str:
        """Why it will not work beside the packages of our own environment. Empty if no reason is known."""
        if self.environment or Version(self.version) > Version(NEWEST):
            return ""
        return known_conflicts(PACKAGE, {_NUMPY: "a traced model that computes with a size fails to convert"})

    @property
    def lacks_wheel(self) -> bool:
        """With no wheel for the platform, it is built without native libraries, and every conversion raises."""
        return self.environment is None and not any(_our_folder().glob("libmilstoragepython*"))


@functools.cache
def _our_folder() -> Path:
    found = importlib.util.find_spec(PACKAGE)
    return Path(found.origin).parent if found and found.origin else Path(PACKAGE)


@functools.cache
def source_of(release: str | None) -> PackageSource:
    ours = installed_version(PACKAGE)
    if release is None:
        return PackageSource(ours) if ours else PackageSource(NEWEST, environment_of(NEWEST))
    if is_version(release):
        if Version(release) < Version(OLDEST):
            raise BackendError(f"coreml@{release}: releases before {OLDEST} do not run on this torch")
        return (
            PackageSource(ours)
            if ours and Version(ours) == Version(release)
            else PackageSource(release, environment_of(release))
        )
    checkout = Path(release).expanduser().absolute()
    try:
        version = re.findall(r'__version__ = "(.+?)"', (checkout / PACKAGE / "version.py").read_text())[0]
    except (OSError, IndexError):
        raise BackendError(f"coreml@{release}: not a version, and not a checkout with {PACKAGE}/version.py") from None
    near = ours and Version(ours).major <= Version(version).major
    return PackageSource(version, None if near else environment_of(version), checkout)


def environment_of(version: str) -> Environment:
    if Version(version) < Version("8.1"):
        return Environment(PACKAGE, version, ("3.11",), ("protobuf==3.20.3", "numpy<2"))
    pythons = ("3.12", "3.11", "3.13") if Version(version).major >= 9 else ("3.12", "3.11")
    return Environment(PACKAGE, version, pythons, (_NUMPY,))

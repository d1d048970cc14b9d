"""What a worker needs, beside a model's name, to load and run it as the runner did. Standard library only."""

import contextlib
import os
import site
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from fuzz.backends.attribution import EAGER, running
from fuzz.case.model import CaseError

_OTHER_WEIGHTS = (
    "the model has other weights each time that it is built, and this backend's process builds it again; "
    "seed every random generator that it uses, or load the weights from a file"
)


@dataclass(frozen=True)
class ModelContext:
    folder: str  # the user's working folder
    site_packages: list[str]  # the user's, for a worker in another Python
    weights: int | None  # their checksum, for a worker that builds the model again instead of inheriting it

    @classmethod
    def here(cls, python: str, weights: int | None) -> Self:
        """Called in a runner. `python` is the worker's."""
        folders = [*site.getsitepackages(), site.getusersitepackages()] if python != sys.executable else []
        return cls(os.getcwd(), [folder for folder in folders if folder in sys.path], weights)

    @contextlib.contextmanager
    def entered(self, model: str) -> Iterator[str]:
        """Called in a worker. Gives the reason why the model cannot be checked in this process, if there is one."""
        for folder in self.site_packages:
            site.addsitedir(folder)  # after the worker's own packages, and with the user's editable installs
        with contextlib.chdir(self.folder):
            yield "" if self.weights is None else self._difference(model)

    def _difference(self, model: str) -> str:
        from fuzz.eager.weights import checksum_of

        try:
            with running(EAGER):
                return "" if checksum_of(model) == self.weights else _OTHER_WEIGHTS
        except CaseError as error:
            python = f", which has Python {sys.version.split()[0]}" if self.site_packages else ""
            return f"the model does not load in the backend's process{python}: {error}"

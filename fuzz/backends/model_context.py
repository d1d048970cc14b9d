"""What a worker needs, beside a model's name, to load and run it as the runner did. Standard library only."""

import contextlib
import os
import site
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self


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
    def entered(self) -> Iterator[None]:
        """Called in a worker."""
        for folder in self.site_packages:
            site.addsitedir(folder)  # after the worker's own packages, and with the user's editable installs
        with contextlib.chdir(self.folder):
            yield

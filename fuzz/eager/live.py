"""Reads the file in which `fuzz.check` hands over a live module. Standard library only."""

import pickle
import sys
from pathlib import Path
from typing import Any

from fuzz.case.model import CaseError

SUFFIX = ".live"


def read_live(path: Path) -> Any:
    with path.open("rb") as file:
        sys.path += [entry for entry in pickle.load(file) if entry not in sys.path]
        try:
            return pickle.load(file)
        except Exception as error:
            raise CaseError(f"it does not load in another process ({type(error).__name__}: {error})") from None

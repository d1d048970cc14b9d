"""One cell of the grid. It imports no torch, so the driver may use it."""

import functools
import hashlib
from dataclasses import dataclass, replace

from fuzz.backends.spec import Spec
from fuzz.case.document import to_line
from fuzz.case.model import Case


@dataclass(frozen=True)
class Cell:
    op: str  # the overload that it tries, such as aten.add.Tensor; the case may have other steps that prepare operands
    dtype: str  # of the op's main operand, or of its result if it has no operand
    spec: Spec  # the backend that runs it, with every option
    case: Case
    aspect: str  # what it varies, such as "dtype", "argument", "data" or "layout"

    @functools.cached_property
    def key(self) -> str:
        """A digest of the case and the options. It is the same in every release of the backend."""
        content = f"{replace(self.spec, release=None)}\n{to_line(self.case)}"
        return hashlib.blake2b(content.encode(), digest_size=8).hexdigest()

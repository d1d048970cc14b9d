"""The worker's entry: ttnn's variables, then the shims, then torch-ttnn."""

import fuzz.backends.ttnn.start  # noqa: F401
from fuzz.backends.torch_ttnn.shims import make_importable

make_importable()

from fuzz.backends.torch_ttnn.worker import Compiler  # noqa: E402

__all__ = ["Compiler"]

"""The worker's entry point: sets ttnn's environment variables, applies the shims, then imports torch-ttnn."""

import fuzz.backends.ttnn.start  # noqa: F401
from fuzz.backends.torch_ttnn.shims import make_importable

make_importable()

from fuzz.backends.torch_ttnn.worker import Compiler  # noqa: E402

__all__ = ["Compiler"]

"""What torch-ttnn's last release needs to import beside today's torch and ttnn. Reproducers include this file."""

import sys
import types

import torch.fx.experimental.symbolic_shapes
import ttnn


def make_importable() -> None:
    """None of these changes what is lowered, or how."""
    sys.modules["tools.export_code"] = types.ModuleType("export_code")  # it imports torch-ttnn's own tests
    vars(torch.fx.experimental.symbolic_shapes).setdefault("hint_int", int)  # only its metrics call this
    vars(ttnn.device).setdefault("is_grayskull", lambda device: False)  # a chip that ttnn has dropped
    vars(ttnn).setdefault("BlackholeComputeKernelConfig", ttnn.WormholeComputeKernelConfig)  # now one class

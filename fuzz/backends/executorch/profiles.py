"""What to generate for each delegate. A program of which a delegate takes nothing says nothing about it."""

from fuzz.backends.executorch import stages
from fuzz.case.profile import Profile

#: What backends/xnnpack/partition/config takes, as it is or once torch has decomposed it.
_XNNPACK = """
"""

PROFILES = {
    stages.PORTABLE: Profile(empty=0.02, special=0.03, patterns=0.1, dynamic=0.04, max_steps=14),
    stages.XNNPACK: Profile(
        ops=frozenset(f"aten.{name}" if "." in name else f"aten.{name}.default" for name in _XNNPACK.split()),
        dtypes=("float32",),
        special=0.03,
        patterns=0.4,
        dynamic=0.04,
        max_steps=14,
    ),
    stages.COREML: Profile(max_rank=5, scalar_inputs=False, special=0.03, patterns=0.4, max_steps=14),
}

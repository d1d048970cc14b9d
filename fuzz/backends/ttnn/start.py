"""The worker's entry point: sets the environment variables that ttnn reads on import, then imports it."""

import os
import sys

os.environ["TT_METAL_CACHE"] = os.path.abspath(os.environ["TT_METAL_CACHE"])
if sys.argv[-1] != "simulator":  # the variable would override the mode
    os.environ.pop("TT_METAL_SIMULATOR", None)
if sys.argv[-1] != "device":  # it names real cards, and would hide the one chip of the mock or the simulator
    os.environ.pop("TT_VISIBLE_DEVICES", None)

from fuzz.backends.ttnn.worker import Device

__all__ = ["Device"]

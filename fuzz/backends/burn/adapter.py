"""Asks the Wgpu build which adapter it runs on."""

import functools
import json
import subprocess
import sys
from pathlib import Path

from fuzz.backends.protocol import Status
from fuzz.case.outcomes import Evidence

#: Runs in a separate process, since opening a device loads every Vulkan driver and starts their threads.
_PRINT_ADAPTER = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).fuzz_print_adapter()"
_ADVICE = "install your GPU's Vulkan driver, or Mesa's software one (Debian and Ubuntu: mesa-vulkan-drivers)"


@functools.cache
def adapter_status(library: Path, version: str) -> Status:
    answer = subprocess.run([sys.executable, "-I", "-S", "-c", _PRINT_ADAPTER, library], capture_output=True, text=True)
    if answer.returncode:
        problem = (answer.stderr.strip().splitlines() or [f"exit status {answer.returncode}"])[-1]
        return status_from({"problem": problem}, version)
    return status_from(json.loads(answer.stdout.splitlines()[-1]), version)


def status_from(adapter: dict[str, str], version: str) -> Status:
    """`adapter` is what `fuzz_print_adapter` in the crate prints."""
    if "problem" in adapter:
        return Status(False, version, advice=f"Wgpu opens no adapter ({adapter['problem']}): {_ADVICE}")
    ran = f"{adapter['name']} ({', '.join(filter(None, [adapter['api'], adapter['driver']]))})"
    if adapter["software"]:
        return Status(True, version, Evidence.SOFTWARE, caveat=f"Wgpu ran in software, not on a GPU: {ran}")
    return Status(True, version, Evidence.DEVICE, caveat=f"Wgpu ran on one GPU, and others may differ: {ran}")

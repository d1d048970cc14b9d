"""The platforms for which each library that we install has wheels. `scripts/platforms.py` checks this against uv.

`scripts/environment.py` loads this file before anything is installed, so it needs only Python 3.8's standard library.
"""

from __future__ import annotations

import platform
import re
import sys
from typing import NamedTuple


class Platform(NamedTuple):
    system: str  # as `sys.platform`
    machine: str
    version: tuple[int, ...]  # of glibc or macOS; empty where there is neither

    def __str__(self) -> str:
        version = ".".join(map(str, self.version))
        if self.system == "darwin":
            processor = "Apple silicon" if self.machine == "arm64" else "Intel (or under Rosetta)"
            return f"macOS {version} on {processor}"
        if self.system != "linux":
            return f"{self.system} on {self.machine}"
        processor = {"x86_64": "x86-64", "aarch64": "Arm"}.get(self.machine, self.machine)
        return f"{processor} Linux with glibc {version}" if version else f"{processor} Linux with no glibc"


X86_LINUX, X86_NEWER_LINUX = Platform("linux", "x86_64", (2, 28)), Platform("linux", "x86_64", (2, 34))
ARM_LINUX = Platform("linux", "aarch64", (2, 28))
MAC, NEWER_MAC = Platform("darwin", "arm64", (14,)), Platform("darwin", "arm64", (26,))

#: The oldest platform of each kind on which the pinned release installs. A library that is not listed follows torch.
OLDEST = {
    "torch": (X86_LINUX, ARM_LINUX, MAC),
    "coremltools": (X86_LINUX, MAC),
    "ttnn": (X86_NEWER_LINUX,),
    "coreai-torch": (X86_NEWER_LINUX, NEWER_MAC),
}


def this_platform() -> Platform:
    if sys.platform == "darwin":
        # A Python that was built for an older macOS sees every later one as 10.16.
        version = platform.mac_ver()[0]
        return Platform(sys.platform, platform.machine(), MAC.version if version == "10.16" else _numbers(version))
    library, version = platform.libc_ver()
    return Platform(sys.platform, platform.machine(), _numbers(version) if library == "glibc" else ())


def missing_wheel(package: str, host: Platform | None = None) -> str:
    """Why the package cannot be installed on the host, which is this machine by default. Empty if it can."""
    host, supported = host or this_platform(), OLDEST.get(package, OLDEST["torch"])
    if any(host[:2] == oldest[:2] and host.version >= oldest.version for oldest in supported):
        return ""
    return f"{package} has no wheel for {host}; it needs at least {', or '.join(map(str, supported))}"


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))

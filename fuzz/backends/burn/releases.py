"""The Burn releases that the crate builds against, and the LibTorch that each one links."""

import functools
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from fuzz.backends.spec import BackendError, Spec


@dataclass(frozen=True)
class LibTorchWheel:
    version: str
    cxx11_abi: bool  # how its wheel was compiled
    #: The wheel for x86-64 Linux is a CUDA build, and even its CPU library loads these two.
    cuda_packages: tuple[str, ...]


@dataclass(frozen=True)
class BurnRelease:
    version: str
    libtorch: LibTorchWheel
    manifest: str  # its folder under `crate/releases/`
    checkout: Path | None = None  # its crates replace the published ones
    wgpu: bool = False  # the build for Wgpu, which has no other device and links no LibTorch

    @property
    def minor(self) -> int:
        """21 for 0.21.0. Burn changes its API with each minor release."""
        return int(self.manifest.split(".")[1])


_TORCH_2_9 = LibTorchWheel("2.9.0", True, ("nvidia-cuda-runtime-cu12==12.8.90", "nvidia-cuda-cupti-cu12==12.8.90"))
_TORCH_2_2 = LibTorchWheel("2.2.0", False, ("nvidia-cuda-runtime-cu12==12.1.105", "nvidia-cuda-cupti-cu12==12.1.105"))

#: Newest first. Each has a manifest and a lock file in `crate/releases/`.
RELEASES = {
    release.version: release
    for release in (
        BurnRelease("0.22.1", _TORCH_2_9, "0.22.1"),
        BurnRelease("0.21.0", _TORCH_2_9, "0.21.0"),
        BurnRelease("0.14.0", _TORCH_2_2, "0.14.0"),
        BurnRelease("0.13.2", _TORCH_2_2, "0.13.2"),
    )
}
NEWEST = next(iter(RELEASES.values()))

#: Burn's own switch: with no search for fusions allowed, every op runs as a kernel of its own.
UNFUSED = ("BURN_FUSION_MAX_EXPLORATIONS", "0")
_WGPU_SINCE = 22


def release_for(spec: Spec) -> BurnRelease:
    """The build that has the spec's device."""
    release = find_release(spec.release)
    if spec.options.get("device") != "wgpu":
        return release
    if release.minor < _WGPU_SINCE:
        raise BackendError(f"burn@{spec.release}: device=wgpu needs Burn 0.{_WGPU_SINCE} or later")
    return replace(release, wgpu=True)


@functools.cache
def find_release(written: str | None) -> BurnRelease:
    """The release that `burn@written` means. A checkout is built as the known release that is nearest before it."""
    if written is None or written in RELEASES:
        return RELEASES.get(written or "", NEWEST)
    checkout = Path(written).expanduser().absolute()
    try:
        version = tomllib.loads((checkout / "Cargo.toml").read_text())["workspace"]["package"]["version"]
        minor = int(version.split(".")[1])
    except (OSError, ValueError, LookupError):
        raise BackendError(f"burn@{written}: not a Burn checkout, and not one of {', '.join(RELEASES)}") from None
    nearest = next((release for release in RELEASES.values() if release.minor <= minor), RELEASES["0.13.2"])
    return replace(nearest, version=version, checkout=checkout)

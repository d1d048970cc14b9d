"""The Burn releases that the crate builds against, and the LibTorch that each one links."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LibTorch:
    version: str
    cxx11_abi: bool  # how its wheel was compiled
    #: The wheel for x86-64 Linux is a CUDA build, and even its CPU library loads these two.
    cuda_packages: tuple[str, ...]


@dataclass(frozen=True)
class Release:
    version: str
    libtorch: LibTorch

    @property
    def minor(self) -> int:
        """21 for 0.21.0. Burn changes its API with each minor release."""
        return int(self.version.split(".")[1])


_TORCH_2_9 = LibTorch("2.9.0", True, ("nvidia-cuda-runtime-cu12==12.8.90", "nvidia-cuda-cupti-cu12==12.8.90"))
_TORCH_2_2 = LibTorch("2.2.0", False, ("nvidia-cuda-runtime-cu12==12.1.105", "nvidia-cuda-cupti-cu12==12.1.105"))

#: Newest first. Each has a manifest and a lock file in `crate/releases/`.
RELEASES = {
    release.version: release
    for release in (
        Release("0.22.1", _TORCH_2_9),
        Release("0.21.0", _TORCH_2_9),
        Release("0.14.0", _TORCH_2_2),
        Release("0.13.2", _TORCH_2_2),
    )
}
NEWEST = next(iter(RELEASES.values()))


def find_release(written: str | None) -> Release | None:
    """The release that `burn@written` means."""
    return NEWEST if written in (None, "latest") else RELEASES.get(written or "")

"""Fetches LibTorch and builds the crate, in the user's cache.

A build is named by a digest of its source, so it is current exactly when its file exists. A file gets its final name
only when it is complete.
"""

import functools
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import uv

from fuzz.backends.burn.releases import BurnRelease, LibTorchWheel
from fuzz.environments.cache import InstallError, Say, cache_folder, installing, run_installer

CRATE = Path(__file__).with_name("crate")

#: Both LibTorch versions have a wheel for this Python. Only its C++ libraries are used, so ours need not match.
WHEEL_PYTHON = "3.11"
_CPU_LIBRARIES = ("torch/lib/libtorch_cpu.*", "torch/lib/libc10.*", "torch/lib/lib*omp*", "nvidia/*/lib/libcu*.so.*")
_SUFFIX = ".dylib" if sys.platform == "darwin" else ".so"


def cache() -> Path:
    return cache_folder("burn")


def libtorch_folder(libtorch: LibTorchWheel) -> Path:
    return cache() / f"libtorch-{libtorch.version}"


def built_library(release: BurnRelease) -> Path:
    build = f"{release.version}-wgpu" if release.wgpu else release.version
    return cache() / f"worker-{build}-{_digest(release)}{_SUFFIX}"


def is_installed(release: BurnRelease) -> bool:
    return built_library(release).exists() and (release.wgpu or libtorch_folder(release.libtorch).exists())


def missing_tool(release: BurnRelease) -> str:
    """What to install before the crate can be built, or nothing."""
    if shutil.which("cargo") is None:
        return "install Rust with rustup, which gives cargo"
    if not release.wgpu and shutil.which(os.environ.get("CXX", "c++")) is None:
        return "install a C++ compiler, such as g++"
    return ""


def install(release: BurnRelease, say: Say) -> None:
    if is_installed(release):
        say(f"burn {release.version} is up to date")
        return
    if missing := missing_tool(release):
        raise InstallError(f"cannot build burn {release.version}: {missing}")
    with installing(_target(release) if release.wgpu else libtorch_folder(release.libtorch), say):
        if not release.wgpu and not libtorch_folder(release.libtorch).exists():
            _fetch(release.libtorch, say)
        if not built_library(release).exists():
            _build(release, say)


def cargo_variables(release: BurnRelease) -> dict[str, str]:
    return {
        "LIBTORCH": str(libtorch_folder(release.libtorch)),
        "LIBTORCH_CXX11_ABI": str(int(release.libtorch.cxx11_abi)),
        "CARGO_TARGET_DIR": str(_target(release)),
    }


def features(release: BurnRelease) -> list[str]:
    """Cargo's arguments that choose this build."""
    return ["--no-default-features", "--features", "wgpu"] if release.wgpu else []


def cargo(release: BurnRelease, arguments: Sequence[str], say: Say) -> None:
    """Runs `cargo <arguments>` on the crate."""
    others = {name: value for name, value in os.environ.items() if not name.startswith("LIBTORCH")}
    environment = others | cargo_variables(release)
    manifest = ["--manifest-path", str(_manifest(release))]
    if release.checkout is None:
        manifest.append("--locked")
    run_installer(["cargo", arguments[0], *manifest, *arguments[1:]], say, environment)


def _manifest(release: BurnRelease) -> Path:
    """For a checkout, a copy in the cache that overrides each of Burn's crates with the checkout's."""
    own = CRATE / "releases" / release.manifest / "Cargo.toml"
    if release.checkout is None:
        return own
    folder = cache() / f"checkout-{hashlib.sha256(bytes(release.checkout)).hexdigest()[:16]}"
    if not folder.exists():
        shutil.copytree(own.parent, folder)
    text = own.read_text().replace('"../../src', json.dumps(f"{CRATE}/src")[:-1])
    text = text.replace(f'"={release.manifest}"', f'"={release.version}"') + "\n[patch.crates-io]\n"
    wanted = set(re.findall(r'name = "(burn-.+)"', own.with_name("Cargo.lock").read_text()))
    crates = (
        path.parent for path in sorted(release.checkout.glob("crates/*/Cargo.toml")) if path.parent.name in wanted
    )
    (folder / own.name).write_text(
        text + "".join(f"{crate.name} = {{ path = {json.dumps(str(crate))} }}\n" for crate in crates)
    )
    return folder / own.name


def _target(release: BurnRelease) -> Path:
    return cache() / f"target-{'wgpu' if release.wgpu else release.libtorch.version}"


@functools.cache
def _digest(release: BurnRelease) -> str:
    digest = hashlib.sha256()
    for path in sorted([*CRATE.glob("src/**/*.rs"), *CRATE.glob(f"releases/{release.manifest}/Cargo.*")]):
        digest.update(path.relative_to(CRATE).as_posix().encode() + b"\0" + path.read_bytes() + b"\0")
    for path in sorted(release.checkout.glob("crates/*/src/**/*.rs")) if release.checkout else ():
        digest.update(bytes(path) + b"\0" + path.read_bytes())
    return digest.hexdigest()[:16]


def wheels_of(libtorch: LibTorchWheel) -> list[str]:
    cuda = [f"{name}; sys_platform == 'linux' and platform_machine == 'x86_64'" for name in libtorch.cuda_packages]
    return [f"torch=={libtorch.version}", *cuda]


def _fetch(libtorch: LibTorchWheel, say: Say) -> None:
    """Keeps the headers and the CPU libraries of torch's wheel."""
    say(f"fetching LibTorch {libtorch.version} from the torch wheel (up to 900 MB)")
    with tempfile.TemporaryDirectory(dir=cache()) as scratch:
        wheels, kept = Path(scratch, "wheels"), Path(scratch, "libtorch")
        command = [uv.find_uv_bin(), "pip", "install", "--python", sys.executable, "--python-version", WHEEL_PYTHON]
        run_installer([*command, "--no-deps", "--target", str(wheels), *wheels_of(libtorch)], say)
        (kept / "lib").mkdir(parents=True)
        (wheels / "torch/include").rename(kept / "include")
        for path in [path for pattern in _CPU_LIBRARIES for path in wheels.glob(pattern)]:
            path.rename(kept / "lib" / path.name)
        # The linker asks for libtorch, which has no code of its own and would load all of CUDA.
        (kept / f"lib/libtorch{_SUFFIX}").symlink_to(f"libtorch_cpu{_SUFFIX}")
        kept.rename(libtorch_folder(libtorch))


def _build(release: BurnRelease, say: Say) -> None:
    build = f"{release.version} on Wgpu" if release.wgpu else release.version
    say(f"building the worker for burn {build}; the first build takes minutes")
    library = built_library(release)
    # Cargo judges by time stamps, which an unpacked wheel or a second checkout can make older than the last build.
    cargo(release, ["clean", "--quiet", "--package", "fuzz-burn"], say)
    cargo(release, ["build", *features(release)], say)
    partial = library.with_suffix(".partial")
    shutil.copy(_target(release) / "debug" / f"libfuzz_burn{_SUFFIX}", partial)
    partial.rename(library)
    say(f"built burn {release.version}")

"""Installs the simulator from Tenstorrent's release files, in the versions that a ttnn asks for."""

import hashlib
import http.client
import json
import os
import platform
import re
import shutil
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path

from fuzz.backends.ttnn.installation import CHIPS, SIMULATOR, Installation, link_runtime, pins_in
from fuzz.environments.cache import InstallError, Say, installing

GITHUB, API = "https://github.com", "https://api.github.com"
_READ_TIMEOUT = 60  # seconds without a byte


def install_simulator(installation: Installation, arch: str, say: Say) -> None:
    """Installs the compiler and the library, each atomically. A part that is installed is not downloaded again."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise InstallError(f"this installs the simulator on x86-64 Linux only; build one, and set {SIMULATOR}")
    runtime, library = installation.own_runtime, installation.own_simulator(arch)
    with installing(runtime, say), tempfile.TemporaryDirectory(dir=runtime.parent) as scratch:
        if not runtime.exists():
            _compiler(installation, Path(scratch, "runtime"), say)
            Path(scratch, "runtime").rename(runtime)
        if not library.exists():
            Path(scratch, arch).mkdir()
            _download(*_library_release(installation, arch), Path(scratch, arch, library.name), say)
            descriptor = installation.root / "tt_metal/soc_descriptors" / CHIPS[arch][1]
            shutil.copy(descriptor, Path(scratch, arch, "soc_descriptor.yaml"))
            Path(scratch, arch).rename(library.parent)


def _compiler(installation: Installation, root: Path, say: Say) -> None:
    pins, release = installation.sfpi_pins, platform.freedesktop_os_release()
    distribution = "fedora" if "fedora" in f"{release['ID']} {release.get('ID_LIKE', '')}" else "debian"
    build, version = f"x86_64_{distribution}", pins.get("sfpi_version")
    if not version or f"sfpi_{build}_txz_hash" not in pins:
        raise InstallError(f"ttnn {installation.version} names no SFPI for {build} in tt_metal/sfpi-version")
    url = f"{GITHUB}/tenstorrent/sfpi/releases/download/{version}/sfpi_{version}_{build}.txz"
    link_runtime(root, installation.root)
    _download(url, f"{pins['sfpi_hashtype']}:{pins[f'sfpi_{build}_txz_hash']}", root / "sfpi.txz", say)
    with tarfile.open(root / "sfpi.txz") as archive:
        archive.extractall(root / "runtime", filter="data")
    (root / "sfpi.txz").unlink()


def _library_release(installation: Installation, arch: str) -> tuple[str, str]:
    """The URL and the checksum of the simulator's library.

    Some wheels pin both. Later ones leave the tag in tt-metal's repository, and the checksum to the release's record.
    """
    chip, pins = CHIPS[arch][0], pins_in(installation.root / "tt_metal/tt-llk/tests/ttsim-version")
    name = f"libttsim_{chip}.so"
    if f"ttsim_{chip}_so_hash" in pins:
        tag, checksum = f"v{pins['ttsim_version']}", f"{pins['ttsim_hashtype']}:{pins[f'ttsim_{chip}_so_hash']}"
    else:
        own = installation.root / "tt_metal/ttsim-version"
        published = f"{GITHUB}/tenstorrent/tt-metal/raw/v{installation.version}/tt_metal/ttsim-version"
        tag = (own.read_bytes() if own.exists() else _read(published)).decode().strip()
        if not re.fullmatch(r"v[\w.-]+", tag):
            raise InstallError(f"tt-metal {installation.version} names no release of ttsim in tt_metal/ttsim-version")
        assets = json.loads(_read(f"{API}/repos/tenstorrent/ttsim/releases/tags/{tag}"))["assets"]
        checksum = next((asset.get("digest") or "" for asset in assets if asset["name"] == name), "")
    return f"{GITHUB}/tenstorrent/ttsim/releases/download/{tag}/{name}", checksum


def _download(url: str, checksum: str, target: Path, say: Say) -> None:
    """`checksum` is written `sha256:...`."""
    say(f"downloading {url}" if checksum else f"downloading {url}, for which Tenstorrent gives no checksum")
    content, (method, _, wanted) = _read(url), checksum.partition(":")
    if checksum and (found := hashlib.new(method, content).hexdigest()) != wanted:
        raise InstallError(f"{url} has the {method} {found}, and Tenstorrent gives {wanted}")
    target.write_bytes(content)


def _read(url: str) -> bytes:
    request = urllib.request.Request(url)
    if url.startswith(API) and (token := os.environ.get("GH_TOKEN")):  # a shared runner's quota is soon used up
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    try:
        with urllib.request.urlopen(request, timeout=_READ_TIMEOUT) as response:
            return bytes(response.read())
    except (OSError, ValueError, http.client.HTTPException) as error:  # the last two for a malformed proxy or token
        raise InstallError(f"cannot download {url}: {error}") from None

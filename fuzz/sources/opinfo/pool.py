"""Where OpInfo's pool is, and how it gets there. Needs no torch."""

import os
import sys
from pathlib import Path

import uv

from fuzz.environments.cache import Say, cache_folder, installing, run_installer
from fuzz.environments.python import installed_version

_EDITION = 1  # raise it when the harvest changes, so that an older pool is not used
_EXPECTTEST = "expecttest==0.3.0"  # torch's test code imports it


def pool_path() -> Path:
    """Each release of torch has its own samples."""
    return cache_folder("opinfo", f"torch-{installed_version('torch')}-{_EDITION}.jsonl.gz")


def is_ready() -> bool:
    return pool_path().exists()


def install(say: Say) -> None:
    with installing(pool_path(), say):
        if not is_ready():
            say("recording PyTorch's OpInfo samples into the cache (about a minute, once)")
            harvest(pool_path(), say)


def harvest(target: Path, say: Say, *names: str) -> None:
    """Of the named OpInfos, or of all. In a process of its own, since importing them freezes torch's settings."""
    library = target.with_name("library")
    options = ["--quiet", "--no-deps", "--python", sys.executable, "--target", str(library)]
    run_installer([uv.find_uv_bin(), "pip", "install", *options, _EXPECTTEST], say)
    path = os.pathsep.join(filter(None, [str(library), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-P", "-m", "fuzz.sources.opinfo.harvest", str(target), *names]
    run_installer(command, say, os.environ | {"PYTHONPATH": path})

"""Installs the libraries that only benchmarks and the recording of pools need into the cache."""

import sys
from pathlib import Path

import uv

from fuzz.environments.cache import cache_folder, installing, run_installer

#: Includes each dependency that constraints.txt lacks, so that `--no-deps` can keep torch from being installed again.
_PINS = """
    anyio==4.16.0 h11==0.16.0 hf-xet==1.8.2 httpcore2==2.18.2 httpx2==2.18.2 huggingface-hub==2.8.0 idna==3.22
    regex==2026.12.23 safetensors==0.8.0 timm==1.0.32 tokenizers==0.23.3 tomlkit==0.15.3 torchvision==0.28.0
    transformers==5.27.1 truststore==0.10.5 kernels==0.19.3 expecttest==0.3.0
""".split()


def library_folder() -> Path:
    folder = cache_folder("python", f"models-py{sys.version_info.major}.{sys.version_info.minor}")
    marker = folder / "installed"
    with installing(folder, print):
        if not marker.exists() or marker.read_text().split() != _PINS:
            options = [
                "--quiet",
                "--compile-bytecode",
                "--no-deps",
                "--python",
                sys.executable,
                "--target",
                str(folder),
            ]
            run_installer([uv.find_uv_bin(), "pip", "install", *options, *_PINS], print)
            marker.write_text(" ".join(_PINS))
    return folder

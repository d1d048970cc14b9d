"""Runs rustfmt and clippy on the Burn crate, against the newest release's LibTorch in the cache."""

import subprocess

from fuzz.backends.burn.install import CRATE, cargo
from fuzz.backends.burn.releases import NEWEST

subprocess.run(
    ["rustfmt", "--check", "--edition", "2021", "--config", "max_width=120", CRATE / "src/lib.rs"], check=True
)
cargo(NEWEST, ["clippy", "--quiet", "--", "--deny", "warnings"], print)

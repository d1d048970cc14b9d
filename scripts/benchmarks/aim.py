"""How soon `run --diff` finds a one-line fault that is planted in a graph pass of a checkout of coremltools."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import campaign, cpu_seconds
from fuzz.backends.coreml.releases import PACKAGE, source_of
from fuzz.backends.registry import prepare
from fuzz.campaign.aiming import aim_at
from fuzz.store.git import Git

_PASSES = f"{PACKAGE}/converters/mil/mil/passes/defs"


class Change(NamedTuple):
    file: str
    old: str  # the text to replace, at its first occurrence in the pass's class
    new: str


#: Three of these faults show only for some of the programs that their pass rewrites.
FAULTS = {
    "fuse_leaky_relu": Change("optimize_activation.py", "alpha=alpha_input_var.val", "alpha=1 - alpha_input_var.val"),
    "fuse_linear_bias": Change("optimize_linear.py", "new_weight = -linear_op", "new_weight = linear_op"),
    "fuse_conv_batchnorm": Change("optimize_conv.py", "(_conv_bias - _mean)", "(_conv_bias + _mean)"),
    "merge_consecutive_transposes": Change(
        "optimize_repeat_ops.py",
        "[perm[i] for i in child_transpose_op.perm.val]",
        "[child_transpose_op.perm.val[i] for i in perm]",
    ),
    "merge_consecutive_paddings": Change(
        "optimize_repeat_ops.py", '.val != child_padding_op.inputs["constant_val"].val', ".val is None"
    ),
}
#: A change that is not a fault. Its pass has real bugs already, and `--diff` must not report those.
HARMLESS = {"fuse_linear_bias": Change("optimize_linear.py", "linear_bias + bias", "bias + linear_bias")}


def main(cpu: float = 300, seed: int = 1, only: str = "", harmless: bool = False) -> None:
    """Each run has one job and an empty corpus, and ends at a finding that names the pass, or after `cpu` seconds.

    With `harmless`, the planted change is not a fault, and nothing should be found.
    """
    changes = {name: change for name, change in (HARMLESS if harmless else FAULTS).items() if only in ("", name)}
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(source_of(None).home / PACKAGE, Path(scratch, PACKAGE))
        Path(scratch, ".gitignore").write_text("__pycache__\n*.so\n")
        git = Git(Path(scratch))
        git.run("init", "-q")
        git.run("add", ".")
        git.run("-c", "user.name=bench", "-c", "user.email=bench@localhost", "commit", "--no-gpg-sign", "-qm", "Base")
        found = 0
        for name, change in changes.items():
            with _planted(Path(scratch), name, change):
                found += _is_found(f"coreml@{scratch}", name, cpu, seed)
    print(f"{found} of {len(changes)} reported")


@contextlib.contextmanager
def _planted(checkout: Path, name: str, change: Change) -> Iterator[None]:
    path = checkout / _PASSES / change.file
    text = path.read_text()
    start = text.index(change.old, text.index(f"class {name}("))
    path.write_text(text[:start] + change.new + text[start + len(change.old) :])
    yield
    path.write_text(text)


def _is_found(backend: str, name: str, cpu: float, seed: int) -> bool:
    started, spent, spec = time.monotonic(), cpu_seconds(), prepare(backend, print)
    with aim_at(spec, (), "HEAD") as aim:
        left, aims = cpu - (cpu_seconds() - spent), {str(spec): aim}
        done = campaign(backend, cpu=left, until=lambda new: new.finding.culprit == name, seed=seed, jobs=1, aims=aims)
    culprits, reach = [new.finding.culprit for new in done.found], done.tally.reach
    assert reach is not None
    print(
        f"{name}: {'found' if name in culprits else 'nothing'} after {cpu_seconds() - spent:.0f} CPU s"
        f" ({time.monotonic() - started:.0f} s); {reach.cases} of {done.tally.cases} cases on target,"
        f" {reach.inherited} failed on the base too, {sum(culprit != name for culprit in culprits)} other findings",
        flush=True,
    )
    return name in culprits

"""The op table has every op for which ExecuTorch has a portable kernel."""

import re

import torch
from support import needs_backend, spec

from fuzz.backends.registry import resolve
from fuzz.sources.generator.table import OPS


def without_out(kernel):
    """The overload that returns its results. A factory has more arguments than its out variant."""
    name, _, overload = kernel.partition(".")
    packet = getattr(torch.ops.aten, name)
    schemas = {key: getattr(packet, key)._schema for key in packet.overloads()}
    wanted = {(arg.name, str(arg.type)) for arg in schemas[overload or "default"].arguments if not arg.is_out}
    fitting = [
        key
        for key, schema in schemas.items()
        if not any(arg.is_out for arg in schema.arguments)
        and wanted <= {(arg.name, str(arg.type)) for arg in schema.arguments}
    ]
    return f"aten.{name}.{min(fitting, key=lambda key: len(schemas[key].arguments))}"


@needs_backend("executorch")
def test_every_portable_kernel_has_a_record():
    release = spec("executorch")
    folder = resolve(release).declared.environment_in_cache(release).folder
    listed = (folder / "executorch/kernels/portable/functions.yaml").read_text()
    kernels = re.findall(r"^- op: (\S+)", listed, re.MULTILINE)
    assert len(kernels) > 200
    assert set(map(without_out, kernels)) - OPS.keys() == set()

"""The caches of torch's bookkeeping change nothing that a backend is given."""

import pytest
import torch
from support import program, tensor
from torch.export import decomp_utils, exported_program
from torch.fx import graph_module, traceback

from fuzz.backends import export_caches
from fuzz.eager.module import CaseModule


def history(sources):
    return [(source.name, source.target, source.pass_name, history(source.from_node)) for source in sources]


def decomposed(module):
    exported = torch.export.export(module, module.example_inputs(), strict=False)
    programs = [exported.run_decompositions({}), exported.run_decompositions({}).run_decompositions()]
    return [
        (
            str(found.graph),
            [history(node.meta.get("from_node", ())) for node in found.graph.nodes],
            found.module()(*module.example_inputs())[0].tolist(),
        )
        for found in programs
    ]


@pytest.mark.skipif(torch.__version__ < "2.8", reason="the caches need torch 2.8")
def test_programs_are_the_same_with_the_caches(monkeypatch):
    module = CaseModule(program("a = flatten.using_ints(x); b = square(a); t = relu_(b)", x=tensor(2, 3)))
    plain, kernels = decomposed(module), dict(torch.ops.aten.square.default.py_kernels)
    for owner, name in [
        (decomp_utils, "_collect_all_valid_cia_ops"),
        (exported_program, "_collect_all_valid_cia_ops"),
        (exported_program, "_override_composite_implicit_decomp"),
        (exported_program, "_is_preservable_cia_op"),
        (graph_module, "compile"),
        (traceback.NodeSource, "__deepcopy__"),
    ]:
        monkeypatch.setattr(owner, name, getattr(owner, name, None), raising=False)  # so that it is put back
    export_caches.keep()
    assert decomposed(module) == plain
    assert torch.ops.aten.square.default.py_kernels == kernels

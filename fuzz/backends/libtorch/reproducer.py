"""A standalone script that needs only torch."""

from fuzz.backends.libtorch.program import CALLS, tracked_as_inputs
from fuzz.case.model import Case
from fuzz.eager.spelling import module_source, torch_imports

_SCRIPT = """{imports}

{source}
torch._C._debug_set_autodiff_subgraph_inlining(False)  # keeps TorchScript's own backward formulas


def run(model):
    outputs = model(*inputs)
    sums = [each.sum() for each in outputs if each.requires_grad]
    tracked = [each for each in inputs if each.requires_grad]
    return outputs, sums and torch.autograd.grad(sums, tracked, allow_unused=True)


program = torch.jit.trace(Model(), inputs, check_trace=False)
for _ in range({calls}):  # the executor profiles the first calls, then optimises
    actual = run(program)
torch.testing.assert_close(actual, run(Model()), equal_nan=True)
"""


def script(case: Case) -> str:
    source = module_source(tracked_as_inputs(case))
    return _SCRIPT.format(imports=torch_imports(source), source=source, calls=CALLS)

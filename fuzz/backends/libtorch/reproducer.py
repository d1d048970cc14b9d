"""A test in the form of PyTorch's own, which needs only torch and also runs as a script."""

from fuzz.backends.libtorch.program import CALLS, tracked_as_inputs
from fuzz.case.model import Case
from fuzz.eager.spelling import module_source, torch_imports

_SCRIPT = """import unittest

{imports}

{source}


def run(model):
    outputs = model(*inputs)
    sums = [output.sum() for output in outputs if output.requires_grad]
    tracked = [tensor for tensor in inputs if tensor.requires_grad]
    return outputs, sums and torch.autograd.grad(sums, tracked, allow_unused=True)


class TestAutodiffJit(unittest.TestCase):
    def test_matches_eager(self):
        # This keeps TorchScript's own backward formulas.
        torch._C._debug_set_autodiff_subgraph_inlining(False)
        try:
            program = torch.jit.trace(Model(), inputs, check_trace=False)
            for _ in range({calls}):  # the executor profiles the first calls, then optimises
                actual = run(program)
        finally:
            torch._C._debug_set_autodiff_subgraph_inlining(True)
        torch.testing.assert_close(actual, run(Model()), equal_nan=True)


if __name__ == "__main__":
    TestAutodiffJit().test_matches_eager()
"""


def script(case: Case) -> str:
    source = module_source(tracked_as_inputs(case))
    return _SCRIPT.format(imports=torch_imports(source), source=source, calls=CALLS)

"""LibTorch needs nothing but torch."""

from fuzz.backends.protocol import Backend, Fault, Launch, Program, Status, python_worker
from fuzz.backends.spec import Spec
from fuzz.case.profile import Profile
from fuzz.environments.python import installed_version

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
CALLS = 3


class LibTorch(Backend):
    name = "libtorch"
    summary = "forward and backward through TorchScript's C++ executor"

    def status(self, spec: Spec) -> Status:
        version = (installed_version("torch") or "").partition("+")[0]
        if spec.release not in (None, version):
            return Status(False, advice=f"it is the torch that is installed ({version}); install fuzz beside another")
        return Status(True, version, "native")

    def launch(self, spec: Spec) -> Launch:
        return Launch(python_worker("fuzz.backends.libtorch.worker:Executor"), lifetime=2000, forks=True)

    def profile(self, spec: Spec) -> Profile:
        return Profile(dtypes=("float32",) * 30 + ("int64", "bool"), gradients=1, empty=0.02, patterns=0.2)

    def reproducer(self, fault: Fault) -> Program:
        from fuzz.backends.libtorch.worker import tracked_as_inputs  # needs torch, which a declaration must not import
        from fuzz.eager.spelling import module_source, torch_imports

        source = module_source(tracked_as_inputs(fault.case))
        return Program("python", _SCRIPT.format(imports=torch_imports(source), source=source, calls=CALLS))

"""A test as coremltools' own suite writes them, with the class in which it belongs."""

import re
import textwrap
from pathlib import Path

from fuzz.backends.coreml.releases import source_of
from fuzz.backends.interface import TRACE
from fuzz.backends.protocol import Fault
from fuzz.backends.tolerances import tolerance_for
from fuzz.case.model import Case
from fuzz.case.stand_ins import STAND_IN_NAMES
from fuzz.eager.spelling import module_source

FILE = "coremltools/converters/mil/frontend/torch/test/test_torch_ops.py"
_CLASS = re.compile(r"^class (Test\w+)\(TorchBaseTest\):", re.MULTILINE)
_PLAIN_OPTIONS = {"frontend", "precision", "target"}  # `run_compare_torch` has an argument for these alone
_METHOD = """
@pytest.mark.parametrize("compute_unit", compute_units)
def test_{name}_regression(self, compute_unit):
{model}
    self.run_compare_torch(
        list(inputs),
        Model(),
        input_as_shape=False,
        frontend=TorchFrontend.{frontend},
        backend=("mlprogram", "{precision}"),
        minimum_deployment_target=ct.target.{target},
        compute_unit=compute_unit,
        rtol={tolerance.rtol:g},
        atol={tolerance.atol:g},
    )
"""


def suite_test(fault: Fault) -> str:
    """Empty for a case that the suite's helper cannot convert and call as the case does."""
    case, options = fault.case, fault.spec.options
    if options.keys() - _PLAIN_OPTIONS or not _is_one_static_call(case):
        return ""
    ops = [step.name.strip("_") for step in case.steps if step.name not in STAND_IN_NAMES]
    ops = list(dict.fromkeys(ops or [step.name for step in case.steps]))
    model = re.sub(r"\bF\.", "nn.functional.", module_source(case)).replace("\n\n\n", "\n\n")
    method = _METHOD.format(
        name="_".join(ops[:3]),
        model=textwrap.indent(model, "    "),
        frontend="TORCHSCRIPT" if options["frontend"] == TRACE else "TORCHEXPORT",
        precision=options["precision"],
        target=options["target"],
        tolerance=tolerance_for(fault, options["precision"] == "fp32"),
    )
    own = _class_for(ops, source_of(fault.spec.release).home / FILE)
    place = f"Add the method to {own}, in" if own else "Add the class to"
    header = f"class {own or 'Test' + ops[0].title().replace('_', '')}(TorchBaseTest):"
    comment = f"# {place} {FILE}.\n# It has not been run. It compares results only on macOS."
    return f"{comment}\n{header}{textwrap.indent(method, '    ')}"


def _is_one_static_call(case: Case) -> bool:
    varies = any(tensor.varies() for tensor in case.tensors.values())
    is_special = any(step.bodies or step.is_quantised for step in case.steps)
    return bool(case.inputs and case.steps) and not (case.states or case.calls or varies or is_special)


def _class_for(ops: list[str], path: Path) -> str:
    """The class that is named after one of the ops, or else the one that calls the first most often."""
    parts = _CLASS.split(path.read_text(encoding="utf-8")) if path.is_file() else [""]
    bodies = dict(zip(parts[1::2], parts[2::2], strict=True))
    for op in ops:
        wanted = {"test" + name.replace("_", "") for name in (op, re.sub(r"\dd$", "", op))}
        if named := next((name for name in bodies if name.lower() in wanted), ""):
            return named
    call = re.compile(rf"\.{ops[0].replace('_', '_?')}\b", re.IGNORECASE)
    counts = {name: len(call.findall(body)) for name, body in bodies.items()}
    return max(filter(counts.get, counts), key=counts.__getitem__, default="")

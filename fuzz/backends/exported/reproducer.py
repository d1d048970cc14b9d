"""A test that needs only torch and the stack, and compares real values. Its docstring says how it ran here."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fuzz.backends.dynamic_shapes import DynamicShapes, Ranges
from fuzz.backends.messages import Failure
from fuzz.backends.observed_fault import ObservedFault
from fuzz.backends.protocol import Fault
from fuzz.backends.quantising import scheme_in
from fuzz.backends.tolerances import tolerance_for
from fuzz.case.calls import further_inputs
from fuzz.case.model import Array, Case, Role, Tensor
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.eager.spelling import buffer_name, module_source, tensor_source, torch_imports

if TYPE_CHECKING:
    from fuzz.backends.exported.backend import ExportedBackend


def script(fault: Fault, backend: ExportedBackend) -> str:
    draft = _draft(fault, backend)
    return f'"""A test for pytest, or a script. {_what_it_does(draft, fault, backend)}"""\n\n{draft}'


def _what_it_does(draft: str, fault: Fault, backend: ExportedBackend) -> str:
    if not isinstance(fault, ObservedFault):
        return f"Not tried: {backend.package} is not ready here."
    if fault.outcome == Outcome.HANG and fault.fails:
        return "Not tried: it would hang."
    tried, failure = f"Tried on {backend.package} {fault.version}", fault.run(draft)
    if not fault.fails:
        return f"{tried}: it raises {failure.type}." if failure else f"{tried}: it passes."
    if failure and _is_the_fault(failure, fault):
        return f"{tried}: it fails with {failure.type}."
    return f"{tried}, where it does NOT show the fault."


def _is_the_fault(failure: Failure, fault: ObservedFault) -> bool:
    if fault.failure is None:
        return failure.type == AssertionError.__name__
    return fault.failure.type in (failure.type, failure.cause)


def _draft(fault: Fault, backend: ExportedBackend) -> str:
    imports, _, run = backend.script_part(fault).strip().partition("\n\n\n")
    standard, _, libraries = imports.rpartition("\n\n")
    case, model = fault.case, module_source(fault.case)
    calls = "calls"
    if isinstance(fault, ObservedFault) and fault.fails and fault.call < len(further_inputs(case)):
        calls = f"calls[:{fault.call + 1}]"
    head = f"{standard}\n\n{torch_imports(model)}{libraries}".strip()
    if scheme_in(fault.spec.options):
        body = ["model = quantise(Model())", *_check_of_quantiser(fault), f"program = {_export(case, 'model')}"]
    else:
        body = [f"program = {_export(case, 'Model()')}"]
    body += [f"outputs, buffers = run(program, {calls})", *_check(fault, backend, calls)]
    test = "\n    ".join(["def test():", *body])
    return "\n\n\n".join([head, f"{model}\n{_calls(case)}", run, test, 'if __name__ == "__main__":\n    test()\n'])


def _calls(case: Case) -> str:
    """The statement that defines `calls`."""
    later = [" ".join(f"{_literal(call[name])}," for name in case.inputs) for call in further_inputs(case)]
    listed = "".join(f"\n    ({call})," for call in later)
    return f"calls = [\n    inputs,{listed}\n]" if later else "calls = [inputs]"


def _export(case: Case, model: str) -> str:
    """The expression that exports the model."""
    shapes = DynamicShapes.of_case(case, Ranges.BOUNDED)
    dynamic = f", dynamic_shapes=[{', '.join(shapes.source())}]" if any(shapes.axes) else ""
    return f"torch.export.export({model}, calls[{shapes.example}]{dynamic}, strict=False)"


def _literal(array: Array) -> str:
    fields: dict[str, Any] = vars(array) | {"role": Role.INPUT}
    return tensor_source(Tensor(**fields))


def _check_of_quantiser(fault: Fault) -> list[str]:
    """A wrong shape or dtype may be the quantiser's. That is checked first, since such a program may not lower."""
    if fault.outcome not in (Outcome.SHAPE, Outcome.DTYPE):
        return []
    return [
        "for quantised, plain in zip(model(*inputs), Model()(*inputs)):",
        "    assert (quantised.shape, quantised.dtype) == (plain.shape, plain.dtype), quantised",
    ]


def _check(fault: Fault, backend: ExportedBackend, calls: str) -> list[str]:
    """The lines that compare the result with eager's. There are none for a fault that raises."""
    if fault.outcome not in (*SILENT, Outcome.OVERFLOW):
        return []
    case = fault.case
    subject = fault.subject if fault.subject in (*case.outputs, *case.states) else case.outputs[0]
    if subject in case.states:
        actual, expected = f'buffers["{buffer_name(subject)}"]', f"model.{buffer_name(subject)}"
    else:
        actual, expected = (f"{name}[{case.outputs.index(subject)}]" for name in ("outputs", "expected"))
    if fault.outcome == Outcome.DTYPE:
        return [f"assert {actual}.dtype == torch.{backend.result_dtype(fault.types[subject].dtype)}, {actual}.dtype"]
    is_quantised = scheme_in(fault.spec.options) is not None  # the quantised `model` is then the reference
    has_half = any(array.dtype in ("float16", "bfloat16") for array in fault.types.values())
    tolerance = tolerance_for(fault, full_precision=not (has_half or is_quantised))
    return [
        *([] if is_quantised else ["model = Model()"]),
        f"for call in {calls}:",
        "    expected = model(*(tensor.clone() for tensor in call))",
        "assert len(outputs) == len(expected)",
        f"torch.testing.assert_close({actual}, {expected}, {tolerance}, check_dtype=False)",
    ]

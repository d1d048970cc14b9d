"""A test that needs only torch and the stack, and compares real values. Its first line says what it was seen to do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fuzz.backends.capture import flexible_axes
from fuzz.backends.exported.job import example_and_bounds
from fuzz.backends.messages import Failure
from fuzz.backends.protocol import Fault
from fuzz.backends.seen import Seen
from fuzz.case.calls import further_inputs
from fuzz.case.model import Array, Case, Role, Tensor
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.eager.spelling import buffer_name, module_source, tensor_source, torch_imports

if TYPE_CHECKING:
    from fuzz.backends.exported.backend import ExportedBackend

#: Relative and absolute, the loosest first: a test should outlast a fix that rounds in another order.
_TOLERANCES = ((1e-3, 1e-3), (1e-4, 1e-6), (1e-6, 0))
_HALF_TOLERANCES = ((5e-2, 5e-2), (1e-2, 0))


def script(fault: Fault, backend: ExportedBackend) -> str:
    drafts = list(_drafts(fault, backend))
    if not isinstance(fault, Seen):
        return _noted(drafts[0], f"Not tried: {backend.package} is not ready here.")
    if fault.outcome == Outcome.HANG and fault.fails:
        return _noted(drafts[0], "Not tried: it would hang.")
    tried = f"Tried on {backend.package} {fault.version}"
    for draft in drafts:
        failure = fault.run(draft)
        if not fault.fails:
            return _noted(draft, f"{tried}: it {f'raises {failure.type}' if failure else 'passes'}.")
        if failure and _is_the_fault(failure, fault):
            return _noted(draft, f"{tried}: it fails with {failure.type}.")
    return _noted(drafts[0], f"{tried}, where it does NOT show the fault.")


def _is_the_fault(failure: Failure, fault: Seen) -> bool:
    if fault.failure is None:
        return failure.type == AssertionError.__name__
    return fault.failure.type in (failure.type, failure.cause)


def _noted(text: str, note: str) -> str:
    return f'"""A test for pytest, or a script. {note}"""\n\n{text}'


def _drafts(fault: Fault, backend: ExportedBackend) -> Iterator[str]:
    imports, _, run = backend.script_part(fault).strip().partition("\n\n\n")
    standard, _, libraries = imports.rpartition("\n\n")
    case, model = fault.case, module_source(fault.case)
    calls, exporting = _calls(case)
    count = 1 + fault.call if isinstance(fault, Seen) and fault.fails else 1 + len(further_inputs(case))
    made = f"calls[:{count}]" if count <= len(further_inputs(case)) else "calls"
    head = f"{standard}\n\n{torch_imports(model)}{libraries}".strip()
    start = [f"program = {exporting}", f"outputs, buffers = run(program, {made})"]
    for check in _checks(fault, backend, made):
        test = "\n    ".join(["def test():", *start, *check])
        yield "\n\n\n".join([head, f"{model}\n{calls}", run, test, 'if __name__ == "__main__":\n    test()\n'])


def _calls(case: Case) -> tuple[str, str]:
    """The statement that lists them, and the expression that exports the model."""
    later = [{**case.inputs, **each} for each in further_inputs(case)]
    spelled = ["".join(_spelled(it) + ", " for it in call.values()) for call in later]
    listed = "".join(f"\n    ({each.strip()})," for each in spelled)
    flexible = [flexible_axes(it, [call[name].shape for call in later]) for name, it in case.inputs.items()]
    sizes = [[it.shape for it in case.inputs.values()], *([it.shape for it in call.values()] for call in later)]
    place, bounds = example_and_bounds(sizes, flexible)
    axes = [", ".join(f"{at}: torch.export.Dim.DYNAMIC(max={most})" for at, most in each.items()) for each in bounds]
    shapes = f", dynamic_shapes=[{', '.join(f'{{{each}}}' for each in axes)}]" if any(bounds) else ""
    return (
        f"calls = [\n    inputs,{listed}\n]" if later else "calls = [inputs]",
        f"torch.export.export(Model(), calls[{place}]{shapes}, strict=False)",
    )


def _spelled(array: Array) -> str:
    fields: dict[str, Any] = vars(array) | {"role": Role.INPUT}
    return tensor_source(Tensor(**fields))


def _checks(fault: Fault, backend: ExportedBackend, made: str) -> Iterator[list[str]]:
    if fault.outcome not in (*SILENT, Outcome.OVERFLOW):
        yield []
        return
    case = fault.case
    eager = ["model = Model()", f"for call in {made}:", "    expected = model(*(each.clone() for each in call))"]
    subject = fault.subject if fault.subject in (*case.outputs, *case.states) else case.outputs[0]
    if subject in case.states:
        actual, expected = f'buffers["{buffer_name(subject)}"]', f"model.{buffer_name(subject)}"
    else:
        actual, expected = (f"{name}[{case.outputs.index(subject)}]" for name in ("outputs", "expected"))
    eager.append("assert len(outputs) == len(expected)")
    if fault.outcome == Outcome.DTYPE:
        yield [f"assert {actual}.dtype == torch.{backend.result_dtype(fault.types[subject].dtype)}, {actual}.dtype"]
        return
    half = any(each.dtype in ("float16", "bfloat16") for each in fault.types.values())
    for rtol, atol in _HALF_TOLERANCES if half else _TOLERANCES:
        limits = f"rtol={rtol}, atol={atol}, equal_nan=True, check_dtype=False"
        yield [*eager, f"torch.testing.assert_close({actual}, {expected}, {limits})"]

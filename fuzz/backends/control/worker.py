"""Runs a case through torch's decompositions."""

import functools
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch._decomp import core_aten_decompositions
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from fuzz.backends.attribution import BACKEND, EAGER, running
from fuzz.backends.control.backend import DTYPES
from fuzz.backends.control.faults import InjectedError, inject
from fuzz.backends.failures import Stopped
from fuzz.backends.messages import Observation, Request
from fuzz.backends.quantised_program import as_a_case, require_quantisable
from fuzz.backends.quantising import QUANTISE, Scheme, scheme_in
from fuzz.backends.serve import failure_from
from fuzz.case.document import to_document
from fuzz.case.model import Array, CaseError
from fuzz.eager.arrays import from_torch, to_torch
from fuzz.eager.run import run_once

_DECOMPOSITIONS = dict(core_aten_decompositions().materialize())
_DECOMPOSITIONS.pop(torch.ops.aten.select_scatter.default, None)  # it wrongly promotes to its source's dtype


class _Decomposing(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DECOMPOSITIONS and not func.is_view and not func._schema.is_mutable:
            result = _DECOMPOSITIONS[func](*args, **kwargs)
            if result is not NotImplemented:
                # Decompositions are written for functional graphs, where returning an operand does no harm.
                return result.clone() if isinstance(result, torch.Tensor) else result
        return func(*args, **kwargs)


class Decomposed:
    @staticmethod
    def warm_up() -> None:
        """The first op under a dispatch mode imports much more of torch."""
        warnings.simplefilter("ignore")
        with _Decomposing():
            torch.nn.functional.mish(torch.ones(1))

    def __call__(self, request: Request) -> Observation:
        """The case is the program, so every call runs the same one, on the same constants and states."""
        if scheme := scheme_in(request.options):
            return self._as_quantised(request, scheme)
        dtype, case = getattr(torch, DTYPES[request.options["precision"]]), request.case
        torch.set_default_dtype(dtype)

        def leaf(name: str, array: Array) -> torch.Tensor:
            values = to_torch(array)
            return values.to(_narrowed(values.dtype, dtype)).requires_grad_(case.tensors[name].requires_grad)

        states, seen = {name: leaf(name, array) for name, array in case.states.items()}, []
        for inputs in [{}, *(call.inputs for call in request.calls)]:
            given = {name: leaf(name, array) for name, array in (case.tensors | inputs).items()}
            seen.append(_observe(request, given if request.options["fault"] == "forget" else given | states, dtype))
        return replace(seen[0], later=seen[1:])

    def _as_quantised(self, request: Request, scheme: Scheme) -> Observation:
        from fuzz.backends.control.quantiser import quantised  # torch has deprecated it, and no other case needs it

        torch.set_default_dtype(torch.float32)
        try:
            require_quantisable(request)
            with running(EAGER):
                program = as_a_case(quantised(request.case, scheme), request.case)
        except Stopped as stopped:
            return replace(stopped.observation, later=[stopped.observation] * len(request.calls))
        seen = self(replace(request, case=program, options=request.options | {QUANTISE: ""}))
        return replace(seen, quantised=to_document(program))


@running(EAGER)
def _observe(request: Request, given: Mapping[str, torch.Tensor], dtype: torch.dtype) -> Observation:
    try:
        with _Decomposing(), sdpa_kernel(SDPBackend.MATH):  # the fused kernel's decomposition has no backward
            run = run_once(request.case, given, functools.partial(_call, dtype, request.options))
    except InjectedError as error:
        return Observation(failure=failure_from(error, "forward", "control"))
    except CaseError as error:
        return Observation(gap=f"torch has no kernel or decomposition here: {error}")
    gradients = {name: None if grad is None else from_torch(grad) for name, grad in run.gradients.items()}
    states = {name: from_torch(given[name]) for name in request.case.states}
    return Observation(list(map(from_torch, run.outputs)), gradients, states=states)


def _narrowed(argument: Any, dtype: torch.dtype) -> Any:
    return dtype if argument is torch.float32 else argument


def _call(
    dtype: torch.dtype,
    options: Mapping[str, str],
    operator: Callable[..., Any],
    args: list[Any],
    kwargs: dict[str, Any],
) -> Any:
    args = [_narrowed(argument, dtype) for argument in args]
    result = operator(*args, **{key: _narrowed(argument, dtype) for key, argument in kwargs.items()})
    if operator.__name__.partition(".")[0] == options.get("op") and isinstance(result, torch.Tensor):
        with running(BACKEND):  # the injected fault is all that the control adds to torch
            return inject(options["fault"], float(options["size"]), result)
    return result

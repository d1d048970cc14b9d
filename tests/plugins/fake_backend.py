"""A backend for testing searches: eager PyTorch, with the faults that its options name.

`fake:wrong=tanh` adds 1 to the result of `tanh`. `fake:raises=neg+exp` raises in an `exp` that runs after a `neg`.
`fake:wrong=tanh|cos` has two separate faults. The fixture `fake_backend` makes the name `fake` known.
With `at=0`, a fault shows only where the op's first operand holds a 0. `further=2` asks for two further inputs.
With `only=strided` it shows only where that operand is not contiguous, and with `only=named` only in a program that has
a name which starts with a digit.
With `between=1..2`, `wrong` spoils only the elements whose input is in that range, by adding 1 or else `adds`.
`kernel=NAME` names the kernel of a crash.
"""

import contextlib
import os
import signal
import tempfile
from dataclasses import replace
from pathlib import Path

import fuzz
from fuzz.backends.attribution import calling
from fuzz.case.model import CaseError

#: `flaky` crashes every second time, `lacks` is a documented refusal, and `unchecked` is a gap in the harness.
FAULTS = ("wrong", "raises", "crashes", "flaky", "lacks", "unchecked")


class Fake(fuzz.Backend):
    name = "fake"
    summary = "eager PyTorch with chosen faults, for tests"
    by_default = False
    rules = (fuzz.Rule("unsupported", "the option `lacks`", message="no kernel"),)

    def options(self, spec):
        return {fault: fuzz.Option(()) for fault in (*FAULTS, "at", "only", "further", "between", "adds", "kernel")}

    def abilities(self, spec):
        if "only" in spec.options:
            return frozenset([fuzz.Ability.STRIDES, fuzz.Ability.NAMES])
        return frozenset([fuzz.Ability.CALLS] if "further" in spec.options else [])

    def profile(self, spec):
        further = spec.options.get("further")
        return fuzz.Profile(pack=4, further_inputs=int(further)) if further else fuzz.Profile()

    def status(self, spec):
        return fuzz.Status(True, "1.0", "native")

    def launch(self, spec):
        return fuzz.Launch(fuzz.python_worker("fake_backend:worker"), forks=True, shared=True, shares_torch=True)

    def trivial_case(self, spec):
        """It has no steps, so no fault can break it."""
        return fuzz.Case(super().trivial_case(spec).tensors, [], ["x"])


class _Stop(BaseException):
    """Carries the observation. An `Exception` would be taken for eager rejecting the program."""


def _fault(options, ops):
    """The fault of the last of `ops`, which are the ops that have run so far."""
    for fault in FAULTS:
        for pattern in options.get(fault, "").split("|"):
            *earlier, last = pattern.split("+")
            if last == ops[-1] and set(earlier) <= set(ops[:-1]):
                return fault
    return None


def _is_held_so(request, args):
    if request.options.get("only") == "strided":
        return not args[0].is_contiguous()
    return "only" not in request.options or any((x.name or "")[:1].isdigit() for x in request.case.tensors.values())


def _is_flaky_crash_due():
    flag = Path(tempfile.gettempdir(), "has-crashed")  # the folder outlives this process
    if flag.exists():
        flag.unlink()
        return False
    flag.touch()
    return True


def worker():
    from fuzz.eager.run import run_once  # imports torch, which the driver must not

    def observe(request):
        first, *later = (observe_call(request, inputs) for inputs in [{}, *(call.inputs for call in request.calls)])
        return replace(first, later=later)

    def observe_call(request, inputs):
        ops = []

        def call(operator, args, kwargs):
            ops.append(operator.__name__.partition(".")[0])
            is_due = "at" not in request.options or (args[0] == float(request.options["at"])).any()
            fault = _fault(request.options, ops) if is_due and _is_held_so(request, args) else None
            if fault == "crashes" or (fault == "flaky" and _is_flaky_crash_due()):
                os.kill(os.getpid(), signal.SIGSEGV)
            if fault in ("raises", "lacks"):
                message = f"no kernel for {ops[-1]}" if fault == "lacks" else f"{ops[-1]} is broken"
                raise _Stop(fuzz.Observation(failure=fuzz.Failure("run", "RuntimeError", message, ops[-1])))
            if fault == "unchecked":
                raise _Stop(fuzz.Observation(gap=f"no lowering for {ops[-1]}"))
            result = operator(*args, **kwargs)
            if fault == "wrong" and "between" in request.options:
                low, high = map(float, request.options["between"].split(".."))
                spoilt = result + float(request.options.get("adds", 1))
                return spoilt.where((args[0] >= low) & (args[0] <= high), result)
            return result + 1 if fault == "wrong" else result

        tensors = {name: fuzz.to_torch(tensor) for name, tensor in (request.case.tensors | inputs).items()}
        try:
            with calling([kernel]) if (kernel := request.options.get("kernel")) else contextlib.nullcontext():
                outputs = run_once(request.case, tensors, call).outputs
        except _Stop as stop:
            return stop.args[0]
        except CaseError as error:
            return fuzz.Observation(gap=str(error))
        return fuzz.Observation([fuzz.from_torch(output) for output in outputs])

    return observe

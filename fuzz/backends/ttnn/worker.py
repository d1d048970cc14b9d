"""Opens one TT-NN device, and makes each case's calls on it."""

import re
import shutil
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import ttnn

from fuzz.backends.lowering import Gap, Operand
from fuzz.backends.messages import Failure, Frame, Observation, Request, Shortfall
from fuzz.backends.serve import failure_from
from fuzz.backends.ttnn.calls import Call, Calls, Constant
from fuzz.backends.ttnn.cards import claim_card
from fuzz.backends.ttnn.documented import RANGES, dtypes_in
from fuzz.backends.ttnn.lowering import lower
from fuzz.backends.ttnn.mock import STAND_INS
from fuzz.backends.ttnn.rules import VALIDATION
from fuzz.case.model import Array
from fuzz.eager.arrays import from_torch, to_torch, type_of

#: Stand-in kernels are quick to make and fill gigabytes an hour, so they are kept in the scratch folder, and few.
_MOST_STAND_INS = 3000
_CHECK = re.compile(
    r"(TT_FATAL|TT_THROW|TT_ASSERT) @ (\S+?):(\d+): (.*?)(?:\ninfo:\n(.*?))?(?:\nbacktrace:.*)?\Z", re.DOTALL
)


class _Undocumented(Exception):
    """The docs promise nothing for this call, so its values cannot be wrong."""


class Device:
    def __init__(self, mode: str) -> None:
        self._has_values = mode != "mock"
        if sum(1 for _ in Path(STAND_INS).glob("*/kernels/*/*")) > _MOST_STAND_INS:
            shutil.rmtree(STAND_INS)
        if mode == "device":
            claim_card()
        self._device = ttnn.open_device(device_id=0)

    def close(self) -> None:
        ttnn.close_device(self._device)

    def __call__(self, request: Request) -> Observation:
        case, values, echoes = request.case, {}, {}
        if case.tracked:
            return Observation(limit="TT-NN has no autodiff")
        try:
            steps = lower(case, request.types, request.options)
        except Gap as gap:
            return Observation(gap=str(gap), shortfall=Shortfall.LOWERING)
        try:
            for name, tensor in case.tensors.items():
                placed = self._evaluate(Calls(request.options).placed(tensor.dtype), {})
                on_host = ttnn.from_torch(to_torch(tensor), dtype=placed["dtype"], layout=placed["layout"])
                echoes[name] = from_torch(ttnn.to_torch(on_host))
                values[name] = ttnn.from_torch(to_torch(tensor), **placed)
            for step, call in steps:
                result = self._evaluate(call, values)
                results = list(result) if isinstance(result, (list, tuple)) else [result]
                if len(results) != len(step.outs):
                    return Observation(miscount=f"{step.name} gives {len(results)} tensors, not {len(step.outs)}")
                values.update(zip(step.outs, results, strict=True))
            return Observation([self._read(values[name]) for name in case.outputs], echoes=echoes)
        except _Undocumented as outside:
            return Observation(limit=str(outside))
        except Exception as error:
            return Observation(failure=_failure(error))

    def _read(self, tensor: Any) -> Array:
        result = ttnn.to_torch(tensor)
        return from_torch(result) if self._has_values else type_of(result)

    def _evaluate(self, item: Any, values: dict[str, Any]) -> Any:
        if isinstance(item, Operand):
            return values[item.name]
        if isinstance(item, Constant):
            return self._device if item.name == "device" else _attribute(item.name)
        if isinstance(item, (list, tuple)):
            return type(item)(self._evaluate(each, values) for each in item)
        if isinstance(item, dict):
            return {key: self._evaluate(each, values) for key, each in item.items()}
        if not isinstance(item, Call):
            return item
        args, kwargs = self._evaluate(item.args, values), self._evaluate(item.kwargs, values)
        if item.function == "[]":
            return args[0][args[1]]
        if self._has_values and args and isinstance(args[0], ttnn.Tensor):
            _keep_to_the_docs(item.function, args[0])
        return _attribute(item.function)(*args, **kwargs)


def _keep_to_the_docs(function: str, operand: Any) -> None:
    dtypes = dtypes_in(_attribute(function).__doc__ or "")
    if dtypes and operand.dtype.name not in dtypes:
        raise _Undocumented(f"ttnn.{function} documents {', '.join(dtypes)}, and not {operand.dtype.name}")
    if function in RANGES and (ttnn.to_torch(operand).abs() >= RANGES[function]).any():
        raise _Undocumented(f"ttnn.{function} documents operands between -{RANGES[function]} and {RANGES[function]}")


def _attribute(name: str) -> Any:
    found = ttnn
    for part in name.split("."):
        found = getattr(found, part)
    return found


def _failure(error: Exception) -> Failure:
    """A native check names its file and line. The file stands for the function, as no backtrace has names."""
    failure = failure_from(error, "run", "ttnn")
    check = _CHECK.search(failure.message)
    if check is None:
        if not failure.function:
            raise error  # not from ttnn, so ours
        return failure
    macro, path, line, condition, info = check.groups(default="")
    file = re.sub(r".*?/(?=(ttnn|tt_metal|tt_stl)/)", "", path, count=1)
    return replace(
        failure,
        stage=VALIDATION if "ttnn/operations/" in file else "run",
        type=macro,
        message=f"{info.strip()}\n{condition.strip()}".strip(),
        function=PurePath(file).stem,
        traceback=f"  {file}",
        frames=(Frame(file, PurePath(file).stem, int(line)),),
    )

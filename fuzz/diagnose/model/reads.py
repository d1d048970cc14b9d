"""Finds where a model reads values of its data into Python, as `if x.sum() > 0` does. A trace keeps what it read."""

import contextlib
import copy
import dis
import io
import math
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch._ops import HigherOrderOperator
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from fuzz.diagnose.model.dataflow import Dataflow, Origin, Source, TooMuchWork, fingerprint, joined
from fuzz.eager.control_flow import CONTROL_FLOW, WRAPPERS, call_unseen, spying_on_higher_order_ops
from fuzz.eager.models import FlatModule
from fuzz.eager.places import call_site, is_user_file, users_line
from fuzz.eager.strides import copy_of

#: The functions and attributes through which a tensor's values leave the graph.
_READ_VALUES = frozenset(
    """
    __array__ __bool__ __complex__ __contains__ __deepcopy__ __dlpack__ __float__ __index__ __int__ allclose data equal
    is_nonzero item numpy tolist
    """.split()
)
_BUILD_FROM_VALUES = ("tensor", "new_tensor", "as_tensor", "asarray")
#: These read the data only if a size depends on it. Iterating over a tensor calls `unbind`.
_READ_SIZES = ("shape", "size", "numel", "nelement", "__len__", "unbind", "split")
_LONGER, _MOST_ADDED = 64, 2**29  # a run on other inputs may do this many times the work, and add this many elements


@dataclass(frozen=True)
class Read:
    site: Hashable  # where in the source, with its callers. Layers that share their code share a site
    number: int  # how many reads this run has made at the site before
    line: str  # the user's file and line
    value: Any
    sources: frozenset[Source]
    #: For a read of sizes, those sizes that come from the data. None for a read of values.
    dynamic_sizes: frozenset[int] | None = None
    #: Torch itself took the value, as for `x[:count]`. It cannot be replaced, and a trace usually follows it.
    is_implicit: bool = False
    is_branch: bool = False  # it is the predicate of a `torch.cond`, of which export keeps both branches

    @property
    def digest(self) -> int:
        if self.dynamic_sizes is not None and type(self.value) is tuple:
            return len(self.value)
        if isinstance(self.value, torch.Tensor):
            return fingerprint(self.value)
        return hash(self.value.tobytes() if isinstance(self.value, np.ndarray) else repr(self.value))


#: Gives the value that the model is to see instead of a read's own.
Replacer = Callable[[Read], Any]


@dataclass(frozen=True)
class WatchedRun:
    reads: list[Read]
    work: int  # in elements
    outputs: list[torch.Tensor] | None = None  # None if the model raised
    origin: Origin = field(default=Origin(0))  # of the outputs and the followed buffers together
    output_sources: frozenset[Source] = frozenset()
    error: str = ""  # what it raised
    is_refused: bool = False  # whether it ended at a `raise` or an `assert`, and not inside an op
    thresholds: Sequence[float] = ()  # numbers that the data was, or may have been, compared with

    def at(self, site: Hashable) -> list[Read]:
        return [read for read in self.reads if read.site == site]


def watch(
    module: FlatModule,
    inputs: Sequence[torch.Tensor],
    buffers: Sequence[str] = (),
    replace: Replacer | None = None,
    most_work: float = math.inf,
) -> WatchedRun:
    """Runs the module, and leaves it as it was. Only reads that depend on the inputs or on `buffers` are listed."""
    flow, inputs = Dataflow(most_work), list(map(copy_of, inputs))
    for name, tensor in (*module.wrapped.named_parameters(), *module.wrapped.named_buffers()):
        flow.assign(tensor, Origin(hash(name), frozenset([name] if name in buffers else [])))
    for index, tensor in enumerate(inputs):
        flow.assign(tensor, Origin(index, frozenset([index])))
    reader = _Reader(flow, replace, sys._getframe())
    with undisturbed(module):
        try:
            with spying_on_higher_order_ops(call_unseen), reader, flow:
                outputs = module(*inputs)
        except Exception as error:
            return WatchedRun(reader.reads, flow.work, error=type(error).__name__, is_refused=_is_refusal(error))
        reader.note_what_torch_took()  # TorchScript calls no torch function
        of_outputs = joined("", map(flow.origin_of, outputs))
        kept = [flow.origin_of(buffer) for name, buffer in module.wrapped.named_buffers() if name in buffers]
        return WatchedRun(
            reader.reads,
            flow.work,
            [output.detach().clone() for output in outputs],
            joined("", [of_outputs, *kept]),
            of_outputs.sources,
            thresholds=[number for number in flow.compared_with | reader.constants if math.isfinite(number)],
        )


def work_limit(usual: float) -> float:
    """At this much work, a run on inputs that the user never gave is stopped. A loop on their values may never end."""
    return min(usual * _LONGER, 2 * usual + _MOST_ADDED)


@contextlib.contextmanager
def undisturbed(module: FlatModule) -> Iterator[None]:
    """For a run on inputs that the user never gave: it prints nothing, and its buffers and attributes are restored."""
    attributes = [(vars(part), dict(vars(part))) for part in module.wrapped.modules()]
    torch.manual_seed(0)
    try:
        with module.unchanged(), contextlib.redirect_stdout(io.StringIO()), torch.jit.optimized_execution(False):
            yield
    finally:
        for now, before in attributes:
            now.clear()
            now.update(before)


class SitesOfReads(TorchFunctionMode):
    """Collects the site of every read, whatever it depends on. Libraries skip many of theirs while they are traced."""

    def __init__(self) -> None:
        super().__init__()
        self.sites: set[Hashable] = set()
        self._outermost = sys._getframe(1)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = _name_of(func)
        if name in _READ_VALUES or name in _BUILD_FROM_VALUES or name in _READ_SIZES:
            self.sites.add(_site(self._outermost))
        return func(*args, **kwargs or {})


class _Reader(TorchFunctionMode):
    def __init__(self, flow: Dataflow, replace: Replacer | None, outermost: FrameType) -> None:
        super().__init__()
        self._flow, self._replace, self._outermost = flow, replace, outermost
        self._counts = Counter[Hashable]()
        self.reads: list[Read] = []
        self.constants: dict[float, None] = {}  # the numbers in the functions that read

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, HigherOrderOperator):
            return self._follow(func, args, kwargs or {})
        flow, name = self._flow, _name_of(func)
        try:
            result = func(*args, **kwargs or {})
        finally:
            taken, flow.taken = flow.taken, []
        origin = joined("", map(flow.origin_of, _tensors_read(name, args)))
        if origin.sources and name not in _READ_SIZES:
            return self._seen(self._read(_snapshot(result), origin), result)
        if origin.has_dynamic_size:
            return self._seen(self._read(result, origin, dynamic_sizes=frozenset(flow.dynamic_sizes)), result)
        flow.taken = taken
        self.note_what_torch_took()
        return result

    def note_what_torch_took(self) -> None:
        taken, self._flow.taken = self._flow.taken, []
        if taken:
            numbers, origins = zip(*taken, strict=True)
            self._read(numbers, joined("", origins), is_implicit=True)

    def _follow(self, op: HigherOrderOperator, args: Any, kwargs: dict[str, Any]) -> Any:
        """Runs `torch.cond` or a loop as plain Python. A loop has one body, so its predicate hides no code."""

        def decide(predicate: Any) -> bool:
            with torch._C.DisableTorchFunction():
                value, self._flow.taken = bool(predicate), []
                origin = self._flow.origin_of(predicate) if isinstance(predicate, torch.Tensor) else Origin(0)
                is_open = op.name() == "cond" and origin.sources
                return bool(self._seen(self._read(value, origin, is_branch=True), value) if is_open else value)

        if op.name() in CONTROL_FLOW:
            with self:
                return CONTROL_FLOW[op.name()][1](decide, *args, **kwargs)[0]
        if op.name() in WRAPPERS:
            with self:
                return WRAPPERS[op.name()](*args, **kwargs)
        return op(*args, **kwargs)

    def _read(self, value: Any, origin: Origin, **details: Any) -> Read:
        site = _site(self._outermost)
        self.reads.append(
            Read(site, self._counts[site], users_line() or _torch_line(), value, origin.sources, **details)
        )
        self._counts[site] += 1
        if frame := next(_users_frames(self._outermost), None):
            numbers = tree_leaves(frame.f_code.co_consts)
            self.constants.update(dict.fromkeys(number for number in numbers if type(number) in (int, float)))
        return self.reads[-1]

    def _seen(self, read: Read, result: Any) -> Any:
        """What the model gets. A tensor that has left the graph is a constant from here on."""
        with torch._C._DisableTorchDispatch():
            if self._replace and (replaced := self._replace(read)) is not read.value:
                result = _snapshot(replaced)
        if isinstance(result, torch.Tensor):
            self._flow.assign(result, Origin(fingerprint(result), read.sources))
        return result


def _name_of(func: Any) -> str:
    name = getattr(func, "__name__", "")
    return getattr(func.__self__, "__name__", "") if name == "__get__" else name


def _tensors_read(name: str, args: Sequence[Any]) -> list[torch.Tensor]:
    if name in _READ_SIZES:
        read = args[:1]
    elif name in _READ_VALUES:
        read = args[:1] if name == "__deepcopy__" else args
    elif name in _BUILD_FROM_VALUES:
        read = args[1:2] if name == "new_tensor" else args[:1]
        if name.startswith("as") and read and isinstance(read[0], torch.Tensor):  # it returns the tensor itself
            read = ()
    else:
        return []
    return [leaf for leaf in tree_leaves(read) if isinstance(leaf, torch.Tensor)]


def _snapshot(value: Any) -> Any:
    """A copy, if the model could change the value later."""
    if isinstance(value, torch.Tensor):
        with torch._C._DisableTorchDispatch():
            return value.detach().clone()
    return copy.deepcopy(value) if isinstance(value, (list, np.ndarray)) else value


def _users_frames(outermost: FrameType) -> Iterator[FrameType]:
    """Innermost first."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame is outermost:
            return
        if is_user_file(frame.f_code.co_filename):
            yield frame


def _site(outermost: FrameType) -> Hashable:
    """Callers are told apart by their lines, since Python moves an instruction's offset once it has specialised it."""
    return call_site(), *((frame.f_code, frame.f_lineno) for frame in _users_frames(outermost))


def _torch_line() -> str:
    """For a model that is one of torch's own layers."""
    return call_site().rpartition(":")[0].rpartition("site-packages/")[2]


def _is_refusal(error: Exception) -> bool:
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    is_raised = last is not None and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_raised and not isinstance(error, TooMuchWork)

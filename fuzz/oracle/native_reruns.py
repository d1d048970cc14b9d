"""How far rounding can move a whole model's outputs, from a few cheap reruns in the model's own dtypes.

`Bounds` follows each rounding of the backend's precision, but costs up to 64 runs in float64.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from fuzz.case.model import Case, CaseError
from fuzz.eager.aliasing import memory_of
from fuzz.eager.run import leaves, run_once
from fuzz.eager.uninitialised import leaves_memory_unset
from fuzz.oracle import quantised
from fuzz.oracle.dependence import tensors_in
from fuzz.oracle.differences import size_of
from fuzz.oracle.marking import EagerMode
from fuzz.oracle.pairs import as_pairs, is_inexact
from fuzz.oracle.rounding import Error, Rounding, Ties
from fuzz.oracle.rounding_table import rounding_of

_WHOLE_UP_TO = 2**11  # whole numbers that every precision holds and adds exactly: positions, masks, counts
_SHAKEN_LEAF = 2**16  # elements; a larger constant is a weight, whose rounding is that of the products that use it
_STATE_EPSILON = 2.0**-10  # the coarsest precision in which any converter keeps a state, whatever it computes in
#: What stands in for every random float and integer. NaN passes through arithmetic, and the others flip comparisons.
_STAND_INS = ((math.nan, 0), (1e4, 1), (-1e4, 0))


@dataclass(frozen=True)
class Rerun:
    outputs: list[torch.Tensor] | None  # None if the jitter moved an index or a size out of range
    draws: bool  # whether the program reads random numbers or uninitialised memory


def rerun(
    case: Case,
    epsilon: float,
    number: int,
    amplitude: float = 1,
    state_errors: Mapping[str, torch.Tensor] | None = None,
    nudge: quantised.Nudge | None = None,
    state_epsilon: float = _STATE_EPSILON,
) -> Rerun:
    """With every computed float off by up to `amplitude` epsilons, and other random numbers.

    `state_errors` says how far earlier calls have left each element of a state from eager's. `nudge` moves what a
    step quantises.
    """
    given = {name: leaf.detach() for name, leaf in leaves(case).items()}
    if nudge and number % 2:  # a backend may also keep a bias as it is
        given |= quantised.rounded_biases(case, given)
    mode = _Jitter(epsilon * amplitude, max(epsilon, state_epsilon) * amplitude, number)
    for name in case.states:
        mode.states.add(memory_of(given[name]))
        mode.shake(given[name])
        if state_errors and name in state_errors:
            given[name].addcmul_(state_errors[name], mode.uniform(given[name]), value=amplitude)
    for name, tensor in given.items():
        if memory_of(tensor) in mode.states:
            continue
        if name in case.inputs or tensor.numel() <= _SHAKEN_LEAF:
            given[name] = mode.shake(tensor.clone())
        elif is_inexact(tensor):
            mode.weights.add(memory_of(tensor))
    return run_under(case, given, mode, number + 1, nudge=nudge)


def random_elements(case: Case, expected: list[torch.Tensor]) -> list[torch.Tensor]:
    """For each output, the elements that depend on random numbers or on uninitialised memory."""
    expected = list(map(as_pairs, expected))
    masks = [torch.zeros_like(output, dtype=torch.bool) for output in expected]
    for stand_in in _STAND_INS:
        given = {name: leaf.detach() for name, leaf in leaves(case).items()}
        outputs = run_under(case, given, Undisturbed(), 0, stand_in).outputs
        for index, mask in enumerate(masks):
            other = None if outputs is None else as_pairs(outputs[index])
            if other is None or other.shape != mask.shape:
                mask.fill_(True)
            else:
                mask |= ~torch.isclose(other, expected[index], equal_nan=True)
    return masks


def run_under(
    case: Case,
    given: dict[str, torch.Tensor],
    mode: "Undisturbed",
    seed: int,
    stand_in: tuple[float, int] | None = None,
    nudge: quantised.Nudge | None = None,
) -> Rerun:
    stored = {memory_of(tensor) for name, tensor in given.items() if name not in case.states} if nudge else set()

    def call(operator: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if nudge:
            with _disable_current_modes():
                args = quantised.nudged(operator, args, kwargs, nudge, stored)
        result = operator(*args, **kwargs)
        return result.copy_(torch.randn(result.shape) * 100) if leaves_memory_unset(operator) else result

    mode.stand_in = stand_in
    try:
        with torch.random.fork_rng(devices=[]), mode:
            torch.default_generator.manual_seed(seed)
            return Rerun(run_once(case, given, call).outputs, mode.draws)
    except CaseError:
        return Rerun(None, mode.draws)


class Undisturbed(EagerMode):
    """Notes whether a kernel draws random numbers, and replaces them if it has a stand-in."""

    draws = False
    stand_in: tuple[float, int] | None = None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        state = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in func.tags else None
        result = self.compute(func, args, kwargs or {})
        if state is not None and not state.equal(torch.get_rng_state()):
            self.draws = True
            for tensor in tensors_in(result):
                if self.stand_in:
                    tensor.fill_(self.stand_in[0] if is_inexact(tensor) else self.stand_in[1])
        return result

    def compute(self, kernel: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return kernel(*args, **kwargs)


class _Jitter(Undisturbed):
    """Each element is shaken in proportion to itself. A kernel that sums many terms has its operands shaken too, so
    an element that cancels moves as far as its own terms allow.
    """

    def __init__(self, epsilon: float, state_epsilon: float, number: int) -> None:
        super().__init__()
        self._epsilon, self._state_epsilon = epsilon, state_epsilon
        self._random = torch.Generator().manual_seed(number)
        self.states: set[int] = set()
        self.weights: set[int] = set()  # the memory of constants that were too large to shake beforehand

    def compute(self, kernel: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if kernel.is_view or torch.Tag.inplace_view in kernel.tags:
            return kernel(*args, **kwargs)
        rounding = rounding_of(kernel)
        pointwise = rounding.pointwise or torch.Tag.pointwise in kernel.tags
        computes = rounding.error is not Error.NONE
        floats = [operand for operand in tensors_in(args) if is_inexact(operand)]
        floor = _error_floor(rounding, pointwise, floats)
        if computes:
            args = self._with_shaken_operands(kernel, args, floats, pointwise)
        result = kernel(*args, **kwargs)
        if rounding.ties is Ties.INDICES or (rounding.ties is Ties.SECOND and isinstance(result, tuple)):
            operand = args[0].double()
            other = kernel(operand + self.uniform(operand) * (operand.abs() + 1e-30) * 1e-12, *args[1:], **kwargs)
            return (result[0], other[1]) if isinstance(result, tuple) else other
        inexact = computes or any(map(self._is_weight, floats))
        for tensor in tensors_in(result):
            if (inexact and not self._is_weight(tensor)) or memory_of(tensor) in self.states:
                self.shake(tensor, floor)
        return result

    def shake(self, tensor: torch.Tensor, floor: torch.Tensor | float = 0, even_whole: bool = False) -> torch.Tensor:
        """In place, by up to an epsilon of each element's size plus `floor`."""
        if not is_inexact(tensor) or not tensor.numel() or 0 in tensor.stride() or tensor.is_conj():
            return tensor
        if not even_whole and is_small_and_whole(tensor):
            return tensor
        size = size_of(tensor).add_(floor)
        # The largest finite numbers stand for infinities, and must not become them.
        size.masked_fill_(size > torch.finfo(size.dtype).max / 4, 0)
        epsilon = self._state_epsilon if memory_of(tensor) in self.states else self._epsilon
        parts = as_pairs(tensor)
        parts.addcmul_(size[..., None] if tensor.is_complex() else size, self.uniform(parts), value=epsilon)
        return tensor

    def _with_shaken_operands(self, kernel: Any, args: Any, floats: list[torch.Tensor], pointwise: bool) -> Any:
        """A product is shaken through any one factor, so weights are left alone where there is another."""
        weights = [operand for operand in floats if self._is_weight(operand)]
        if pointwise:  # its other operands were shaken when they were computed
            chosen = weights
        elif not weights and all(map(is_small_and_whole, floats)):
            chosen = []
        else:
            chosen = [operand for operand in floats if not self._is_weight(operand)] or weights
        written = memory_of(floats[0]) if kernel._schema.is_mutable and floats else None
        shaken = {id(operand) for operand in chosen if memory_of(operand) not in {written, *self.states}}

        def replaced(operand: torch.Tensor) -> torch.Tensor:
            return self.shake(operand.clone(), even_whole=True) if id(operand) in shaken else operand

        return tree_map_only(torch.Tensor, replaced, args) if shaken else args

    def _is_weight(self, tensor: torch.Tensor) -> bool:
        return memory_of(tensor) in self.weights

    def uniform(self, like: torch.Tensor) -> torch.Tensor:
        return torch.empty(like.shape, dtype=like.dtype).uniform_(-1, 1, generator=self._random)


def _error_floor(rounding: Rounding, pointwise: bool, floats: list[torch.Tensor]) -> torch.Tensor | float:
    """What a result is accurate to an epsilon of, however small it is itself."""
    if rounding.error not in (Error.ABSOLUTE, Error.UNIT):
        return 0
    if not rounding.scales_with_operands:
        return 1
    return size_of(floats[0]) if pointwise and floats else 0


def is_small_and_whole(tensor: torch.Tensor) -> bool:
    parts = as_pairs(tensor)
    if not parts.equal(parts.round()):
        return False
    size = size_of(parts)
    return bool(((size <= _WHOLE_UP_TO) | (size > torch.finfo(size.dtype).max / 4)).all())

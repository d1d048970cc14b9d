"""The calls that make up one op's grid, one dimension at a time."""

import itertools
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from fuzz.case.dtypes import kind
from fuzz.case.strides import Layout
from fuzz.sources.sweep import arguments, data, operands
from fuzz.sources.sweep.boundaries import boundaries_of, degeneracy
from fuzz.sources.sweep.call import Call
from fuzz.sources.sweep.cover import cover
from fuzz.sources.sweep.data import Edge
from fuzz.sources.sweep.seeds import Seeds

T = TypeVar("T")

_TRIES = 4  # calls on which a variation is tried, before eager is taken to refuse it
_MOST_MODES = 4  # a string with more values than this is free text, such as an equation
_USUAL = ("float32", "int64", "bool", "float16")  # every ordered pair of these is tried


class Variations:
    """`accepts` says whether eager and the backend take a call. Each method may also give calls that they do not."""

    def __init__(self, seeds: Seeds, dtypes: Sequence[str], int_bits: int, accepts: Callable[[Call], bool]) -> None:
        self._int_bits, self._accepts = int_bits, accepts
        self._turn = zlib.crc32(seeds.wide.op.encode())  # so that different ops pair their dimensions differently
        ordinary = [call for call in seeds.small if not degeneracy(call) and (not call.main or call.main.size > 1)]
        starts = (ordinary or seeds.small)[:_TRIES]
        #: The plainest call in each dtype that the op takes.
        self.plain = {dtype: call for dtype in dtypes if (call := self._in_dtype(starts, dtype))}
        self._dtype = next(iter(self.plain), "")  # the one in which the op meets every boundary
        own = seeds.wide.main.dtype if seeds.wide.main else self._dtype
        small = seeds.small if own == self._dtype else [data.retyped(call, self._dtype) for call in seeds.small]
        self._calls = list(filter(accepts, small)) if self.plain else []
        self._ordinary = [call for call in self._calls if not degeneracy(call)]
        self._wide = [seeds.wide, *starts]
        #: A few calls that together lie on every boundary that the recipe reaches.
        self.drawn = cover(self._calls, boundaries_of)

    def _first(self, calls: Iterable[Call | None]) -> Call | None:
        return next((call for call in calls if call and self._accepts(call)), None)

    def _in_dtype(self, calls: Iterable[Call], dtype: str) -> Call | None:
        retyped = (data.retyped(call, dtype) for call in calls)
        return self._first(call for call in retyped if call.evaluated and dtype_of(call) == dtype)

    def _with_edge(self, calls: Iterable[Call], dtype: str, edge: Edge = Edge.SIGNS) -> Call | None:
        return self._first(data.with_edge(data.retyped(call, dtype), edge, self._int_bits) for call in calls)

    def _each_once(self, vary: Callable[[Call], Iterable[tuple[Hashable, Call]]]) -> Iterator[Call]:
        """Each named variation, on the first call on which it is valid."""
        tries: dict[Hashable, int] = {}
        for call in [*self._ordinary[:_TRIES], *(call for call in self.drawn if not degeneracy(call))]:
            for name, varied in vary(call):
                if tries.setdefault(name, 0) < 2 * _TRIES:
                    tries[name] += 1
                    if self._accepts(varied):
                        tries[name] = 2 * _TRIES
                        yield varied

    def in_turn(self, items: Sequence[T]) -> Iterator[T]:
        """The items without end, from a place that depends on the op."""
        return itertools.islice(itertools.cycle(items), self._turn % max(1, len(items)), None)

    def edges(self) -> Iterator[Call | None]:
        """Every dtype with the values at its edges, and each mode of the op, such as a rounding mode, with signs."""
        for dtype in self.plain:
            yield from self.edges_of(dtype)
        for mode in self._modes():
            for dtype in self.plain:
                yield self._with_edge(mode, dtype)
            yield self._with_edge(mode, self._dtype, Edge.ENDS)
        for value in (False, True):
            yield data.with_masks(self.plain[self._dtype], value)

    def edges_of(self, dtype: str) -> Iterator[Call]:
        return filter(None, (self._with_edge(self._wide, dtype, edge) for edge in data.edges_for(dtype)))

    def _modes(self) -> Iterator[list[Call]]:
        for parameter in self._wide[0].parameters:
            given = {
                call.arguments.get(parameter.name): call for call in self._ordinary[::-1] if "str" in parameter.type
            }
            for value, call in given.items() if len(given) <= _MOST_MODES else ():
                if value not in (None, parameter.default):
                    yield [self._wide[0].with_arguments(**{parameter.name: value}), call]

    def arguments(self) -> Iterator[Call]:
        yield from self._each_once(arguments.left_out)
        yield from self._each_once(arguments.moved)

    def shapes(self) -> Iterator[Call]:
        yield from self._each_once(arguments.reshaped)

    def scalars(self) -> Iterator[Call | None]:
        """Each scalar at its boundaries, beside a float, an integer and a bool operand.

        One that eager refuses, such as an integer divisor of 0, is tried beside an empty operand.
        """
        empty = [call for call in self._calls if degeneracy(call) == "empty"]
        having: dict[str, Call] = {}
        for call in [self._wide[0], *sorted(self._ordinary, key=lambda call: -call.main.size if call.main else 0)]:
            for name in call.scalar_parameters:
                having.setdefault(name, call)
        for name, call in having.items():
            for of_kind in ("float", "int", "bool"):
                dtypes = [dtype for dtype in self.plain if kind(dtype) == of_kind]
                if not dtypes:
                    continue
                turns = self.in_turn(dtypes if of_kind == "int" else dtypes[:1])
                for value in arguments.scalars_for(name, dtypes[0], self._int_bits):
                    tried = itertools.islice(turns, len(dtypes))
                    dtype = next(
                        dtype for dtype in tried if value in arguments.scalars_for(name, dtype, self._int_bits)
                    )
                    typed = data.retyped(call, dtype).with_arguments(**{name: value})
                    beside_empty = (data.retyped(other, dtype).with_arguments(**{name: value}) for other in empty[:1])
                    yield data.with_edge(typed, Edge.SIGNS) or (typed if typed.evaluated else self._first(beside_empty))

    def dtype_pairs(self, dtypes: Sequence[str]) -> Iterator[Call | None]:
        """The main operand in one dtype and the others in another, also with a 0-dim tensor, which promotes less."""
        several = [call for call in [*self._wide, *self._ordinary] if len(call.operands) > 1]
        if not several:
            return
        usual = [dtype for dtype in _USUAL if dtype in dtypes]
        for first, other in dict.fromkeys([*itertools.permutations(usual, 2), *_ring(dtypes), *_ring(dtypes, 3)]):
            if first in self.plain:
                mixed = _mixed(several[0], first, other)
                yield data.with_edge(mixed, Edge.SIGNS) or mixed
        for call in several:
            main, *others = call.operands.values()
            if main.size > 1 and not any(tensor.shape for tensor in others):
                pairs = itertools.islice(_ring(dtypes), 0, None, 2)
                yield from (_mixed(call, other, first) for first, other in pairs)
                return

    def dtype_arguments(self, dtypes: Sequence[str]) -> Iterator[Call | None]:
        """Each dtype as the result's, from the usual operand and from another."""
        if not self._wide[0].main or not any(parameter.name == "dtype" for parameter in self._wide[0].parameters):
            return
        pairs = [(self._dtype, wanted) for wanted in dtypes] + _ring(dtypes, 1 + self._turn % max(1, len(dtypes) - 1))
        pairs += [(own, self._dtype) for own in dtypes if own not in self.plain]  # as `mean` takes integers
        for own, wanted in pairs:
            call = data.retyped(self.plain[self._dtype], own)
            call = data.without_negatives(call) if wanted.startswith("u") else call
            yield call.with_arguments(dtype=f"torch.{wanted}")

    def constants(self) -> Iterator[Call]:
        return operands.constant_operands(self.plain[self._dtype])

    def layouts(self, of_inputs: Sequence[Layout]) -> Iterator[Call | None]:
        """Each layout on all operands, and in turn on the main operand alone or on the others alone."""
        calls = sorted(self._ordinary, key=lambda call: sum(1 in tensor.shape for tensor in call.operands.values()))
        for layout, some in zip(Layout, self.in_turn([slice(1), slice(1, None)]), strict=False):
            for part in (slice(None), some):
                varied = (
                    operands.laid_out(call, layout, list(call.operands)[part], layout in of_inputs) for call in calls
                )
                yield self._first(itertools.islice(filter(None, varied), _TRIES))

    def crossed(self, count: int) -> Iterator[Call]:
        """The boundaries again, with the other dtypes and with constant operands in turn."""
        others = self.in_turn(list(self.plain)[1:] or [self._dtype])
        for number, call in enumerate(itertools.islice(self.in_turn(self.drawn[::-1]), count)):
            typed = self._in_dtype([call], next(others)) or call
            yield operands.with_constants(typed, list(typed.tensors)[1:]) if number % 2 else typed


def dtype_of(call: Call) -> str:
    """Of its main operand, or of its result if it has no operand."""
    assert call.evaluated
    return (call.main or call.evaluated.results[0]).dtype


def _ring(dtypes: Sequence[str], distance: int = 1) -> list[tuple[str, str]]:
    """Pairs in which each dtype is once the first, and once the second."""
    pairs = ((dtype, dtypes[(place + distance) % len(dtypes)]) for place, dtype in enumerate(dtypes))
    return [(first, second) for first, second in pairs if first != second]


def _mixed(call: Call, first: str, other: str) -> Call:
    main = next(iter(call.operands))
    return data.with_dtypes(call, dict.fromkeys(call.operands, other) | {main: first})

"""Decides whether the values that a trace has frozen matter, by comparing the trace with its module on torch alone."""

import functools
import math
import warnings
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from fuzz.backends import capture
from fuzz.diagnose.model.reads import Read, SitesOfReads, WatchedRun, undisturbed, watch, work_limit
from fuzz.diagnose.model.recorded import Example, stays_finite
from fuzz.eager.models import FlatModule
from fuzz.eager.strides import copy_of
from fuzz.oracle.differences import distance

Inputs = Sequence[torch.Tensor]

#: Distances between a trace and its module. Between the two, the oracle decides whether rounding explains it.
_SAME, _FAR = 1e-5, 0.05
#: In elements computed. Every search may spend the first; the second only while a read is neither shown nor cleared.
_SPARE_WORK, _MOST_WORK = 2**25, 2**29
_LEAST_RUNS = 12  # if the results depend on some read, however large the model is
_LARGE_COUNT, _LARGE_NUMBER = 4099, 1e30  # to put in the place of a value that was read; a count may size a tensor


@dataclass
class SearchResult:
    witness: Example | None = None  # the inputs on which the trace is furthest from the module, if it differs on any
    other_paths: list[Example] = field(default_factory=list)  # for each read, inputs on which it leads elsewhere
    open_lines: list[str] = field(default_factory=list)  # of the reads that matter, but that no inputs led elsewhere


class FrozenValues:
    """The reads of one module. `buffers` are those that change from call to call, and so count as data."""

    def __init__(self, module: FlatModule, inputs: Inputs, buffers: Sequence[str]) -> None:
        self.module, self._inputs, self._buffers = module, inputs, buffers
        self.first = watch(module, inputs, buffers)
        self._reads = self.first.reads
        self._trace: FlatModule | None = None

    def keep_only_branches(self) -> None:
        """Export computes any other value in the graph, or else refuses the model."""
        self._reads = [read for read in self._reads if read.is_branch]

    def behind(self, example: Example, known: Collection[str]) -> "FrozenValues":
        """The branches that the example's path reaches, apart from those on the `known` lines."""
        inner = FrozenValues(self.module, example.inputs, self._buffers)
        inner._reads = [read for read in inner._reads if read.is_branch and read.line not in known]
        return inner

    def compare_with_trace(self, own: FlatModule | None = None) -> bool:
        """Traces the module, and keeps the reads that tracing makes too. `own` is the user's trace on these inputs.

        Returns whether the trace gives the module's results on them.
        """
        if self._reads and (traced := _traced(self.module, self._inputs)):
            self._trace = FlatModule(traced[0], tuple(self._inputs), {})
            self._reads = [read for read in self._reads if read.is_implicit or read.site in traced[1]]
        if own is None:
            return self._trace is not None
        self._trace = own
        return self.first.outputs is not None and _distance_of(own, self._inputs, self.first.outputs) <= _SAME

    @property
    def has_trace(self) -> bool:
        return self._trace is not None

    @functools.cached_property
    def _lines(self) -> dict[Hashable, str]:
        return {read.site: read.line for read in self._reads}

    @property
    def lines(self) -> list[str]:
        """Those of the reads on which the results depend."""
        return self._lines_of(self._deciding)

    @property
    def inputs_read(self) -> set[int]:
        return {source for read in self._reads for source in read.sources if isinstance(source, int)}

    def search(self, examples: Iterable[Example], exhaustive: bool = False) -> SearchResult:
        """Tries the examples, from the module's present state, until the trace is far from the module on one."""
        found, undecided, furthest = SearchResult(), set(self._deciding), _SAME
        for runs, example in enumerate(examples if self._reads else ()):
            is_spent = runs * self.first.work > (_MOST_WORK if undecided else _SPARE_WORK)
            if is_spent and not exhaustive and (runs > _LEAST_RUNS or not self._deciding):
                break
            run = self._watch(example.inputs)
            if run.outputs is None or not stays_finite(self.first.outputs or (), run.outputs):
                continue
            if decided := self._leading_elsewhere(undecided, example.inputs, run):
                found.other_paths.append(example)
                undecided -= decided
            if (gap := self._gap(example.inputs, run)) > furthest:
                found.witness, furthest = example, gap
            if furthest > _FAR:
                return found
        found.open_lines = self._lines_of(undecided)
        return found

    def lines_to_blame(self, inputs: Inputs) -> list[str]:
        """The reads that make the trace differ from the module on these inputs. Empty if it does not."""
        if not self._reads:
            return []
        run = self._watch(inputs)
        if run.outputs is None or self._gap(inputs, run) <= _SAME:
            return []
        changed = self._changed(run)
        return self._lines_of(self._leading_elsewhere(changed, inputs, run) or changed & self._deciding)

    def _watch(self, inputs: Inputs, replace: Callable[[Read], Any] | None = None) -> WatchedRun:
        growth = sum(tensor.numel() for tensor in inputs) / max(1, sum(tensor.numel() for tensor in self._inputs))
        return watch(self.module, inputs, self._buffers, replace, work_limit(self.first.work * max(1, growth) ** 2))

    def _lines_of(self, sites: Collection[Hashable]) -> list[str]:
        return list(dict.fromkeys(line for site, line in self._lines.items() if site in sites))

    def _changed(self, run: WatchedRun) -> set[Hashable]:
        """The sites that read other values in this run than in the first. One that it does not reach is not listed."""
        return {
            site
            for site in self._lines
            if run.at(site) and [read.digest for read in run.at(site)] != [read.digest for read in self.first.at(site)]
        }

    def _gap(self, inputs: Inputs, run: WatchedRun) -> float:
        """How far the trace's outputs are from the module's."""
        if self._trace is None or (run.origin.path == self.first.origin.path and not self._changed(run)):
            return 0
        with self.module.unchanged():  # the trace shares its buffers
            return _distance_of(self._trace, inputs, run.outputs or [])

    def _leading_elsewhere(self, sites: set[Hashable], inputs: Inputs, run: WatchedRun) -> set[Hashable]:
        """Those of the sites whose new values made this run compute something else than the first did."""
        changed = self._changed(run)
        if run.origin.path == self.first.origin.path:
            return set()
        if len(changed) == 1 and [tensor.shape for tensor in inputs] == [tensor.shape for tensor in self._inputs]:
            return changed & sites

        def with_first_values(site: Hashable) -> WatchedRun:
            values = [read.value for read in self.first.at(site)]
            return self._watch(
                inputs,
                lambda read: values[read.number] if read.site == site and read.number < len(values) else read.value,
            )

        return {site for site in changed & sites if with_first_values(site).origin.path != run.origin.path}

    @functools.cached_property
    def _deciding(self) -> set[Hashable]:
        """The sites at which another value changes what is computed. The rest only feed an assertion or a log."""
        explicit = list(dict.fromkeys(read.site for read in self._reads if not read.is_implicit))
        effects = {site: self._effect_of_changing([site]) for site in explicit}
        deciding = {site for site, effect in effects.items() if effect}
        idle = [site for site, effect in effects.items() if effect is False]
        return deciding | set(idle) if len(idle) > 1 and self._effect_of_changing(idle) else deciding

    def _effect_of_changing(self, sites: Collection[Hashable]) -> bool | None:
        """Whether other values at these sites change what is computed. None if the model refuses them all.

        A change may lead to a further read, as in `if a and b`, so that one is changed too.
        """
        counts = {site: len(self.first.at(site)) for site in sites}
        known, effect = {read.site for read in self.first.reads}, None

        def replace(change: Callable[[Any], Any], changes_further: bool, read: Read) -> Any:
            is_further = changes_further and read.site not in known and not read.number
            return _altered(read, change) if is_further or read.number < counts.get(read.site, 0) else read.value

        only_truths = all(type(read.value) is bool for site in sites for read in self.first.at(site))
        for change in [np.logical_not] if only_truths else _changes(self.first.thresholds):
            for changes_further in (False, True):
                run = self._watch(self._inputs, functools.partial(replace, change, changes_further))
                if not run.is_refused:
                    if run.outputs is None or run.origin.path != self.first.origin.path:
                        return True
                    effect = False
                if all(read.site in known for read in run.reads):
                    break
        return effect


def _distance_of(trace: FlatModule, inputs: Inputs, expected: Sequence[torch.Tensor]) -> float:
    try:
        with undisturbed(trace), torch.no_grad():
            results = [output.clone() for output in trace(*map(copy_of, inputs))]
    except Exception:  # whatever the traced ops raise
        return math.inf
    if [result.shape for result in results] != [output.shape for output in expected]:
        return math.inf
    return max(map(distance, expected, results), default=0)


def _traced(module: FlatModule, inputs: Inputs) -> tuple[Any, set[Hashable]] | None:
    """The trace, and the sites at which it read a value. None if it fails, as the backend will then report."""
    seen = SitesOfReads()
    try:
        with undisturbed(module), warnings.catch_warnings(action="ignore"), seen:
            return capture.trace(module, list(map(copy_of, inputs))), seen.sites
    except Exception:  # whatever torch or the user's code raises
        return None


def _changes(thresholds: Sequence[float]) -> Iterator[Callable[[Any], Any]]:
    """Ways to change a number so that some comparison or use of it comes out otherwise."""
    yield lambda value: value + 1
    yield lambda value: value - 1
    for number in (0, _LARGE_NUMBER, -_LARGE_NUMBER, math.nan, *(t + step for t in thresholds[:8] for step in (0, 1))):
        yield functools.partial(_constant, number)


def _constant(number: float, value: Any) -> float:
    if type(value) is not int:
        return number
    return 0 if math.isnan(number) else int(math.copysign(_LARGE_COUNT, number) if abs(number) > 2**24 else number)


def _altered(read: Read, change: Callable[[Any], Any]) -> Any:
    """The read's value with every number in it changed. Of sizes, only those that come from the data are changed."""

    def altered(value: Any) -> Any:
        if type(value) is bool:
            return not value
        if isinstance(value, (int, float, complex)):
            if read.dynamic_sizes is None:
                return type(value)(change(value))
            return max(0, int(change(value))) if value in read.dynamic_sizes else value
        if isinstance(value, (list, torch.Size)):
            return type(value)([altered(item) for item in value])
        if isinstance(value, tuple):  # the rows of a tensor that is iterated over
            return value[:-1] if len(value) in (read.dynamic_sizes or ()) else value
        if isinstance(value, (torch.Tensor, np.ndarray)) and 0 not in value.shape:
            tensor = torch.as_tensor(value)
            filled = torch.tensor(altered(tensor.flatten()[0].item())).to(tensor.dtype).expand(tensor.shape).clone()
            return filled if isinstance(value, torch.Tensor) else filled.numpy()
        return value

    return altered(read.value)

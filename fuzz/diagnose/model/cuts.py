"""Has the backend convert a user's captured program cut short, and says how each cut fails or differs from torch."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from fuzz.backends.cutting.request import CapturedOp, Cut
from fuzz.backends.messages import Observation, Variant
from fuzz.backends.registry import resolve
from fuzz.case.display import type_text
from fuzz.case.model import Array
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.model.conversion import request_for
from fuzz.diagnose.model.locator import Locator
from fuzz.eager.arrays import to_torch
from fuzz.eager.bypass import Site
from fuzz.oracle.differences import distance
from fuzz.oracle.failures import failure_verdict
from fuzz.oracle.verdict import Verdict

#: The relative error that rounding alone may leave in a value: in float32, and in fp16 or a quantised program.
_FINE_NOISE, _COARSE_NOISE = 1e-5, 1e-2
_COARSE_DTYPES = ("float16", "bfloat16", "int8", "uint8")


@dataclass(frozen=True)
class Difference:
    """The largest difference between a cut program's results on the backend and on torch."""

    size: float  # relative; infinite for a wrong shape or dtype
    text: str = ""
    producer: CapturedOp | None = None  # the op that computes the value


class Cuts:
    """The cuts of the conversion that gave `verdict`. `bypass` is as in that conversion, and `inlined` as in `Cut`."""

    def __init__(
        self, locator: Locator, verdict: Verdict, bypass: Sequence[Site] = (), inlined: Sequence[tuple[int, int]] = ()
    ) -> None:
        self.verdict, self._locator, self._bypass, self._inlined = verdict, locator, bypass, list(inlined)
        self._spec = locator.spec
        self._differences: dict[int, Difference | None] = {}

    def with_inlined(self, op: int, body: int) -> "Cuts":
        return Cuts(self._locator, self.verdict, self._bypass, [*self._inlined, (op, body)])

    @functools.cached_property
    def ops(self) -> list[CapturedOp]:
        """Those of the captured program. Empty if the backend cannot cut it."""
        return self._observe(Cut()).ops

    @property
    def noise(self) -> float:
        """A `Difference.size` that rounding alone may explain."""
        source = self._locator.source
        dtypes = {array.dtype for array in source.calls[0].eager.types.values()}
        if self.verdict.variant != Variant.EXACT:
            dtypes.add(resolve(self._spec).arithmetic(source.case).precision)
        return _FINE_NOISE if dtypes.isdisjoint(_COARSE_DTYPES) else _COARSE_NOISE

    def failure(self, count: int) -> Verdict | None:
        """How the conversion of the first `count` ops fails. None if it does not."""
        failure = self._converted(count).failure
        if failure is None:
            return None
        verdict = failure_verdict(failure, self._locator.source.case, resolve(self._spec))
        # For a user's model, a documented limit counts as unsupported.
        return replace(verdict, outcome=Outcome.UNSUPPORTED) if verdict.outcome == Outcome.SKIPPED else verdict

    def fails_alike(self, count: int) -> bool:
        failure = self.failure(count)
        return failure is not None and failure.symptom == self.verdict.symptom

    def difference(self, count: int) -> Difference | None:
        """None if the first `count` ops give no values to compare."""
        if count not in self._differences:
            self._differences[count] = self._compare(count)
        return self._differences[count]

    def _compare(self, count: int) -> Difference | None:
        seen = self._converted(count)
        outputs = seen.variants.get(self.verdict.variant or Variant.PLAIN, seen).outputs  # never the compressed ones
        if not outputs:
            return None
        on_torch = self._observe(Cut(count, on_torch=self.verdict.call))
        if on_torch.captured is None or len(on_torch.captured) != len(outputs):
            return None
        differences = list(map(self._between, on_torch.captured, outputs))
        worst = max(range(len(outputs)), key=lambda index: differences[index].size)
        producer = next((op for op in on_torch.ops if worst in op.outputs), None)
        if producer is None:
            subject = "a state"
        elif producer is on_torch.ops[-1]:
            subject = "its result"
        else:
            subject = f"the result of an earlier {producer.name}"
        text = f"{subject} {differences[worst].text}"
        return Difference(differences[worst].size, text, producer)

    def _between(self, expected: Array, actual: Array) -> Difference:
        """Only a difference of the verdict's kind counts. A backend may give a scalar one axis, and narrow a dtype."""
        verdict = self.verdict
        mismatch = Difference(math.inf, f"is {type_text(actual)}, not {type_text(expected)}")
        if verdict.outcome == Outcome.DTYPE:
            pairs = [(one.dtype, other.dtype) for one, other in zip(verdict.expected, verdict.actual, strict=False)]
            is_alike = expected.dtype != actual.dtype and (expected.dtype, actual.dtype) in pairs
            return mismatch if is_alike else Difference(0)
        if (expected.shape or [1]) != (actual.shape or [1]):
            return mismatch
        if verdict.outcome == Outcome.SHAPE or not actual.has_values or not actual.size:
            return Difference(0)
        wanted, given = to_torch(expected).double(), to_torch(actual).double()
        error = (given.reshape(wanted.shape) - wanted).abs().nan_to_num(torch.inf, torch.inf)[wanted.isfinite()]
        return Difference(distance(wanted, given), f"is off by {error.max().item() if error.numel() else 0:.3g}")

    def _converted(self, count: int) -> Observation:
        """What the first `count` ops give in the call that the verdict is about."""
        seen, call = self._observe(Cut(count)), self.verdict.call
        return seen.later[call - 1] if 0 < call <= len(seen.later) else seen

    def _observe(self, cut: Cut) -> Observation:
        examiner, source = self._locator.examiner, self._locator.source
        examiner.renew_time_limit()
        request = replace(request_for(source, self._spec, self._bypass), cut=replace(cut, inlined=self._inlined))
        return examiner.observe(request, self._spec, sum(call.eager.seconds for call in source.calls))

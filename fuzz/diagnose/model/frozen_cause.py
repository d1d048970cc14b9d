"""The cause for a result that is wrong because tracing kept a value that Python read from the example."""

from dataclasses import replace

from fuzz.backends.interface import TRACE
from fuzz.diagnose.model.locator import Locator
from fuzz.diagnose.records import Cause
from fuzz.oracle.verdict import Verdict

_NOTE = (
    "Tracing is at fault, not the converter: Python reads a value from the data here, and the trace keeps the "
    "example's. Compute it with tensor ops, such as torch.where or index_select."
)


def frozen_value(locator: Locator, verdict: Verdict) -> Cause | None:
    """None unless the trace itself differs from the module in the failing call, and some read explains that."""
    source, frozen = locator.source, locator.source.frozen
    if frozen is None or not frozen.has_trace:
        return None
    with source.after_calls(frozen.module, verdict.call):
        lines = frozen.lines_to_blame(source.calls[verdict.call].inputs)
    return replace(locator.without_a_case(verdict, TRACE, lines), note=_NOTE) if lines else None

"""How many real architectures use a finding's ops as the finding does."""

import functools

import numpy as np

from fuzz.case.model import Case, CaseError
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.run import run_case
from fuzz.findings.trigger import Trigger
from fuzz.sources.pool import Sample, read_pool
from fuzz.sources.windows.source import POOL
from fuzz.sources.windows.window import Window


def architectures_with(case: Case) -> int:
    """Those with a window that has the case's steps, connected alike, and with all that is notable about them."""
    trigger, found = trigger_of(case, run_case(case)), set[str]()
    names = {node.op.strip("_") for node in trigger.essential}
    for index, (sample, own_names) in enumerate(_windows()):
        if sample.name not in found and names <= own_names and trigger.find_in(_trigger(index)) is not None:
            found.add(sample.name)
    return len(found)


@functools.cache
def _windows() -> list[tuple[Sample, set[str]]]:
    return [(sample, {op.split(".")[1].strip("_") for op in sample.ops}) for sample in read_pool(POOL)]


@functools.cache
def _trigger(index: int) -> Trigger:
    case = Window.from_json(_windows()[index][0].program).filled(np.random.default_rng(0))
    try:
        return trigger_of(case, run_case(case), inherited=True)
    except CaseError:  # another torch may lack one of its ops
        return Trigger()

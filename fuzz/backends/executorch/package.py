"""Runs a user's finished .pte. The module is neither exported nor lowered."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fuzz.backends.executorch import runtime
from fuzz.backends.executorch.arguments import METHOD
from fuzz.backends.executorch.delegates import options_for
from fuzz.backends.executorch.pte import Method, read_method
from fuzz.backends.executorch.remarks import with_remarks
from fuzz.backends.exported.inputs import flat_inputs
from fuzz.backends.exported.job import Job
from fuzz.backends.failures import Stopped
from fuzz.backends.messages import Observation
from fuzz.eager.arrays import to_torch

_DEFAULT_DATA = "_default_external_constant.ptd"  # exir/passes/external_constants_pass.py


def finished_package(job: Job) -> Iterator[Observation]:
    path, chosen = Path(job.request.package), job.model.settings.get(METHOD)
    method = read_method(str(path), chosen)
    inputs_for = functools.partial(flat_inputs, method.input_layout, job.model.module)
    loses = method.initialised_buffers < sum(bool(to_torch(state).any()) for state in job.request.case.states.values())
    serialised = runtime.Serialised(
        method, path.read_bytes(), _external_data(path, method), inputs_for, method.output_count, loses
    )
    others, delegate = ", ".join(method.others), options_for(method.delegates)["delegate"]
    remarks, gap = [], ""
    if others and chosen:
        remarks.append(f"Only the method {chosen} was checked. The package also has {others}.")
    elif others:
        gap = f'the methods besides {method.name}: {others}. Check each against its own module, as the "{METHOD}"'
    if delegate != job.request.options["delegate"]:
        remarks.append(f"The package ran as it is, with delegate={delegate}.")
    for seen in runtime.called(job, serialised):
        seen = with_remarks(seen, job, method)
        yield replace(seen, gap=gap, added=[*seen.added, *remarks])


def _external_data(path: Path, method: Method) -> bytes | None:
    """The .ptd with the package's own name; else, if the program needs one, the default or the only one beside it."""
    if path.with_suffix(".ptd").is_file():
        return path.with_suffix(".ptd").read_bytes()
    if not method.has_external_data:
        return None
    found = list(path.parent.glob(_DEFAULT_DATA)) or list(path.parent.glob("*.ptd"))
    if len(found) != 1:
        raise Stopped(Observation(gap=f"its values: its weights are external. Put them beside it as {path.stem}.ptd"))
    return found[0].read_bytes()

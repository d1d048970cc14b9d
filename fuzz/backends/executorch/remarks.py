"""Tells the user what ran their model, and what their app must do to get the same results."""

from dataclasses import replace

from fuzz.backends.executorch import stages
from fuzz.backends.executorch.arguments import CONFIG
from fuzz.backends.executorch.kernels import OPTIMISED, kind_of
from fuzz.backends.executorch.pte import Method
from fuzz.backends.exported.job import Job
from fuzz.backends.messages import Observation

PORTABLE_KERNELS = "its portable kernels"
_QUANTISED = "quantized_decomposed::"
_NO_DELEGATE = (
    "Only the portable kernels were checked, with no delegate. If you ship with one, put your own "
    '"partitioner" in the dict, or name it, as in `--backend executorch:delegate=xnnpack`.'
)
_OPTIMISED = (
    "ExecuTorch's wheel ran its optimised kernels in the place of the portable ones for {}. An app that links only the "
    "portable kernels runs other code for them."
)
_LINK_QUANTISED = (
    "The quantised kernels were loaded, since the .pte calls {}. Import executorch.kernels.quantized before you lower "
    "the model, and link quantized_ops_lib into your app."
)
#: The emitter warns that such a buffer's first state is "meaningless" (exir/emit/_emitter.py), but the bindings
#: allocate the planned memory as zeroed vectors (extension/pybindings/pybindings.cpp), and so does `Module`.
_STARTS_AT_ZERO = (
    "The .pte does not hold the first values of every buffer that the model writes. Such a buffer starts at zero here, "
    "as with ExecuTorch's Module class. An app that allocates the method's memory itself must zero it."
)


_NAMED = "To compare the states, they were given names in the .pte (emit_mutable_buffer_names). You need not do that."
_HIDDEN = (
    "The states of this .pte cannot be read back, so they were judged only by the outputs of the later calls. A "
    "package made with emit_mutable_buffer_names=True, and without external weights, has them compared too."
)


def with_remarks(seen: Observation, job: Job, method: Method) -> Observation:
    request, added = job.request, list(seen.added)
    kernels = list(dict.fromkeys(name.partition("::")[2] for name in method.kernels))
    if method.delegates or request.options["delegate"] != stages.PORTABLE:
        seen = replace(seen, fallback=PORTABLE_KERNELS, left=kernels)
    elif not request.package and "partitioner" not in job.model.settings:
        added.append(_NO_DELEGATE)
    if optimised := [op for op in method.overloads if kind_of(op) == OPTIMISED]:
        added.append(_OPTIMISED.format(", ".join(optimised)))
    if quantised := [name.removeprefix(_QUANTISED) for name in method.kernels if name.startswith(_QUANTISED)]:
        added.append(_LINK_QUANTISED.format(", ".join(quantised)))
    if not all(state.has_values for state in seen.states.values()):
        added.append(_HIDDEN)
    elif seen.states and not request.package and not _asks_for_names(job):
        added.append(_NAMED)
    if method.initialised_buffers < len(request.case.states):
        added.append(_STARTS_AT_ZERO)
    return replace(seen, added=added)


def _asks_for_names(job: Job) -> bool:
    return bool(getattr(job.model.settings.get(CONFIG), "emit_mutable_buffer_names", False))

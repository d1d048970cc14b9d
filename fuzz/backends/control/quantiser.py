"""torch's own quantiser, that of FX graph mode. It gives the same quantised ops as PT2E's, which need torchao."""

import torch
from torch.ao import quantization
from torch.ao.quantization.quantize_fx import _convert_to_reference_decomposed_fx, prepare_fx

from fuzz.backends.failures import Stopped
from fuzz.backends.messages import Observation
from fuzz.backends.quantising import Scheme
from fuzz.case.model import Case
from fuzz.eager.source import run_source
from fuzz.eager.spelling import module_source, torch_imports

_CONFIGS = {
    Scheme(is_dynamic=False, is_per_channel=False): quantization.default_qconfig,
    Scheme(is_dynamic=False, is_per_channel=True): quantization.default_per_channel_qconfig,
    Scheme(is_dynamic=True, is_per_channel=False): quantization.default_dynamic_qconfig,
    Scheme(is_dynamic=True, is_per_channel=True): quantization.per_channel_dynamic_qconfig,
}


def quantised(case: Case, scheme: Scheme) -> torch.nn.Module:
    """It looks for calls such as `F.linear`, and not for ATen ops, so it gets the module that a reproducer prints.

    Raises `Stopped` if it does not take the program. That is no finding, since torch is not what the control tests.
    """
    source = module_source(case)
    defined = run_source(torch_imports(source) + source, "<case to quantise>", {})
    mapping = quantization.QConfigMapping().set_global(_CONFIGS[scheme])
    try:
        observed = prepare_fx(defined["Model"]().eval(), mapping, defined["inputs"])
        observed(*defined["inputs"])
        return _convert_to_reference_decomposed_fx(observed)
    except Exception as error:
        raise Stopped(Observation(gap=f"torch's quantiser does not take the program: {error!r}")) from None

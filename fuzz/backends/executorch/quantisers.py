"""PT2E quantisation with ExecuTorch's own quantiser. The portable kernels have none, so they get XNNPACK's programs."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e  # type: ignore[import-not-found]

from fuzz.backends.cpu_account import in_backend
from fuzz.backends.executorch import stages
from fuzz.backends.executorch.quantiser_shortcuts import shortcuts
from fuzz.backends.failures import Stopped, stage
from fuzz.backends.messages import Observation, Shortfall
from fuzz.backends.quantising import QUANTISE, Scheme
from fuzz.eager.strides import copy_of


def quantised(delegate: str, scheme: Scheme, program: Any, inputs: Sequence[torch.Tensor]) -> torch.nn.Module:
    """Calibrates on the inputs. Raises `Stopped` if the quantiser fails, or if what it makes does not run on eager."""
    if delegate not in (stages.XNNPACK, stages.PORTABLE):
        gap = f"the option {QUANTISE}, which has no quantiser for the delegate {delegate}"
        raise Stopped(Observation(gap=gap, shortfall=Shortfall.ABILITY))
    with contextlib.suppress(Stopped), shortcuts():  # a failure counts only without them
        return _converted(scheme, program.module(), inputs)
    return _converted(scheme, program.module(), inputs)


def _converted(scheme: Scheme, module: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> torch.nn.Module:
    config = get_symmetric_quantization_config(is_per_channel=scheme.is_per_channel, is_dynamic=scheme.is_dynamic)
    with stage(QUANTISE, "executorch", "torchao"), in_backend():
        observed = prepare_pt2e(module, XNNPACKQuantizer().set_global(config))
        observed(*map(copy_of, inputs))
        converted: torch.nn.Module = convert_pt2e(observed)
        converted(*map(copy_of, inputs))
    return converted

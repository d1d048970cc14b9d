"""A pytest that needs only torch, ttnn and torch-ttnn."""

from pathlib import Path

from fuzz.backends.protocol import Fault
from fuzz.backends.tolerances import tolerance_for
from fuzz.backends.ttnn.modes import L1_SMALL
from fuzz.case.outcomes import NUMERIC, Outcome
from fuzz.eager.spelling import module_source

_TEST = """{shims}

make_importable()
import torch.nn.functional as F
import torch_ttnn


{model}


def test_matches_torch():
    device = ttnn.open_device(device_id=0, l1_small_size={l1_small})
    try:
        option = torch_ttnn.TorchTtnnOption(device=device)
        compiled = torch.compile(Model().eval(), backend=torch_ttnn.backend, options=option, fullgraph=True)
        with torch.no_grad():
            expected = Model()(*(tensor.clone() for tensor in inputs))
            actual = compiled(*inputs)
    finally:
        ttnn.close_device(device)
    assert [tensor.shape for tensor in actual] == [tensor.shape for tensor in expected]
"""


def test_source(fault: Fault) -> str:
    shims = Path(__file__).with_name("shims.py").read_text(encoding="utf-8").partition("\n\n")[2]
    text = _TEST.format(shims=shims, model=module_source(fault.case), l1_small=L1_SMALL)
    if fault.outcome == Outcome.DTYPE:
        return text + "    assert [tensor.dtype for tensor in actual] == [tensor.dtype for tensor in expected]\n"
    if fault.outcome in (*NUMERIC, Outcome.PRECISION):
        return text + f"    torch.testing.assert_close(actual, expected, {tolerance_for(fault)})\n"
    return text

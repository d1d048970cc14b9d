import functools
from collections import defaultdict

import pytest
import torch

from fuzz.backends.spec import Spec
from fuzz.case.calls import further_inputs
from fuzz.case.document import to_line
from fuzz.case.profile import Profile
from fuzz.case.reading import parse_case
from fuzz.eager.operators import find_operator, named_arguments
from fuzz.eager.run import run_case
from fuzz.runner.aim import Choice
from fuzz.runner.drawing import drawn, menu_for
from fuzz.sources.generator.builder import Rejected
from fuzz.sources.generator.choices import Seeded
from fuzz.sources.generator.multi_call import MultiCallBuilder
from fuzz.sources.generator.stream import generate_case
from fuzz.sources.generator.table import OPS

COREML = Spec("coreml")
#: The arguments that only ever get one value, by the reason for that.
NEVER_VARIED = {
    "they make the result random": "generator dropout_p dropout_mask train rrelu.training",
    "the other value writes to the statistics, or needs some": "_native_batch_norm_legit.training",
    "only CUDA takes the other value": "half_to_float",
    "every result of a step must be a tensor": "output_mask",
    "torch's own function works it out": "path",
    "the other norm needs an SVD, whose error the oracle does not bound": "str_ord.ord ord_str.ord",
}


@functools.cache
def themed_case(theme, index):
    return drawn(COREML, 1, index, (), Choice(theme))


def of_theme(theme, count=60):
    return [themed_case(theme, index) for index in range(count)]


@functools.cache
def stream():
    return [drawn(COREML, 2, index) for index in range(240)]


def test_every_theme_gives_cases_that_read_back_and_run():
    themes = menu_for(COREML, ()).themes
    assert {"state", "weights", "picture", "complex", "windows:timm", "opinfo:layers"} < themes.keys()
    for theme in themes:
        for case, _ in of_theme(theme, 3):
            assert run_case(parse_case(to_line(case))).outputs, theme


def test_a_fifth_of_cases_are_dynamic_by_range_or_by_list():
    dynamic = [case for case, _ in stream() if any(tensor.varies() for tensor in case.tensors.values())]
    assert 0.16 < len(dynamic) / len(stream()) < 0.25
    inputs = [tensor for case in dynamic for tensor in case.inputs.values()]
    assert {type(sizes) for tensor in inputs for sizes in tensor.flexible.values()} == {list, dict}


def test_sizes_feed_resizes_pads_slices_pools_and_reshapes():
    fed = set()
    for case, _ in of_theme("flexible sizes", 300):
        tensors = run_case(case).types
        fed.update(step.name for step in case.steps if not tensors.keys() >= set(step.operands))
    assert fed >= {"upsample_bilinear2d", "pad", "slice", "avg_pool2d", "reshape", "arange"}


def test_state_is_written_whole_by_slice_and_by_index_with_new_data_in_each_call():
    ways = set()
    for case, spec in of_theme("state"):
        assert spec.options["target"] in ("iOS18", "iOS26") and len(further_inputs(case)) == 2
        for step in (step for step in case.steps if step.writes):
            ways.add((step.name, "whole" if step.operands[0] in case.states else "part"))
    assert ways >= {("add_", "whole"), ("copy_", "part"), ("index_put_", "whole")}
    assert any(
        array.data != case.inputs[name].data for case, _ in of_theme("state") for name, array in case.calls[0].items()
    )


def test_the_stream_has_half_precision_and_extreme_and_wide_tensors():
    floats = [(x, spec) for case, spec in stream() for x in case.inputs.values() if x.dtype.startswith("float")]
    assert {spec.options["target"] for x, spec in floats if x.dtype == "float16"} >= {"iOS16", "iOS17"}
    peaks = [torch.tensor(list(map(float, x.data))).abs().max() for x, _ in floats]
    assert any(0 < peak < 1e-4 for peak in peaks) and any(1e3 < peak < 1e6 for peak in peaks)
    assert any(max(x.shape) > 700 for case, _ in of_theme("wide") for x in case.inputs.values())
    assert any(len(step.operands) > 60 for case, _ in of_theme("wide") for step in case.steps)


def test_complex_numbers_stay_inside_a_case():
    for case, _ in of_theme("complex"):
        assert not any(tensor.dtype.startswith("complex") for tensor in case.tensors.values())
    assert {step.name for case, _ in of_theme("complex") for step in case.steps} > {"stft", "fft_rfft", "fft_irfft"}


def test_compressions_are_drawn_in_all_their_forms():
    words = {
        word for _, spec in of_theme("weights") for word in spec.options["compress"].replace("+", "-+-").split("-")
    }
    assert words > {"quantise", "palettise", "prune", "+", "int4", "block8", "group16", "scaled", "2of4", "tensor"}


@pytest.mark.parametrize("part", range(2))
def test_every_argument_of_every_op_takes_more_than_one_value(part):
    exempt, fixed = {name for names in NEVER_VARIED.values() for name in names.split()}, []
    for op in list(OPS)[part::2]:
        names = {arg.name for arg in find_operator(op).parameters if arg.type not in ("Tensor", "List[Tensor]")}
        left = {name for name in names if exempt.isdisjoint([name, *(f"{piece}.{name}" for piece in op.split("."))])}
        seen, profile = defaultdict(set), Profile(focus=frozenset({op}), max_steps=3, spare=0.6, theme="chain")
        for case in (generate_case(0, index, profile) for index in range(300) if left):
            for step in (step for step in case.steps if step.op == op):
                for name in list(left):
                    seen[name].add(repr(named_arguments(step).get(name)))
                    if len(seen[name]) > 1:
                        left.remove(name)
        fixed += [f"{op} {name}" for name in left]
    assert fixed == []


def test_an_empty_operand_is_never_dynamic_since_it_may_have_to_be_a_constant():
    builder = MultiCallBuilder(Seeded(0), Profile(scalar_inputs=False))
    size = builder.dynamic_size()
    assert builder.tensors[builder.tensor([1, size], "float32").name].flexible
    with pytest.raises(Rejected):
        builder.tensor([0, size], "float32")

"""Strides, names, quantised ops and complex scalars: in a file, in torch, in printed code and in the reducer."""

import json
from dataclasses import replace

import pytest
import torch
from support import spec

from fuzz.backends.calls import torch_calls
from fuzz.backends.messages import Call, Request, wire_needed
from fuzz.backends.registry import resolve
from fuzz.case.calls import further_inputs
from fuzz.case.display import program_text
from fuzz.case.document import to_text
from fuzz.case.model import Array, Case, CaseError, Step
from fuzz.case.reading import parse_case
from fuzz.diagnose.abilities import missing_ability
from fuzz.eager.arrays import leaf, to_torch
from fuzz.eager.module import CaseModule
from fuzz.eager.run import run_case
from fuzz.eager.spelling import module_source, torch_imports
from fuzz.eager.strides import copy_of, laid_out_like, strides_of
from fuzz.reducer.made_up import made_up_cases
from fuzz.reducer.minimise import minimise

VALUES = torch.arange(120.0).reshape(2, 3, 4, 5) / 7
LAYOUTS = {
    "channels-last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.transpose(2, 3).contiguous().transpose(2, 3),
    "sliced": lambda x: x.repeat_interleave(2, 3)[..., ::2],
    "expanded": lambda x: x[:, :1].contiguous().expand(x.shape),
}
QUANTISE = ["%x", 0.1, 0, -128, 127, "torch.int8"]


def given(values, role="input", **fields):
    return replace(leaf(values, role), strides=strides_of(values), **fields)


def product(x=VALUES, **weight):
    tensors = {"x": given(x), "a": given(torch.tensor([2.0]), "constant", **weight)}
    return Case(tensors, [Step("t0", "aten.mul.Tensor", ["%x", "%a"])], ["t0"])


def printed(case):
    """What the printed reproducer defines."""
    source, names = module_source(case), {}
    exec(torch_imports(source) + source, names)
    return names["Model"](), names["inputs"]


FEATURES = {
    "strides": product(LAYOUTS["sliced"](VALUES)),
    "name": product(name="0.weight", parameter=True),
    "quantised": replace(product(), steps=[Step("t0", "quantized_decomposed.quantize_per_tensor.default", QUANTISE)]),
    "complex": replace(product(), steps=[Step("t0", "aten.mul.Tensor", ["%x", "0.5-2j"])]),
}


@pytest.mark.parametrize("case", FEATURES.values(), ids=FEATURES)
def test_each_addition_needs_format_3_the_new_wire_and_an_ability(case):
    document = json.loads(to_text(case))
    assert document["format"] == 3 and parse_case(to_text(case)) == case
    with pytest.raises(CaseError, match='need "format": 3'):
        parse_case(json.dumps(document | {"format": 2}))
    assert wire_needed(Request(case, {}, {})) == 3
    assert missing_ability(case, resolve(spec("ttnn"))).outcome == "unchecked"
    assert missing_ability(case, resolve(spec("libtorch"))) is None
    model, inputs = printed(case)
    torch.testing.assert_close(list(model(*inputs)), run_case(case).outputs)


def test_any_other_case_keeps_its_format_and_its_wire():
    assert json.loads(to_text(product()))["format"] == 1 and "strides" not in to_text(product())
    assert wire_needed(Request(product(), {}, {})) == 2


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_strides_reach_the_backend_the_reproducer_and_made_up_data(layout):
    x = layout(VALUES)
    case = parse_case(to_text(replace(product(x), calls=[{"x": Array(dtype="float32", shape=list(x.shape))}])))
    request = Request(case, {}, {}, calls=[Call(inputs, {}) for inputs in further_inputs(case)])
    fed = [call[0] for call in torch_calls(request)]
    for tensor in [*fed, *CaseModule(case).example_inputs(), *printed(case)[1], copy_of(x)]:
        assert tensor.stride() == x.stride() and tensor.equal(x)
    assert all(to_torch(other.tensors["x"]).stride() == x.stride() for other in made_up_cases(case))
    assert f"x has the strides {list(x.stride())}" in program_text(case)
    smaller = VALUES[:, :2, :3, :2].contiguous()
    assert laid_out_like(smaller, x).stride() == layout(smaller).stride()


def test_a_further_call_may_have_strides_of_its_own():
    transposed, plain = (Array(dtype="float32", shape=[2, 3], strides=strides) for strides in ([1, 2], [3, 1]))
    for first, later, expected in ((torch.ones(2, 3), transposed, [1, 2]), (torch.ones(3, 2).t(), plain, None)):
        case = parse_case(to_text(replace(product(first), calls=[{"x": later}])))
        assert further_inputs(case)[0]["x"].strides == expected


@pytest.mark.parametrize("name", ["0.weight", "encoder.class.w", 'a"); raise SystemExit #.b', "constant0", "a.b"])
@pytest.mark.parametrize("parameter", [False, True])
def test_a_name_is_built_again_and_stays_text(name, parameter):
    case = product(name=name, parameter=parameter)
    case = replace(case, tensors={"b": given(torch.ones(1), "constant")} | case.tensors)
    for model in (CaseModule(case), printed(case)[0]):
        assert (model.get_parameter if parameter else model.get_buffer)(name).tolist() == [2.0]
        assert model(VALUES)[0].equal(VALUES * 2)


@pytest.mark.parametrize(
    ("tensor", "fields", "message"),
    [
        ("x", {"strides": [1, 2]}, "strides needs a number from 0 to"),
        ("x", {"strides": [-1, 1, 1, 1]}, "strides needs a number from 0 to"),
        ("x", {"strides": [2**30] * 4}, "reach past the limit"),
        ("x", {"name": "weight"}, "only a constant"),
        ("a", {"name": "0..weight"}, "is not a name as torch.nn gives it"),
        ("a", {"name": "a\nb"}, "is not a name as torch.nn gives it"),
        ("b", {"name": "0.weight"}, "given to two tensors"),
        ("b", {"name": "0"}, "a tensor and a submodule"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tensor, fields, message):
    document = json.loads(to_text(FEATURES["name"]))
    document["tensors"][tensor] = document["tensors"].get(tensor, document["tensors"]["a"]) | fields
    with pytest.raises(CaseError, match=message):
        parse_case(json.dumps(document))


def test_the_reducer_keeps_only_the_strides_that_the_fault_needs():
    tensors = {"x": given(LAYOUTS["channels-last"](VALUES)), "y": given(LAYOUTS["sliced"](VALUES))}
    steps = [Step("t0", "aten.sin.default", ["%x"]), Step("t1", "aten.atan2.default", ["%t0", "%y"])]

    def fails(case):
        last, values = case.steps[-1], run_case(case).values
        return last.name == "atan2" and not values[last.operands[0]].is_contiguous()

    small = minimise(Case(tensors, steps, ["t1"]), fails)
    assert [step.name for step in small.steps] == ["atan2"]
    assert [small.tensors[name].strides is not None for name in small.steps[0].operands] == [True, False]
    assert not minimise(Case(tensors, steps, ["t1"]), lambda case: True).has_strides


@pytest.mark.parametrize(
    ("needs", "left"),
    [
        (lambda weight: True, (None, False)),
        (lambda weight: weight.parameter, (None, True)),
        (lambda weight: ".3." in f".{weight.name}", ("3.part0", False)),
        (lambda weight: (weight.name or "").count(".") == 2, ("3.part0.part0", False)),
        (lambda weight: "secret" in (weight.name or ""), ("secret.part0", False)),
    ],
)
def test_the_reducer_keeps_only_what_the_fault_needs_of_a_name(needs, left):
    case = product(name="secret.3.project.gain", parameter=True)
    small = minimise(case, lambda case: "a" in case.tensors and needs(case.tensors["a"]))
    assert (small.tensors["a"].name, small.tensors["a"].parameter) == left

"""`cond` and loops as steps: in a file, on eager, as source, in the reducer, and on the backends."""

import json
from dataclasses import replace

import pytest
import torch
from support import constant, is_ready, needs, program, spec, tensor

from fuzz.backends import capture
from fuzz.case.display import program_text
from fuzz.case.document import to_document, to_text
from fuzz.case.model import COND, WHILE_LOOP, Body, Case, CaseError, Step
from fuzz.case.profile import Profile
from fuzz.case.reading import parse_case
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.module import CaseModule
from fuzz.eager.run import run_case
from fuzz.eager.source import run_as_main
from fuzz.eager.spelling import module_source, torch_imports
from fuzz.reducer.edits import renamed
from fuzz.reducer.minimise import minimise
from fuzz.sources.generator.choices import Seeded
from fuzz.sources.generator.strategy import build_case


def body(inputs, text, outputs=None):
    steps = program(text).steps
    return Body(inputs.split(), steps, outputs or steps[-1].outs)


def cond(out, predicate, if_true, if_false):
    return Step([out], COND, [f"%{predicate}", ["%x"]], bodies=[body("u", if_true), body("u", if_false)])


def branching(if_true="v = mul.Tensor(u, 2)", if_false="v = sub.Tensor(u, 1)", data=(1.0, 2.0)):
    start = program("s = sum(x); p = gt.Scalar(s, 0)", x=tensor(2, data=list(data)))
    return replace(start, steps=[*start.steps, cond("y", "p", if_true, if_false)], outputs=["y"])


def looping(turns=3, turn="z = mul.Tensor(u, w)"):
    bodies = [body("i u w", f"p = lt.Scalar(i, {turns})"), body("i u w", f"j = add.Tensor(i, 1); {turn}", ["j", "z"])]
    tensors = {
        "i": constant(data=[0], dtype="int64"),
        "x": tensor(2, data=[1.0, 2.0]),
        "w": constant(2, data=[2.0, -1.0]),
    }
    return Case(tensors, [Step(["n", "y"], WHILE_LOOP, [["%i", "%x"], ["%w"]], bodies=bodies)], ["y"])


EXAMPLES = {
    "true branch": (branching(), [2, 4]),
    "false branch": (branching(data=(1.0, -2.0)), [0, -3]),
    "three turns": (looping(), [8, -2]),
    "no turn": (looping(0), [1, 2]),
}
each_example = pytest.mark.parametrize(("case", "expected"), EXAMPLES.values(), ids=EXAMPLES)


@each_example
def test_it_is_saved_as_format_3_and_runs_on_eager(case, expected):
    assert to_document(case)["format"] == 3
    assert parse_case(to_text(case)) == case
    assert run_case(case).outputs[0].tolist() == expected


@pytest.mark.parametrize("name", ["true branch", "three turns"])
@pytest.mark.parametrize("method", [capture.trace, capture.export])
def test_a_captured_program_keeps_the_control_flow(name, method):
    case, expected = EXAMPLES[name]
    module = CaseModule(case, scripted=method is capture.trace)
    captured = method(module, module.example_inputs())
    graph = str(captured.inlined_graph if method is capture.trace else captured.graph)
    assert any(word in graph for word in ("prim::If", "prim::Loop", COND, WHILE_LOOP))
    other = {"x": replace(case.tensors["x"], data=[-x for x in case.tensors["x"].data])}
    negated = replace(case, tensors=case.tensors | other)
    results = capture.run_captured(captured, [module.example_inputs(), CaseModule(negated).example_inputs()])
    assert [outputs[0].tolist() for outputs in results] == [expected, run_case(negated).outputs[0].tolist()]


@pytest.mark.parametrize("name", ["false branch", "three turns"])
@pytest.mark.parametrize("scripted", [True, False])
def test_its_source_runs_without_this_package(name, scripted, capsys):
    case, expected = EXAMPLES[name]
    source = module_source(case, scripted)
    assert ("@torch.jit.script" in source) == scripted
    run_as_main(f"{torch_imports(source)}{source}\nprint(Model()(*inputs)[0].tolist())", "model.py")
    assert json.loads(capsys.readouterr().out) == expected


def test_only_a_loop_that_counts_from_a_constant_zero_is_scripted_as_for():
    fed = replace(looping(), tensors=looping().tensors | {"i": tensor(1, data=[0], dtype="int64")})
    later = replace(looping(), tensors=looping().tensors | {"i": constant(data=[1], dtype="int64")})
    assert "for _ in range(3):" in module_source(looping(), scripted=True)
    assert all("while bool(" in module_source(case, scripted=True) for case in (fed, later))


def test_a_body_is_shown_below_its_step():
    assert program_text(branching()).splitlines()[2:] == [
        "y = cond(p, [x])",
        "    if_true(u):",
        "        v = mul(u, 2)",
        "    if_false(u):",
        "        v = sub(u, 1)",
    ]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda step: step["bodies"].pop(), 'step 3: higher_order.cond has two "bodies": if_true and if_false'),
        (lambda step: step.update(args=["%p", "%x"]), 'step 3: the "args" of higher_order.cond are'),
        (lambda step: step.update(op="aten.neg.default"), 'step 3: only .* have "bodies"'),
        (lambda step: step["bodies"][1].update(inputs=[]), 'step 3, body 2: it needs 1 "inputs"'),
        (lambda step: step["bodies"][0].update(outputs=["v", "u"]), 'step 3, body 1: it needs 1 "outputs", not 2'),
        (lambda step: step["bodies"][0].update(output=[]), 'step 3, body 1: unknown key "output"'),
        (lambda step: step["bodies"][0]["steps"][0].update(args=["%x", 2]), 'body 1, step 1: "%x" is not defined'),
        (lambda step: step["bodies"][0]["steps"][0].update(op="os.system"), "body 1, step 1: .* is not an operator"),
    ],
)
def test_a_wrong_file_is_refused_with_the_place(edit, message):
    document = to_document(branching())
    edit(document["steps"][2])
    with pytest.raises(CaseError, match=message):
        parse_case(json.dumps(document))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (branching(if_false="v = sum(u)"), "both branches must give the same dtypes and shapes"),
        (branching(if_false="v = alias(u)"), "if_false may not write into its inputs, and must return new tensors"),
        (branching(if_true="w = neg_(u); v = clone(w)"), "if_true may not write into its inputs"),
        (looping(0, "z = sum(u)"), "each turn must keep the dtypes and shapes"),
        (looping(10**6, "z = clone(u)"), "has not ended after 4096 turns"),
    ],
)
def test_eager_holds_even_a_body_that_is_not_taken_to_the_rules_of_torch(case, message):
    with pytest.raises(CaseError, match=message):
        run_case(case)


def inner_ops(case):
    return [step.name for outer in case.steps for step in outer.inner_steps()]


@pytest.mark.parametrize("case", [branching(if_false="a = sin(u); v = tanh(a)"), looping(3, "z = tanh(u)")])
def test_the_reducer_removes_control_flow_that_a_fault_does_not_need(case):
    small = minimise(case, lambda candidate: any(step.name == "tanh" for step in candidate.all_steps))
    assert [step.name for step in small.all_steps] == ["tanh"]


def test_the_reducer_keeps_in_a_body_only_the_op_that_a_fault_needs_there():
    case = branching("a = exp(u); v = mul.Tensor(a, 2)", "a = sin(u); b = tanh(a); v = add.Tensor(b, u)")
    small = renamed(minimise(case, lambda candidate: "tanh" in inner_ops(candidate)))
    assert [step.name for step in small.all_steps] == ["cond", "neg", "tanh"]
    assert [str(node) for node in trigger_of(small, run_case(small)).steps] == ["cond.inside_tanh"]


def test_the_reducer_makes_the_bodies_inside_a_body_small_too():
    bodies = [body("u", "a = sin(u); b = tanh(a); v = exp(b)"), body("u", "v = flip(u, [0])")]
    test = program("s = sum(u); q = gt.Scalar(s, 0)").steps
    nested = Body(["u"], [*test, Step(["v"], COND, ["%q", ["%u"]], bodies=bodies)], ["v"])
    *start, outer = (case := branching()).steps
    case = replace(case, steps=[*start, replace(outer, bodies=[nested, outer.bodies[1]])])
    small = minimise(case, lambda candidate: {"cond", "tanh"} <= set(inner_ops(candidate)))
    assert "tanh" in inner_ops(small) and not {"sin", "exp", "flip"} & set(inner_ops(small))


def test_a_loop_that_torch_while_loop_rejects_is_not_exported():
    case = looping()
    module = CaseModule(replace(case, tensors=case.tensors | {"i": constant(1, data=[0], dtype="int64")}))
    with pytest.raises(ValueError, match="needs a condition that gives a 0-dim tensor"):
        torch.export.export(module, module.example_inputs(), strict=False)


def test_the_reducer_drops_an_operand_that_a_loop_no_longer_reads():
    small = minimise(looping(), lambda candidate: "add" in inner_ops(candidate) and "y" in candidate.outputs)
    assert "w" not in small.tensors


def test_generated_cases_have_conds_several_of_them_and_loops():
    profile = Profile(theme="control flow", max_steps=14)
    cases = [case for seed in range(40) if (case := build_case(Seeded(seed), profile))]
    ops = [[step.op for step in case.steps if step.bodies] for case in cases]
    assert any(listed.count(COND) > 1 for listed in ops)
    assert any(WHILE_LOOP in listed for listed in ops)
    for case in cases:
        assert all(torch.isfinite(output).all() for output in run_case(parse_case(to_text(case))).outputs)


@pytest.mark.parametrize("case", [branching("v = tanh(u)"), looping(2, "z = tanh(u)")])
def test_a_fault_inside_a_body_is_seen(examiner, case):
    assert examiner.examine(case, spec("control")).outcome == "agree"
    assert examiner.examine(case, spec("control:fault=scale,op=tanh")).outcome == "value"


def test_a_predicate_that_rounding_flips_is_no_finding(examiner):
    case = branching(data=(1.0001, -1.0))
    assert run_case(case).outputs[0][1] == -2
    assert not examiner.examine(case, spec("control:precision=fp16")).is_finding()


def test_a_backend_without_the_ability_never_agrees(examiner):
    verdict = examiner.examine(branching(), spec("libtorch"))
    assert (verdict.outcome, verdict.detail) == ("unchecked", "libtorch takes no cond and no loop")


@pytest.mark.parametrize("name", EXAMPLES)
def test_core_ml_converts_scripted_control_flow(examiner, name):
    verdict = examiner.examine(EXAMPLES[name][0], spec("coreml:frontend=trace"))
    assert (verdict.outcome, verdict.values_checked) == ("agree", True)


@needs("executorch", is_ready("executorch"))
def test_executorch_runs_one_cond_and_gets_two_wrong(examiner):
    one = branching()
    second = [*program("m = max(x); q = gt.Scalar(m, 0.5)").steps, cond("z", "q", "v = sin(u)", "v = cos(u)")]
    two = replace(one, steps=[*one.steps, *second, *program("t = add.Tensor(y, z)").steps], outputs=["t", "y"])
    assert [examiner.examine(case, spec("executorch")).outcome for case in (one, two)] == ["agree", "value"]

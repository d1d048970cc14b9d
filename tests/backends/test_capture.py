"""What Core ML, Core AI and ExecuTorch share: the rule for dynamic shapes, and the tolerances of printed tests."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import program, spec, tensor

from fuzz.backends import capture
from fuzz.backends.dynamic_shapes import DynamicShapes, Ranges
from fuzz.backends.observed_fault import ObservedFault
from fuzz.backends.tolerances import tolerance_for
from fuzz.case.model import Array
from fuzz.eager.arrays import from_torch
from fuzz.eager.module import CaseModule

STARTS_AT_SIZE_1 = replace(
    program("t = relu(x)", x=tensor(1, 2, flexible={"0": {"min": 1, "max": 8}})),
    calls=[{"x": Array(dtype="float32", shape=[3, 2], data=[0.5] * 6)}],
)


@pytest.mark.parametrize(
    "steps", ["t = hardshrink(x)", "a = flatten.using_ints(x); t = square(a)", "a = neg(x); t = relu_(a)"]
)
def test_export_gives_the_graph_that_a_user_gets(steps):
    module = CaseModule(program(steps, x=tensor(2, 3)))
    plain = torch.export.export(module, module.example_inputs(), strict=False).run_decompositions({})
    assert str(capture.export(module, module.example_inputs(), [{}]).graph) == str(plain.graph)


@pytest.mark.parametrize(
    ("ranges", "allows_1", "allows_9"),
    [(Ranges.EXACT, True, False), (Ranges.BOUNDED, False, False), (Ranges.OPEN, False, True)],
)
def test_a_printed_test_exports_the_same_ranges_as_a_worker(ranges, allows_1, allows_9):
    module, shapes = CaseModule(STARTS_AT_SIZE_1), DynamicShapes.of_case(STARTS_AT_SIZE_1, ranges)
    first, second = (torch.ones(1, 2),), (torch.ones(3, 2),)
    by_worker = capture.export(module, first, shapes.axes, later=[second], ranges=ranges, functional=False)
    [sizes] = by_worker.range_constraints.values()
    assert (1 in sizes, 3 in sizes, 9 in sizes) == (allows_1, True, allows_9)

    [source] = shapes.source()
    printed = torch.export.export(module, (first, second)[shapes.example], dynamic_shapes=[(eval(source),)])
    assert list(printed.range_constraints.values()) == [sizes]


@pytest.mark.parametrize(
    ("actual", "expected", "full_precision", "tolerance"),
    [
        ([3.0], [2.0], False, (5e-2, 5e-2)),
        ([3.0], [2.0], True, (1e-4, 1e-4)),
        ([0.499975], [0.5], True, (1e-6, 1e-6)),
        ([0.0], [0.005], False, (5e-2, 5e-4)),  # atol follows the size of small results
        ([1.0, 0.0], [1.0, 0.001], False, (2e-3, 0)),
        (np.array([1e308]), np.array([1.7e308]), True, (1e-4, 1e-4)),
        ([2**30 + 1], [2**30], True, (0, 0)),
        ([1 - 1j], [1 + 1j], True, (1e-4, 1e-4)),
        ([1.0, 0.001j], [1.0, 0j], False, (2e-3, 0)),
    ],
)
def test_a_printed_test_gets_the_loosest_tolerance_that_shows_the_fault(actual, expected, full_precision, tolerance):
    actual, expected = torch.tensor(actual), torch.tensor(expected)
    fault = ObservedFault(
        *(STARTS_AT_SIZE_1, spec("control"), "value", "t", from_torch(expected), {}, "1.0", "native"),
        fails=True,
        run=lambda script: None,
        actual=from_torch(actual),
    )
    chosen = tolerance_for(fault, full_precision)
    assert chosen == pytest.approx(tolerance)
    with pytest.raises(AssertionError, match=r"not (close|equal)"):
        torch.testing.assert_close(actual, expected, **eval(f"dict({chosen})"))

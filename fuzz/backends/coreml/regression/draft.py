"""The text of a test: a pytest class as coremltools writes them, which also runs as a script."""

import ast
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from fuzz.backends.coreml.pictures import SCALE, picture_in
from fuzz.backends.coreml.regression.carried import sources
from fuzz.backends.coreml.regression.conversion import compression_lines, conversion_lines, fresh, input_literal
from fuzz.backends.coreml.schemes import Compression, compressions
from fuzz.backends.interface import TRACE
from fuzz.backends.tolerances import Tolerance
from fuzz.case.calls import further_inputs
from fuzz.case.dtypes import kind
from fuzz.case.model import Array, Case
from fuzz.eager.spelling import buffer_name, module_source

_NOT_JUDGED = 125  # as our own commands exit, and as `git bisect run` reads it
_IMPORTS = (
    {"copy": "import copy", "sys": "import sys", "unittest": "import unittest"},
    {"np": "import numpy as np", "torch": "import torch", "F": "import torch.nn.functional as F"},
    {
        "ct": "import coremltools as ct",
        "cto": "import coremltools.optimize.coreml as cto",
        "mb": "from coremltools.converters.mil import Builder as mb",
    },
)


class Assertion(StrEnum):
    """What a test asserts. The value becomes the test's name."""

    CONVERTS = "converts"
    RUNS = "runs"
    DECLARED_SHAPES = "output_shapes"
    DECLARED_DTYPE = "output_dtype"
    SHAPE = "predicted_shape"
    VALUES = "values"
    WEIGHTS = "compressed_weights"

    @property
    def predicts(self) -> bool:
        return self in (Assertion.RUNS, Assertion.SHAPE, Assertion.VALUES)


@dataclass(frozen=True)
class RegressionTest:
    case: Case
    options: Mapping[str, str]
    check: Assertion
    tolerance: Tolerance
    index: int = 0  # which result is checked, counting the outputs and then the states
    call: int = 0
    dtype: str = ""  # the result's dtype in PyTorch
    kernels: tuple[str, ...] = ()
    needs_runtime: bool = False  # off macOS it skips
    expected: Array | None = None  # compared instead of PyTorch's result, if set
    compressed_by: str = ""  # the function of the option `compress` that is at fault; without one, none is called

    def text(self, note: str) -> str:
        name = "Test" + "".join(dict.fromkeys(_camel(step.name) for step in self.case.steps[:4]))
        body = "".join(f"        {line}".rstrip() + "\n" for line in self._body())
        run = f"{name}().test_{self.check}()"
        if self.needs_runtime:
            run = f"try:\n        {run}\n    except unittest.SkipTest as reason:\n"
            run += f"        print(reason)\n        sys.exit({_NOT_JUDGED})"
        test = f"class {name}:\n    def test_{self.check}(self):\n{body.rstrip()}"
        code = "\n\n\n".join([self._model(), test, *self._helpers(), f'if __name__ == "__main__":\n    {run}\n'])
        comment = textwrap.wrap(note, 110, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)
        return "\n\n".join("\n".join(lines) for lines in [comment, *_imports(code)] if lines) + f"\n\n\n{code}"

    def _model(self) -> str:
        lines = [module_source(self.case, scripted=self.options["frontend"] == TRACE)]
        for number, call in enumerate(further_inputs(self.case)[: self.call], 2):
            if self.check.predicts and (self.case.states or number == self.call + 1):
                lines += [f"call_{number} = (", *(f"    {input_literal(array)}," for array in call.values()), ")"]
        return "\n".join(lines)

    def _helpers(self) -> list[str]:
        if not self.check.predicts:
            return sources(["weights_of"]) if self.check == Assertion.WEIGHTS else []
        entry, *kernels = ["predict_in_turn", "read_state", "coreml_update_state"] if self.case.states else ["predict"]
        images = ["predict_on_image"] if picture_in(self.options) else []
        kernels += self.kernels
        table = ", ".join(f'"{name}": {name}' for name in kernels)
        return [*sources([entry, *images, *kernels]), f"KERNELS = {{{table}}}"]

    def _body(self) -> list[str]:
        lines = [*conversion_lines(self.case, self.options), ""]
        if self.compressed_by:
            lines += [*compression_lines(self.options, self.compressed_by), ""]
        if self.check == Assertion.WEIGHTS:
            return lines + self._weights()
        if self.needs_runtime:
            lines += ['if sys.platform != "darwin":', "    print(mlmodel._mil_program)"]
            lines += ['    raise unittest.SkipTest("predict() needs macOS")', ""]
        if self.check.predicts:
            return lines + self._prediction()
        lines.append('outputs = mlmodel._mil_program.functions["main"].outputs')
        if self.check == Assertion.CONVERTS:
            return [*lines, f"assert len(outputs) == {len(self.case.outputs)}"]
        lines.append(f"expected = Model().eval()(*{fresh(self.case, 'inputs')})")
        if self.check == Assertion.DECLARED_DTYPE:
            found = f"outputs[{self.index}].dtype"
            is_right = f"types.is_{'int' if kind(self.dtype) == 'int' else 'float'}({found})"
            if self.dtype == "float32" and self.options["precision"] == "fp32":
                is_right = f"{found} == types.fp32"
            message = f"{{types.builtin_to_string({found})}}, where PyTorch gives {{expected[{self.index}].dtype}}"
            return [*lines, f'message = f"{message}"', f"assert {is_right}, message"]
        return [
            *lines,
            "np.testing.assert_equal(len(outputs), len(expected))",
            "for output, tensor in zip(outputs, expected):",
            '    message = f"{output.shape}, where PyTorch gives {tuple(tensor.shape)}"',
            "    assert output.rank == tensor.dim(), message",
            "    for size, wanted in zip(output.shape, tensor.shape):",
            "        assert size == wanted or types.symbolic.is_symbolic(size), message",
        ]

    def _weights(self) -> list[str]:
        is_pruned = any(step.function == "prune_weights" for step in self._compressions)
        kept = " * (after != 0)" if is_pruned else ""
        return [
            "plain, decoded = weights_of(mlmodel), weights_of(cto.decompress_weights(compressed))",
            "for after in decoded:",
            f"    errors = [np.abs((after - before){kept}).max() for before in plain if before.shape == after.shape]",
            f"    assert min(errors) <= {self.tolerance.atol:.2g}",
        ]

    @property
    def _compressions(self) -> list[Compression]:
        return compressions(self.options.get("compress", ""))

    def _prediction(self) -> list[str]:
        names = ["inputs", *(f"call_{number}" for number in range(2, self.call + 2))]
        if buffers := list(map(buffer_name, self.case.states)):
            state = ", ".join(f'"{name}": model.{name}.numpy()' for name in buffers)
            lines = [f"calls, model = [{', '.join(names)}], Model().eval()"]
            lines.append(f"actual = predict_in_turn(mlmodel, calls, {{{state}}})[{self.index}]")
            lines.append(f"outputs = [model(*call) for call in {fresh(self.case, 'calls')}][-1]")
            wanted = [
                *(f"outputs[{index}]" for index in range(len(self.case.outputs))),
                *(f"model.{buffer}" for buffer in buffers),
            ]
            expected = wanted[self.index]
        elif picture := picture_in(self.options):
            image = "inputs[0].permute(0, 3, 1, 2)" if picture.channels_last else "inputs[0]"
            lines = [f"pixels = ({image} - torch.tensor({picture.biases}).view(-1, 1, 1)) / {SCALE}"]
            lines.append(f'actual = predict_on_image(mlmodel, (pixels, *inputs[1:]), "{picture.layout}")[{self.index}]')
            expected = f"Model().eval()(*{fresh(self.case, 'inputs')})[{self.index}]"
        else:
            lines = [f"actual = predict(mlmodel, {names[-1]})[{self.index}]"]
            expected = f"Model().eval()(*{fresh(self.case, names[-1])})[{self.index}]"
        if self.check == Assertion.RUNS:
            return [*lines, "assert actual is not None"]
        lines.append(f"expected = {input_literal(self.expected) if self.expected else expected}.double().numpy()")
        if self.check == Assertion.SHAPE:
            return [*lines, "np.testing.assert_equal(np.shape(actual) or (1,), expected.shape or (1,))"]
        return [*lines, f"np.testing.assert_allclose(np.reshape(actual, expected.shape), expected, {self.tolerance})"]


def _imports(code: str) -> list[list[str]]:
    used = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    groups = [[line for name, line in group.items() if name in used] for group in _IMPORTS]
    if names := [name for name in ("Function", "types") if name in used]:
        groups[-1].append(f"from coremltools.converters.mil.mil import {', '.join(names)}")
    return groups


def _camel(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_"))

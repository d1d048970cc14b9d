"""A converted program's outputs: the shapes and dtypes that it declares, with values where they can be had."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from coremltools.converters.mil.mil import types
from coremltools.converters.mil.mil.types.symbolic import is_symbolic

from fuzz.backends.coreml import mil
from fuzz.case.model import Array
from fuzz.eager.arrays import from_torch

#: Gives the outputs' values for named inputs.
Evaluate = Callable[[dict[str, Any]], list[Any]]


def read_outputs(program: Any, inputs: Sequence[torch.Tensor], evaluate: Evaluate) -> tuple[list[Array] | None, str]:
    """The outputs, and what kept their values from us, if anything. An unknown size is taken from the values."""
    main = program.functions["main"]
    if any(types.is_list(each.sym_type) for each in main.outputs if hasattr(each, "sym_type")):
        return None, "an output is a list"
    declared = [(np.dtype(types.nptype_from_builtin(each.dtype)).name, each.shape) for each in main.outputs]
    known = not any(is_symbolic(size) for _, shape in declared for size in shape)
    bare = [Array(dtype=dtype, shape=list(map(int, shape))) for dtype, shape in declared] if known else None
    if len(main.inputs) != len(inputs):
        return bare, f"the model has {len(main.inputs)} inputs, not {len(inputs)}"
    try:
        values = evaluate({name: tensor.detach().numpy() for name, tensor in zip(main.inputs, inputs, strict=True)})
    except mil.NotCovered as error:
        return bare, f"the MIL evaluator does not cover {error}"
    except mil.InvalidProgram as error:
        return bare, f"the MIL program has no result: {error}"
    outputs = []
    for (dtype, shape), value in zip(declared, values, strict=True):
        sizes = zip(shape, value.shape, strict=False)
        if len(shape) != value.ndim or any(size != found and not is_symbolic(size) for size, found in sizes):
            return bare, f"an output is declared {list(shape)} and evaluates to {list(value.shape)}"
        outputs.append(from_torch(torch.from_numpy(np.array(value, dtype=dtype))))
    return outputs, ""

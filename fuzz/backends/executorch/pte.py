"""What a serialised program says about itself. The fields are those of ExecuTorch's exir/schema.py."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from executorch.exir import schema
from executorch.exir._serialize._program import deserialize_pte_binary
from torch.utils._pytree import TreeSpec, tree_structure, treespec_loads

from fuzz.backends.executorch.arguments import METHOD
from fuzz.backends.executorch.delegates import Delegate
from fuzz.case.model import CaseError

_FORWARD = "forward"
_IDENTIFIER = slice(4, 6), b"ET"  # where a flatbuffer names its kind


@dataclass(frozen=True)
class Method:
    """One method of a program."""

    plan: Any  # its `ExecutionPlan`
    others: tuple[str, ...] = ()  # the program's other methods, without those that only return constants

    @property
    def name(self) -> str:
        return str(self.plan.name)

    @property
    def inputs(self) -> list[Any]:
        """A `schema.Tensor` for each tensor, whose sizes are upper bounds if it is dynamic. None for a constant."""
        values = (self.plan.values[index].val for index in self.plan.inputs)
        return [value if isinstance(value, schema.Tensor) else None for value in values]

    @property
    def input_layout(self) -> TreeSpec:
        """How the inputs were nested at export. A type that is not registered here leaves it unknown."""
        try:
            return treespec_loads(self.plan.container_meta_type.encoded_inp_str)
        except Exception:
            return tree_structure(())

    @property
    def output_count(self) -> int:
        """How many outputs are the module's. The inputs that the method writes are returned before them."""
        _version, layout = json.loads(self.plan.container_meta_type.encoded_out_str)
        return _leaf_count(layout)

    @property
    def delegates(self) -> list[Delegate]:
        return [(delegate.id, delegate.compile_specs) for delegate in self.plan.delegates]

    @property
    def kernels(self) -> list[str]:
        """The ops that no delegate took, as `aten::add`."""
        return sorted({operator.name for operator in self._operators})

    @property
    def overloads(self) -> list[str]:
        """The same ops as ExecuTorch's lists of kernels name them: `add.out`."""
        return sorted({f"{op.name.removeprefix('aten::')}.{op.overload}" for op in self._operators})

    @property
    def named_buffers(self) -> list[str]:
        """The written buffers that can be read back."""
        return [name for name, tensor in self._named if tensor.allocation_info]

    @property
    def unplanned_buffers(self) -> list[str]:
        """The written buffers for which the app must give the memory."""
        return [
            name
            for name, tensor in self._named
            if not (tensor.allocation_info or tensor.data_buffer_idx or _is_external(tensor))
        ]

    @property
    def has_external_data(self) -> bool:
        return any(_is_external(tensor) for _, tensor in self._named)

    @property
    def initialised_buffers(self) -> int:
        """How many written buffers have their first values in the file."""
        planned = (tensor for tensor in self._tensors if tensor.allocation_info)
        return sum(bool(tensor.data_buffer_idx) or _is_external(tensor) for tensor in planned)

    @property
    def _operators(self) -> list[Any]:
        return [operator for operator in self.plan.operators if not operator.name.startswith("executorch_prim::")]

    @property
    def _tensors(self) -> list[Any]:
        return [value.val for value in self.plan.values if isinstance(value.val, schema.Tensor)]

    @property
    def _named(self) -> list[tuple[str, Any]]:
        described = (tensor for tensor in self._tensors if tensor.extra_tensor_info)
        pairs = ((tensor.extra_tensor_info.fully_qualified_name, tensor) for tensor in described)
        return [(name, tensor) for name, tensor in pairs if name]


def is_dynamic(tensor: Any) -> bool:
    return bool(tensor.shape_dynamism != schema.TensorShapeDynamism.STATIC)


def method_of(program: Any, name: str | None = None) -> Method:
    """The named method of a `schema.Program`; else `forward`; else the only one that computes something."""
    plans = {plan.name: plan for plan in program.execution_plan}
    computing = [key for key, plan in plans.items() if plan.inputs or any(chain.instructions for chain in plan.chains)]
    chosen = name or (computing[0] if len(computing) == 1 else _FORWARD)
    if chosen not in computing:
        choices = ", ".join(computing) or "none"
        raise CaseError(f'the package has no method {chosen!r} to run; set "{METHOD}" to one that it has: {choices}')
    return Method(plans[chosen], tuple(other for other in computing if other != chosen))


def read_method(path: str, name: str | None = None) -> Method:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise CaseError(f"the package {path} cannot be read: {error.strerror}") from None
    where, identifier = _IDENTIFIER
    if data[where] != identifier:
        raise CaseError(f"the package {path} is not an ExecuTorch program")
    try:
        program = deserialize_pte_binary(data).program
    except Exception as error:
        raise CaseError(f"the package {path} is damaged ({type(error).__name__}: {error})") from None
    return method_of(program, name)


def _is_external(tensor: Any) -> bool:
    return bool(tensor.extra_tensor_info and tensor.extra_tensor_info.location == schema.TensorDataLocation.EXTERNAL)


def _leaf_count(layout: dict[str, Any]) -> int:
    return sum(map(_leaf_count, layout["children_spec"])) if layout["type"] else 1

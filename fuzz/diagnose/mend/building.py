"""Writes a fix script's `build()`: it calls the user's function, applies the remedies, and adds any wrapper."""

import json
import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from fuzz.backends.fix_code import Built, FixCode
from fuzz.backends.interface import TRACE
from fuzz.eager.arrays import dtype_name
from fuzz.eager.models import AFTER, Model
from fuzz.eager.structures import KeyPath, parts_of, results_in

#: The modules from which a script copies how to wrap a scripted module, which has no `forward` to replace.
CAPTURING_MODULES = ("fuzz.eager.structures", "fuzz.eager.capturing")
_MOST_LISTED = 6  # inputs or outputs that a wrapper names one by one
_TAKEN = ("forward", "example", "result", "model", "inputs", "arguments", "torch", "copy")
_SYMBOL = r', symbol="\w*"'  # coremltools numbers them anew in each process


class Builder:
    def __init__(self, model: Model, code: FixCode, is_quantised: bool) -> None:
        self._model, self._call, self._code = model, model.module.call, code
        is_traced = isinstance(model.captured, torch.jit.ScriptModule)
        self._is_program = isinstance(model.captured, torch.export.ExportedProgram)
        self._as_given = is_traced if code.method == TRACE else self._is_program
        model.module.learn_outputs()
        self._why = "" if self._as_given else code.needs_wrapper(model)
        self._is_positional = code.method == TRACE or bool(self._why) or not self._call.kwargs
        tensors = list(self._call.tensors.values())
        self._unpacks = bool(self._why) and (
            len(tensors) > _MOST_LISTED or any(len(path) > 2 for path in self._call.tensors)
        )
        self.built = Built(
            as_given=self._as_given,
            keys=frozenset(key for key, value in model.settings.items() if value is not None) | _set_by(code),
            call="inputs" if self._is_positional else "(), inputs",
            input_names=self._call.input_names,
            output_names=self._call.output_names,
            shapes=[list(tensor.shape) for tensor in tensors],
            dtypes=[dtype_name(tensor.dtype) for tensor in tensors],
            is_wrapped=bool(self._why),
            is_nested=not self._why and any(len(path) > 2 for path in self._call.tensors),
            unpacks=self._unpacks,
            is_quantised=is_quantised,
            model=model,
        )

    def lines(self, path: str, function: str, wrappers: Sequence[str], bakes_sizes: bool) -> list[str]:
        lines = [*self._loading(path, function), *(self._size_check() if bakes_sizes else ())]
        applying = [f"model.forward = {wrapper}" for wrapper in wrappers]
        if self._is_program and not self._as_given:
            lines.append("model = model.module()")
        elif self._is_program and applying:
            is_dynamic = bool(self._model.captured.range_constraints)
            shapes = ", dynamic_shapes=dynamic_shapes_of(program)" if is_dynamic else ""
            applying.insert(0, "program, model = model, module_of(model)")
            applying.append(f"model = torch.export.export(model, *program.example_inputs{shapes}, strict=False)")
        if not isinstance(self._model.captured, torch.jit.ScriptModule):
            lines += applying
        lines += self._wrapper() if self._why else self._inputs()
        return [*lines, *self._code.arguments, "return model, inputs, arguments"]

    def _loading(self, path: str, function: str) -> Iterator[str]:
        where, returned = (
            f"Path(__file__).resolve().parent / {json.dumps(path, ensure_ascii=False)}",
            self._model.returned,
        )
        if path.endswith(".pt2"):
            yield f"model, inputs, arguments = torch.export.load({where}), None, {{}}"
        elif not function:  # a module that `fuzz.check` was given; only we run its script
            yield from self._unpacking(f"read_live({where})")
        else:
            yield f'spec = importlib.util.spec_from_file_location("model_to_convert", {where})'
            yield "source = sys.modules[spec.name] = importlib.util.module_from_spec(spec)"
            yield "sys.path.insert(0, str(Path(spec.origin).parent))"
            yield "torch.manual_seed(0)  # any random weights are those that were checked"
            yield "spec.loader.exec_module(source)"
            yield from self._unpacking(
                f"source.{function}()" if function.isidentifier() else f"getattr(source, {function!r})()"
            )
        if others := sorted(set((len(returned) > 2 and returned[2]) or ()) - {*self._code.keys}):
            yield f"arguments = {{key: value for key, value in arguments.items() if key not in {json.dumps(others)}}}"
        if returned[1] is None and not self._as_given:
            yield f"inputs = model.example_inputs[{int(bool(self._call.kwargs))}]"

    def _unpacking(self, called: str) -> Iterator[str]:
        arguments, *last = self._model.returned[2:] or [None]
        if len(self._model.returned) == 2:
            yield f"model, inputs, arguments = *{called}, {{}}"
            return
        has_step = bool(last) and callable(last[0])
        yield f"model, inputs, arguments{', after' if has_step else ', _' if last else ''} = {called}"
        if arguments is None:
            yield "arguments = arguments or {}"
        if has_step:
            yield f'arguments["{AFTER}"] = after'

    def _size_check(self) -> Iterator[str]:
        """Export refuses a size that is both constant and dynamic. A trace is silently wrong at other sizes."""
        if self._code.method != TRACE:
            return
        declared = self._model.settings.get("inputs") or []
        if any(isinstance(item, (list, tuple)) for item in declared):
            return
        shapes = re.sub(_SYMBOL, "", str([item.shape for item in declared]))
        if " at 0x" not in shapes:
            now = 'str([item.shape for item in arguments.get("inputs") or []])'
            yield f"if re.sub(r'{_SYMBOL}', \"\", {now}) != {shapes!r}:" if declared else 'if arguments.get("inputs"):'
            yield '    raise ValueError("A remedy was checked for other input shapes. Run fuzz reduce --fix again.")'

    def _inputs(self) -> Iterator[str]:
        """Leaves a tuple, or for export a dict."""
        given, names = self._model.returned[1], list(self._call.kwargs)
        if self._as_given and self._is_program:
            return
        is_in_order = given is None or not names or names == list(given.keys())
        if isinstance(given, torch.Tensor):
            yield "inputs = (inputs,)"
        elif names and self._is_positional:
            values = "inputs.values()" if is_in_order else f"inputs[name] for name in {json.dumps(names)}"
            yield f"inputs = tuple({values})"
        elif names and not (is_in_order and type(given) is dict):
            yield f"inputs = {{name: inputs[name] for name in {json.dumps(names)}}}"
        elif isinstance(given, list):
            yield "inputs = tuple(inputs)"
        tensors = self._call.tensors.values()
        if self._code.separates_inputs and len(set(map(id, tensors))) < len(tensors):
            yield "inputs = tree_map_only(torch.Tensor, torch.clone, inputs)  # one tensor cannot be two inputs"

    def _wrapper(self) -> Iterator[str]:
        yield f"# {self._code.method.capitalize()} needs a wrapper, since the module {json.dumps(self._why)[1:-1]}."
        if isinstance(self._model.captured, torch.jit.ScriptModule):
            yield "model, inputs = with_wrapper(model, inputs, arguments)"
            return
        if isinstance(self._model.returned[1], torch.Tensor):
            yield "inputs = (inputs,)"
        yield "forward, example = model.forward, inputs"
        root = self._call.kwargs or self._call.args
        paths = [_expression("example", root, path[1:]) for path in self._call.tensors]
        if self._unpacks:
            yield from self._call_of_many(paths)
        else:
            names = [
                f"{name}_" if keyword.iskeyword(name) or name in _TAKEN else name for name in self._call.input_names
            ]
            by_key = {path[1]: name for path, name in zip(self._call.tensors, names, strict=True)}
            given = {key: by_key.get(key, f"example[{json.dumps(key)}]") for key in parts_of(root) or ()}
            if not self._call.kwargs:
                arguments = list(given.values())
            elif all(key.isidentifier() and not keyword.iskeyword(key) for key in given):
                arguments = [f"{key}={value}" for key, value in given.items()]
            else:
                arguments = ["**{" + ", ".join(f"{json.dumps(key)}: {value}" for key, value in given.items()) + "}"]
            yield f"\ndef flat({', '.join(names)}):\n    result = forward({', '.join(arguments)})"
        yield f"    return {self._outputs()}\n"
        examples = _tuple(paths)
        if self._unpacks and self._is_pytree():
            examples = "tuple(x.clone() for x in tree_leaves(example) if torch.is_tensor(x))"
        elif len(set(map(id, self._call.tensors.values()))) < len(paths):
            examples = f"tuple(x.clone() for x in {examples})"
        yield f"model.forward, inputs = flat, {examples}"

    def _call_of_many(self, paths: Sequence[str]) -> Iterator[str]:
        yield "\ndef flat(*tensors):"
        if self._is_pytree():
            yield "    remaining = iter(tensors)"
            yield "    given = tree_map_only(torch.Tensor, lambda _: next(remaining), example)"
        else:
            yield f"    given = copy.deepcopy(example, dict(zip(map(id, [{', '.join(paths)}]), tensors)))"
        yield f"    result = forward({'**' if self._call.kwargs else '*'}given)"

    def _is_pytree(self) -> bool:
        given = self._model.returned[1]
        leaves = tree_leaves(self._call.kwargs or self._call.args if given is None else given)
        return [id(leaf) for leaf in leaves if torch.is_tensor(leaf)] == list(map(id, self._call.tensors.values()))

    def _outputs(self) -> str:
        with self._model.module.unchanged(), torch.random.fork_rng(devices=[]):
            args, kwargs = self._model.module.arguments()
            outputs = self._call.model(*args, **kwargs)
        results = results_in(outputs)
        leaves = [id(leaf) for leaf in tree_leaves(outputs) if torch.is_tensor(leaf)]
        if len(results) > _MOST_LISTED and leaves == list(map(id, results.values())):
            return "tuple(x for x in tree_leaves(result) if torch.is_tensor(x))"
        each = [_expression("result", outputs, path) for path in results]
        each = [
            text if torch.is_tensor(leaf) else f"torch.as_tensor({text})"
            for text, leaf in zip(each, results.values(), strict=True)
        ]
        return _tuple(each)


def _tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _set_by(code: FixCode) -> frozenset[str]:
    return frozenset(re.findall(r'^arguments\["(\w+)"\] = ', "\n".join(code.arguments), re.MULTILINE))


def _expression(name: str, value: Any, path: KeyPath) -> str:
    """How to reach the part of `value` at this path."""
    for key in path:
        if not isinstance(key, str) or (isinstance(value, Mapping) and key in value):
            name += f"[{json.dumps(key, ensure_ascii=False) if isinstance(key, str) else repr(key)}]"
        else:
            name = f"{name}.{key}" if key.isidentifier() and not keyword.iskeyword(key) else f"getattr({name}, {key!r})"
        value = (parts_of(value) or {})[key]
    return name

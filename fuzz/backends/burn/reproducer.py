"""A Rust `main` that makes a case's calls, and a test that runs it, with its Cargo dependencies in a comment."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

from fuzz.backends.burn.install import CRATE
from fuzz.backends.burn.lowering import lower, values_of
from fuzz.backends.burn.program import MethodCall
from fuzz.backends.burn.releases import UNFUSED, BurnRelease
from fuzz.backends.lowering import Gap
from fuzz.backends.protocol import Fault
from fuzz.backends.spec import BackendError
from fuzz.case.dtypes import kind
from fuzz.case.model import Array
from fuzz.case.outcomes import Outcome

_ACTIVATIONS = frozenset(
    """relu leaky_relu prelu gelu sigmoid log_sigmoid silu mish softplus softmax log_softmax hard_sigmoid
    gelu_approximate hard_swish elu celu selu glu hard_shrink soft_shrink relu6 softplus_with_threshold""".split()
)
#: Their numbers are floats, for which Rust takes no integer literal.
_TAKE_FLOATS = (_ACTIVATIONS - {"softmax", "log_softmax", "glu"}) | {"layer_norm", "pad_constant"}
_TAKE_RANK = ("flatten", "unsqueeze", "unsqueeze_dim", "squeeze_dim")
_TEST = """
#[test]
fn should_match_pytorch() {
    main();
}
"""
_CHECK = """
fn check(actual: Vec<f64>, shape: &[usize], expected: &[f64], expected_shape: &[usize]) {
    assert_eq!(shape, expected_shape);
    let close = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= TOLERANCE * b.abs().max(0.1);
    assert!(actual.iter().zip(expected).all(close), "{actual:?}, where PyTorch gives {expected:?}");
}
"""


def main_source(fault: Fault, release: BurnRelease) -> str:
    case, minor = fault.case, release.minor
    try:
        lowered = lower(case, fault.types, minor, fault.spec.options["operands"] == "move")
    except Gap as gap:
        raise BackendError(f"burn: {gap}") from None
    writer = _RustWriter(minor)
    lines = writer.device(fault.spec.options)
    for name, tensor in case.tensors.items():
        leaf = writer.leaf(tensor, values_of(tensor))
        if tensor.requires_grad:
            leaf += ".require_grad()"
        lines.append(f"let {lowered.leaves[name]} = {leaf};")
    lines += map(writer.statement, [*lowered.calls, *lowered.loss_calls])
    lines += [f"let _ = {name}.to_data();" for name in lowered.outputs if fault.expected is None]
    if lowered.loss:
        lines.append(f"let gradients = {lowered.loss}.backward();")
    if release.wgpu and lowered.loss and fault.expected is None:  # with fusion, nothing runs until it is read
        lines += [
            f"let _ = {lowered.leaves[name]}.grad(&gradients).map(|grad| grad.to_data());" for name in case.tracked
        ]
    if (expected := fault.expected) is not None:
        if fault.outcome == Outcome.GRADIENT:
            subject = f'{lowered.leaves[fault.subject]}.grad(&gradients).expect("there is no gradient")'
        else:
            subject = lowered.leaves.get(fault.subject) or lowered.outputs[case.outputs.index(fault.subject)]
        numbers = ", ".join(_number(value if isinstance(value, str) else float(value)) for value in expected.data or ())
        if kind(expected.dtype) != "float":
            subject += ".float()"
        lines.append(f"let found = {subject};")
        values = "iter::<f64>()" if minor >= 14 else "value.into_iter().map(f64::from)"
        lines.append(
            f"check(found.to_data().{values}.collect(), &found.dims(), &[{numbers}], &{expected.shape or [1]});"
        )
    check = "" if expected is None else _CHECK.replace("TOLERANCE", "1e-3" if release.wgpu else "1e-5")
    body = "".join(f"    {line}\n" for line in lines)
    return f"{_header(release, body)}\nfn main() {{\n{body}}}\n{_TEST}{check}"


def _header(release: BurnRelease, body: str) -> str:
    used = [
        name
        for name in ("Bool", "Data", "Int", "Shape", "Slice", "Tensor", "TensorData", "activation", "module", "ops")
        if re.search(rf"\b{name}\b", body)
    ]
    needs = "a GPU or a software Vulkan" if release.wgpu else f"LibTorch {release.libtorch.version}"
    comment = [f"Needs {needs}, and in Cargo.toml:", "[dependencies]", *_dependencies(release)]
    return "".join(f"// {line}\n" for line in comment) + f"use burn_tensor::{{{', '.join(used)}}};\n"


def _dependencies(release: BurnRelease) -> Iterator[str]:
    """Burn's crates as our manifest has them, with the features that this build turns on."""
    manifest = tomllib.loads((CRATE / "releases" / release.manifest / "Cargo.toml").read_text())
    chosen = [feature.partition("/") for feature in manifest["features"].get("wgpu" if release.wgpu else "cpu", ())]
    for name, given in manifest["dependencies"].items():
        if not name.startswith("burn-") or name == "burn-backend":
            continue
        if isinstance(given, str):
            yield f'{name} = "{given}"'
        else:
            features = [*given.get("features", ()), *(feature for crate, _, feature in chosen if crate == name)]
            pairs = (f"{key} = {json.dumps(value)}" for key, value in (given | {"features": features}).items())
            yield f"{name} = {{ {', '.join(pairs)} }}"


def _number(value: Any) -> str:
    if isinstance(value, str):
        return {"inf": "f32::INFINITY", "-inf": "f32::NEG_INFINITY", "nan": "f32::NAN"}[value] + " as _"
    return str(value).lower()


class _RustWriter:
    def __init__(self, minor: int) -> None:
        self._minor = minor

    def device(self, options: Mapping[str, str]) -> list[str]:
        if options["device"] == "wgpu":
            unfused = f'unsafe {{ std::env::set_var("{UNFUSED[0]}", "{UNFUSED[1]}") }}; // no fusion'
            device = "let device = burn_tensor::Device::wgpu(Default::default()).autodiff();"
            return [unfused, device] if options["fusion"] == "off" else [device]
        libtorch = options["device"] == "libtorch"
        if self._minor >= 22:
            return [f"let device = burn_tensor::Device::{'libtorch' if libtorch else 'flex'}().autodiff();"]
        inner = (
            "burn_tch::LibTorch" if libtorch else "burn_flex::Flex" if self._minor >= 21 else "burn_ndarray::NdArray"
        )
        return [f"type B = burn_autodiff::Autodiff<{inner}>;", "let device = Default::default();"]

    def _type(self, rank: int, of_kind: str) -> str:
        backend = "B, " if self._minor < 22 else ""
        marker = {"int": ", Int", "bool": ", Bool"}.get(of_kind, "")
        return f"Tensor::<{backend}{rank}{marker}>"

    def leaf(self, tensor: Array, values: list[Any]) -> str:
        shape, of_kind = tensor.shape or [1], kind(tensor.dtype)
        element = {"float": "f32", "int": "i64"}.get(of_kind, "bool")
        data = f"Vec::<{element}>::from([{', '.join(map(_number, values))}])"
        packed = f"TensorData::new({data}, {shape})" if self._minor >= 14 else f"Data::new({data}, Shape::new({shape}))"
        return f"{self._type(len(shape), of_kind)}::from_data({packed}, &device)"

    def statement(self, call: MethodCall) -> str:
        names, text = ", ".join(call.results), self._expression(call)
        if call.method in ("chunk", "split", "split_with_sizes"):
            count = len(call.results)
            return f'let Ok([{names}]) = <[_; {count}]>::try_from({text}) else {{ panic!("not {count} tensors") }};'
        return f"let {f'({names})' if len(call.results) > 1 else names} = {text};"

    def _expression(self, call: MethodCall) -> str:
        method, rank, raw = call.method, call.rank, call.arguments
        if method in _TAKE_FLOATS:
            raw = [float(argument) if isinstance(argument, int) else argument for argument in raw]
        first, *rest = every = list(map(_argument, raw))
        if method in _ACTIVATIONS:
            return f"activation::{method}({', '.join(every)})"
        if method.startswith("full_"):
            return f"{self._type(rank, method[5:])}::full({first}, {rest[0]}, &device)"
        if method in ("cat", "stack"):
            function = f"stack::<{rank}>" if method == "stack" else method
            return f"Tensor::{function}(vec![{', '.join([first, *rest[1:]])}], {rest[0]})"
        if module := self._module(call, every):
            return f"module::{method}({', '.join(module)})"
        if method in ("slice", "slice_assign"):
            ranges = (
                f"Slice::new({a}, Some({b}), {step})" if self._minor >= 21 else f"{a}..{b}" for a, b, step in raw[1]
            )
            rest[0] = f"[{', '.join(ranges)}]"
        elif method.startswith("pad_"):
            mode = f"Constant({rest[1]})" if method == "pad_constant" else method[4:].title()
            method, rest = "pad", [f"vec!{[tuple(pair) for pair in raw[1]]}", f"ops::PadMode::{mode}"]
        elif method in ("scatter", "select_assign"):
            rest[-1:] = ["burn_tensor::IndexingUpdateOp::Add"] if self._minor >= 21 else []
        elif method in ("reshape", "expand"):
            method, rest = f"{method}::<{rank}, _>", [f"Shape::new({rest[0]})"]
        elif method in ("repeat", "movedim", "split_with_sizes"):
            prefix = "&" if method == "repeat" else "vec!"
            rest = [prefix + argument if argument.startswith("[") else argument for argument in rest]
        elif method in _TAKE_RANK:
            method = f"{'squeeze' if method == 'squeeze_dim' and self._minor < 21 else method}::<{rank}>"
        method = f"unfold::<{rank}, _>" if method == "unfold" else method
        return f"{first}.{method}({', '.join(rest[1:] if method == 'flip' else rest)})"

    def _module(self, call: MethodCall, arguments: list[str]) -> list[str] | None:
        """The arguments of a function in `burn_tensor::module`, if the call is of one."""
        method = call.method
        if method.startswith("conv") or method in ("linear", "layer_norm"):
            arguments[2] = "None" if call.arguments[2] is None else f"Some({arguments[2]})"
            options_type = "ConvTransposeOptions" if "transpose" in method else "ConvOptions"
            options = f"ops::{options_type}::new({', '.join(arguments[3:])})"
            return [*arguments[:3], options] if method.startswith("conv") else arguments
        if method == "interpolate":
            x, size, _, corners = arguments
            options = f"ops::InterpolateOptions::new(ops::InterpolateMode::{call.arguments[2].title()})"
            if self._minor >= 21:
                options += f".with_align_corners({corners})"
            return [x, f"{options}.with_output_size({size})"] if self._minor >= 22 else [x, size, options]
        if method.startswith(("max_pool", "avg_pool")):
            if self._minor < 22:
                return [argument.strip("[]") if method.endswith("1d") else argument for argument in arguments]
            setters = (
                "stride",
                "padding",
                "dilation" if method.startswith("max") else "count_include_pad",
                "ceil_mode",
            )
            chain = "".join(f".with_{name}({value})" for name, value in zip(setters, arguments[2:], strict=True))
            return [arguments[0], f"ops::{method[:3].title()}PoolOptions::new({arguments[1]}){chain}"]
        return arguments if method == "embedding" or method.startswith("adaptive") else None


def _argument(argument: Any) -> str:
    if isinstance(argument, dict):
        return argument.get("move") or f"{argument['clone']}.clone()"
    if isinstance(argument, list):
        return f"[{', '.join(map(_argument, argument))}]"
    if isinstance(argument, int) and abs(argument) >= 2**31:  # a bare literal is an i32
        return f"{argument}_i64"
    return _number(argument).removesuffix(" as _") if argument in ("inf", "-inf", "nan") else str(argument).lower()

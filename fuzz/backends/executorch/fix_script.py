"""ExecuTorch's part of a fix script. Standard library only."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from fuzz.backends.executorch.arguments import CONFIG, LOWERING_ARGUMENTS
from fuzz.backends.executorch.remedies import argument_lines
from fuzz.backends.exported.fix_script import export_code
from fuzz.backends.fix_code import Built, FixCode

_IMPORTS = {
    "to_edge_transform_and_lower": "from executorch.exir import to_edge_transform_and_lower",
    "XnnpackPartitioner": "from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner",
    "CoreMLPartitioner": "from executorch.backends.apple.coreml.partition import CoreMLPartitioner",
}


def code_for(options: Mapping[str, str], own: Mapping[str, str], suffix: str) -> FixCode:
    code = export_code(options, _lowering, suffix, argument_lines(options, own), (*LOWERING_ARGUMENTS, CONFIG))
    return replace(code, modules=(f"{__package__}.converting",), imports=_IMPORTS, save=_save)


def _lowering(built: Built) -> Iterator[str]:
    if built.is_quantised or "transform_passes" in built.keys:
        yield 'for name in ("executorch.runtime", "executorch.kernels.quantized"):  # they register the quantised ops'
        yield "    importlib.import_module(name)"
    given = "".join(f', {key}=arguments["{key}"]' for key in LOWERING_ARGUMENTS if key in built.keys)
    config = f'arguments["{CONFIG}"]' if CONFIG in built.keys else ""
    yield f"return to_edge_transform_and_lower(program{given}).to_executorch({config})"


def _save(built: Built) -> list[str]:
    if CONFIG not in built.model.settings:
        return ["convert().save({})"]
    beside = "converted.write_tensor_data_to_file(str(Path(path).parent))  # any external weights"
    return ["converted, path = convert(), {}", "converted.save(path)", beside]

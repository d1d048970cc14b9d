"""Sets up TT-NN's mock device from the wheel alone.

tt-metal compiles kernels even for the mock device, which never runs them. Where there is no SFPI compiler, a stand-in
answers each call with the smallest program that the loader accepts. Tenstorrent does not support that, and it hides
errors in compiling kernels.
"""

import os
import struct
import tempfile
from pathlib import Path

from fuzz.backends.ttnn.installation import link_runtime

#: One chip on one board, in the format of tt-umd's cluster descriptors.
_BOARDS = {
    "wormhole": ("wormhole_b0", "n150", 0x0100018611900000, 64),
    "blackhole": ("blackhole", "p150", 0x0000041131900000, 0),
}
_BLACKHOLE_MASKS = "    dram_harvesting_mask: 0\n    eth_harvesting_mask: 288\n    pcie_harvesting_mask: 2\n"
_COMPILER = """#!/bin/sh
here=${0%/*}
for argument in "$@"; do
    case "$previous" in
        -o) cp "$here/kernel.elf" "$argument"; output=$argument ;;
        -MF) dependencies=$argument ;;
    esac
    previous=$argument
done
if [ -z "$output" ]; then echo "a stand-in for SFPI"; fi
if [ -n "$dependencies" ]; then echo "$output: $0" > "$dependencies"; fi
"""
STAND_INS = "kernels"  # the cache of stand-in kernels, under the worker's scratch folder
_TEXT_ADDRESS = 0x8000


def mock_environment(folder: Path, wheel: Path, arch: str, has_compiler: bool) -> dict[str, str]:
    """Fills `folder` if it is not there yet. Its kernel cache must never be shared with a mode that runs kernels."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _fill(Path(scratch, "root"), wheel)
            try:
                os.rename(Path(scratch, "root"), folder)
            except OSError:
                if not folder.exists():  # if it exists, another worker has just made it
                    raise
    variables = {"TT_METAL_MOCK_CLUSTER_DESC_PATH": str(folder / f"{arch}.yaml")}
    if has_compiler:
        return variables | {"TT_METAL_CACHE": str(folder / "compiled")}
    return variables | {"TT_METAL_RUNTIME_ROOT": str(folder), "TT_METAL_CACHE": STAND_INS}


def _fill(root: Path, wheel: Path) -> None:
    compiler = root / "runtime/sfpi/compiler/bin/riscv-tt-elf-g++"
    compiler.parent.mkdir(parents=True)
    compiler.write_text(_COMPILER)
    compiler.chmod(0o755)
    compiler.with_name("kernel.elf").write_bytes(_kernel())
    link_runtime(root, wheel)
    for arch, (name, board, identity, harvested) in _BOARDS.items():
        masks = _BLACKHOLE_MASKS if arch == "blackhole" else ""
        (root / f"{arch}.yaml").write_text(
            f"arch:\n  0: {name}\nchips:\n  0: [0, 0, 0, 0]\nchips_with_mmio:\n  - 0: 0\nethernet_connections: []\n"
            f"harvesting:\n  0:\n    noc_translation: true\n    harvest_mask: {harvested}\n{masks}"
            f"boards:\n  - - board_id: {identity}\n    - board_type: {board}\n    - chips: [0]\n"
        )


def _kernel() -> bytes:
    """A 32-bit RISC-V ELF file that only returns. The loader insists on a relocation section, and hangs without one."""
    header_size, segment_size, section_size = 52, 32, 40
    code = struct.pack("<I", 0x00008067) * 4  # ret
    names = [b"", b".text", b".rela.text", b".symtab", b".strtab"]
    contents = [code, struct.pack("<IIi", _TEXT_ADDRESS, 51, 0), bytes(16), b"\0".join(names).ljust(40, b"\0")]
    kinds = [  # type, flags, address, link, info and entry size
        (1, 6, _TEXT_ADDRESS, 0, 0, 0),
        (4, 0x40, 0, 3, 1, 12),
        (2, 0, 0, 4, 1, 16),
        (3, 0, 0, 0, 0, 0),
    ]
    offset, sections = header_size + segment_size, [bytes(section_size)]
    for index, (content, (kind, flags, address, link, info, entry)) in enumerate(zip(contents, kinds, strict=True), 1):
        name = sum(len(earlier) + 1 for earlier in names[:index])
        sections.append(struct.pack("<10I", name, kind, flags, address, offset, len(content), link, info, 4, entry))
        offset += len(content)
    executable, risc_v = 2, 243
    header = b"\x7fELF\x01\x01\x01".ljust(16, b"\0")
    header += struct.pack("<HHIIIII", executable, risc_v, 1, _TEXT_ADDRESS, header_size, offset, 0)
    header += struct.pack("<6H", header_size, segment_size, 1, section_size, len(names), len(names) - 1)
    start = header_size + segment_size
    segment = struct.pack("<8I", 1, start, _TEXT_ADDRESS, _TEXT_ADDRESS, len(code), len(code), 5, 4)
    return b"".join([header, segment, *contents, *sections])

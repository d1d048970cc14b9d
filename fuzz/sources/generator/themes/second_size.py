"""Cases with an axis that is run at a second size, and steps that read sizes at run time."""

from dataclasses import replace

from fuzz.sources.generator.builder import Builder, Value


def start_second_size(b: Builder) -> None:
    """Begins the chain with an input that has a dynamic axis. Export treats sizes below 2 as fixed."""
    shape = b.shape(1, 4)
    axis = b.between(0, len(shape) - 1)
    shape[axis], second = b.shuffled([2, 3, 4, 6])[:2]
    x = b.tensor(shape, b.dtype("f"), 0)
    b.tensors[x.name] = replace(b.tensors[x.name], dynamic={str(axis): second})
    if b.flag():
        b.pinned = x
    else:
        _use_size(b, x, axis)


def _use_size(b: Builder, x: Value, axis: int) -> None:
    size = b.add("sym_size.int", x, axis)
    style = b.between(0, 5)
    if style > 2 and b.flag():
        size = b.add(f"operator.{b.one_of('add', 'sub', 'mul', 'floordiv')}", size, b.between(1, 2))
    if style == 0:
        b.add(b.one_of("reshape", "view"), x, b.one_of([size, -1], [-1, size], [size, 1, -1]))
    elif style == 1:
        b.add("expand", b.tensor([1, b.size()], x.dtype), [size, -1])
    elif style == 2:
        b.add("new_zeros", x, [size, b.size()])
    elif style == 3:
        b.add("arange", size)
    elif style == 4:
        b.add(b.one_of("div.Tensor", "mul.Tensor", "add.Tensor"), x, size)
    else:
        b.add("slice.Tensor", b.tensor([8, b.size()], x.dtype), 0, 0, size)

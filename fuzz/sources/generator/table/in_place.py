"""In-place ops. They write only to computed values, since a model's inputs and weights belong to its caller."""

from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.record import Arguments, Recipe, call, define, op
from fuzz.sources.generator.table.elementwise import mask
from fuzz.sources.generator.table.indexing import index_put, scatter
from fuzz.sources.generator.values import ANY, NONZERO, SMALL, Domain


def target(b: Builder, kinds: str, low: int = 0, domain: Domain = ANY) -> Value:
    x = b.operand(kinds, low, domain=domain)
    return x if b.writable(x) else b.add("clone", x)


def _update(kinds: str, domain: Domain = ANY, scalars: float = 0.4) -> Recipe:
    def recipe(b: Builder) -> Arguments:
        x = target(b, kinds)
        other = b.scalar(x, domain, promote=False) if b.chance(scalars) else b.partner(x, domain=domain, widen=False)
        return call(x, other)

    return recipe


define("add_.Tensor mul_.Tensor sub_.Tensor", _update("fi"), 2)
define("div_.Tensor", _update("f", NONZERO))
define("__ior__.Tensor __iand__.Tensor __ixor__.Tensor", _update("b", scalars=0))
define("logical_and_ logical_or_", _update("b", scalars=0))
define("fill_.Scalar clamp_min_", _update("fi", scalars=1))
define("relu_ neg_ abs_ zero_", lambda b: call(target(b, "fi")))
define("sigmoid_ tanh_ floor_", lambda b: call(target(b, "f")))
define("exp_", lambda b: call(target(b, "f", domain=SMALL)))
define("clamp_", lambda b: call(x := target(b, "f"), *sorted((b.scalar(x), b.scalar(x)))))
define("masked_fill_.Scalar", lambda b: call(x := target(b, "fib"), mask(b, x, False), b.scalar(x, promote=False)))
define("index_put_", lambda b: index_put(b, target(b, "fib", 1)), 2)
define("scatter_.src", lambda b: call(*scatter(b, target(b, "fi", 1), False, True)))


@op("index_copy_")
def _(b: Builder) -> Arguments:
    x = target(b, "fi", 1)
    axis, shape = b.axis(x.rank), x.shape
    indices = b.shuffled(range(shape[axis]))[: b.between(1, 2)]
    shape[axis] = len(indices)
    return call(x, axis, b.literal(indices, "int64", 0.5), b.tensor(shape, x.dtype))


@op("copy_", 2)
def _(b: Builder) -> Arguments:
    x = target(b, "fib")
    return call(x, b.partner(x, "fi" if b.chance(0.2) else "", widen=False))

"""`fuzz generate` and `fuzz example`: the commands that print cases."""

import importlib.resources
from typing import Annotated

import typer

from fuzz.backends.registry import complete
from fuzz.backends.spec import Spec
from fuzz.case.document import to_line
from fuzz.cli.common import OpsFlag, op_list
from fuzz.runner.client import Runner

_BATCH = 200


def generate(
    cases: Annotated[int, typer.Option("--cases", min=0, metavar="N", help="How many cases to print.")],
    seed: Annotated[int, typer.Option("--seed", metavar="N")] = 0,
    backend: Annotated[
        str | None, typer.Option("--backend", "-b", metavar="B", help="Print the cases that `run` gives this backend.")
    ] = None,
    ops: OpsFlag = None,
) -> None:
    """Print generated cases, one JSON document a line."""
    spec = Spec.parse(backend) if backend else None
    if spec:
        complete(spec)
    with Runner() as runner:
        for start in range(0, cases, _BATCH):
            batch = runner.session().generate(spec, seed, range(cases)[start : start + _BATCH], op_list(ops))
            print("\n".join(map(to_line, batch)))


def example() -> None:
    """Print a case that fails on coremltools 9.0, to replay or to edit."""
    print(importlib.resources.files("fuzz").joinpath("example.json").read_text(), end="")

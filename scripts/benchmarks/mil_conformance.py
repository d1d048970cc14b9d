"""Runs Apple's MIL op tests, from the installed coremltools, with our evaluator in the place of `predict()`.

The tests build, convert and compare as they do on a Mac, with their own expected values and tolerances. They run in
fp32 as well as fp16, and on every opset that they allow.
"""

import gc
import logging
import os
import random
import shutil
import sys
import tempfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import coremltools as ct
import numpy as np
import pytest
import torch
import typer

from fuzz.backends.coreml import mil
from fuzz.backends.coreml.mil.schedule import all_operations

SUITE = Path(ct.__file__).parent / "converters/mil/mil/ops/tests"

# The tests skip what an older macOS cannot run; this one runs every opset.
MACOS_VERSION = (26, 0)

REQUIRED_SHARE = 0.95

PASSED = "passed"
FAILED = "failed"
DECLINED = "declined"  # NotCovered, for a use of a covered op: counts as not passing
OTHER_OP = "other op"  # the program has an op or a type that is not covered
NO_VALUE = "no value"  # the test skipped, or ended, before it asked for a prediction


@dataclass
class Result:
    test: str
    status: str = NO_VALUE
    reason: str = ""
    ops: list[str] = field(default_factory=list)


class Conformance:
    """A pytest plugin that samples the tests, serves their predictions and records how each ended."""

    def __init__(self, cap: int, seed: int) -> None:
        self.cap = cap
        self.seed = seed
        self.available = 0
        self.results: list[Result] = []
        self.packages: list[str] = []

    def predict(self, model: Any, data: dict[str, Any], state: dict[str, Any] | None) -> dict[str, Any]:
        result = self.results[-1]
        self.packages.append(model.package_path)
        try:
            program = mil.load(model)
        except mil.NotCovered as error:
            result.status, result.reason = OTHER_OP, str(error)
            raise
        main = program.functions["main"]
        result.ops = sorted({*result.ops, *(operation.op_type for operation in all_operations(main))})
        if others := set(result.ops) - mil.COVERED:
            result.status, result.reason = OTHER_OP, ", ".join(sorted(others))
        elif result.status == NO_VALUE:
            result.status = PASSED
        outputs = mil.evaluate(program, {name: np.asarray(value) for name, value in data.items()}, state)
        # `predict()` returns no scalars and no float16.
        widened = [np.atleast_1d(value.astype(np.float32) if value.dtype == np.float16 else value) for value in outputs]
        return {variable.name: value for variable, value in zip(main.outputs, widened, strict=True)}

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Keep at most `cap` parametrisations of each test function that takes a backend."""
        by_function = defaultdict(list)
        for item in items:
            if "backend" in getattr(item, "fixturenames", ()):
                by_function[item.nodeid.partition("[")[0]].append(item)
        self.available = sum(map(len, by_function.values()))
        items[:] = [
            item
            for name, variants in by_function.items()
            for item in random.Random(f"{self.seed} {name}").sample(variants, min(self.cap, len(variants)))
        ]

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """A test's data depends on the seed and its name alone, whichever other tests run."""
        seed = zlib.crc32(f"{self.seed} {item.nodeid}".encode())
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        self.results.append(Result(item.nodeid))

    def pytest_runtest_teardown(self) -> None:
        while self.packages:
            shutil.rmtree(self.packages.pop(), ignore_errors=True)
        gc.freeze()  # every conversion ends in a full collection, which would walk all that came before

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        """Failures are recorded here and kept from pytest, whose tracebacks cost more than the tests."""
        result = self.results[-1]
        try:
            yield
        except (pytest.skip.Exception, pytest.xfail.Exception) as error:
            result.status, result.reason = NO_VALUE, f"skipped: {error}"
        except (Exception, pytest.fail.Exception) as error:
            if result.status == PASSED:
                result.status = DECLINED if isinstance(error, mil.NotCovered) else FAILED
            result.reason = result.reason or f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def run(cap: int, seed: int, files: list[str], keyword: str) -> Conformance:
    os.environ.update(PYMIL_TEST_TARGETS="mlprogram", INCLUDE_MIL_FP32_UNIT_TESTS="1", RUN_BACKWARD_COMPATIBILITY="1")
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    plugin = Conformance(cap, seed)
    paths = [SUITE / name for name in files] or sorted(SUITE.glob("iOS*/test_*.py"))
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as scratch:
        patch.setattr(tempfile, "tempdir", scratch)
        patch.setattr(ct.utils, "_macos_version", lambda: MACOS_VERSION)
        patch.setattr(ct.utils, "_is_macos", lambda: True)
        patch.setattr("coremltools.converters.mil.testing_utils._IS_MACOS", True)
        patch.setattr(ct.models.MLModel, "predict", lambda model, data, state=None: plugin.predict(model, data, state))
        patch.setattr(ct.models.MLModel, "make_state", lambda model: {})
        options = ["-c", os.devnull, "--rootdir", str(SUITE), "--noconftest", "--assert=plain", "-k", keyword]
        options += ["-p", "no:cacheprovider", "-p", "no:terminal", "-W", "ignore"]
        status = pytest.main([*options, *map(str, paths)], [plugin])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(f"pytest could not run Apple's tests: {status!r}")
    return plugin


def report(plugin: Conformance) -> float:
    """Print the figures and every reason for not passing. Returns the share that passed."""
    counts = Counter(result.status for result in plugin.results)
    judged = counts[PASSED] + counts[FAILED] + counts[DECLINED]
    share = counts[PASSED] / judged if judged else 0.0
    print(f"coremltools {ct.__version__}: {len(plugin.results)} of {plugin.available} parametrisations")
    print(", ".join(f"{counts[status]} {status}" for status in (PASSED, FAILED, DECLINED, OTHER_OP, NO_VALUE)))
    print(f"{share:.1%} of the {judged} that ask for values of covered ops pass")
    reasons = defaultdict(list)
    for result in plugin.results:
        if result.status != PASSED and result.reason and not result.reason.startswith("skipped"):
            reasons[result.status, result.test.partition("[")[0]].append(result.reason)
    for (status, test), messages in sorted(reasons.items()):
        print(f"  {status} x{len(messages)} {test}: {messages[0]}")
    proven = {name for result in plugin.results if result.status == PASSED for name in result.ops}
    print(f"Covered, but in no passing test: {', '.join(sorted(mil.COVERED - proven)) or 'none'}")
    return share


def main(
    files: Annotated[list[str] | None, typer.Argument(help="Such as iOS14/test_pool.py. [default: all]")] = None,
    cap: Annotated[int, typer.Option(help="Parametrisations of each test function.")] = 20,
    seed: int = 0,
    keyword: Annotated[str, typer.Option("-k", help="Select tests by name, as pytest does.")] = "",
) -> None:
    raise typer.Exit(report(run(cap, seed, files or [], keyword)) < REQUIRED_SHARE)

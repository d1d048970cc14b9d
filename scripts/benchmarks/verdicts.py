"""Compares the verdicts on the corpus, the test cases and the test models with those of the last release.

`tests/released/verdicts.csv` has a row for each. Where a verdict has changed on purpose, the row's `now` has the new
one, or `A or B` if it varies, and `why` explains it. Exits 1 for any other change. A case or a model that was added
since is not run.
"""

import ast
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import typer

from benchmarks.common import ROOT

RECORDED = ROOT / "tests/released/verdicts.csv"
_COLUMNS = ["subject", "backend", "verdict"]

Verdict = tuple[str, str, str]  # the cells of those columns


def main(only: str = "", jobs: int = 2, python: Path = Path(sys.executable), record: bool = False) -> None:
    """`--only` is the start of a path. `--record` writes the file again, from the release that `--python` has."""
    recorded = pd.read_csv(RECORDED, dtype=str, keep_default_na=False)
    subjects = [name for name in (_all_subjects() if record else recorded["subject"].unique()) if name.startswith(only)]
    models = [name for name in subjects if ".py:" in name]
    names = [name for name in subjects if name.endswith(".json") and (ROOT / name).exists()]
    with ThreadPoolExecutor(jobs) as pool:
        batches = [pool.submit(_replay, python, names[start::jobs]) for start in range(min(jobs, len(names)))]
        batches += [pool.submit(_reduce, python, name) for name in models]
        rows = [row for batch in batches for row in batch.result()]
    seen = pd.DataFrame(sorted(rows), columns=_COLUMNS)
    if record:
        seen.assign(now="", why="").to_csv(RECORDED, index=False)
    else:
        raise typer.Exit(_compare(seen, recorded[recorded["subject"].isin(subjects)]))


def _compare(seen: pd.DataFrame, recorded: pd.DataFrame) -> bool:
    """Prints the changes, and says whether any has no explanation."""
    both = recorded.merge(seen.rename(columns={"verdict": "seen"}), on=["subject", "backend"], how="left").fillna("")
    expected = both["now"].where(both["now"] != "", both["verdict"])
    is_expected = pd.Series([seen in one.split(" or ") for seen, one in zip(both["seen"], expected, strict=True)])
    unexplained = both[~is_expected.astype(bool)]
    for row in unexplained.itertuples():
        print(f"{row.subject} on {row.backend}\n  was: {row.now or row.verdict}\n  now: {row.seen or 'no result'}")
    unchanged = (both["seen"] == both["verdict"]).sum()
    explained = (is_expected & (both["seen"] != both["verdict"])).sum()
    print(f"{len(both)} verdicts: {unchanged} unchanged, {explained} changed as explained, {len(unexplained)} others")
    return both.empty or not unexplained.empty


def _all_subjects() -> Iterator[str]:
    for folder in ("tests/cases", "corpus"):
        yield from (path.relative_to(ROOT).as_posix() for path in sorted((ROOT / folder).rglob("*.json")))
    for path in sorted((ROOT / "tests/models").glob("*.py")):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.FunctionDef) and not node.args.args and not node.name.startswith("_"):
                yield f"{path.relative_to(ROOT).as_posix()}:{node.name}"


def _replay(python: Path, names: list[str]) -> list[Verdict]:
    _, results = _fuzz(python, "replay", *names)
    return [(result["case"], _backend_name(result["backend"]), _verdict(result)) for result in results]


def _reduce(python: Path, name: str) -> list[Verdict]:
    with tempfile.TemporaryDirectory() as reduced:
        status, results = _fuzz(python, "reduce", name, "--backend", "coreml", "--out", reduced)
    return [(name, "coreml", "; ".join([f"status {status}", *sorted(set(map(_verdict, results)))]))]


def _fuzz(python: Path, *arguments: str) -> tuple[int, list[dict[str, str]]]:
    done = subprocess.run([python, "-P", "-m", "fuzz", *arguments, "--json"], cwd=ROOT, capture_output=True, text=True)
    return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]


def _backend_name(spec: str) -> str:
    return spec.partition(":")[0]


def _verdict(result: dict[str, str]) -> str:
    return " ".join(filter(None, [result["outcome"], result.get("signature")]))

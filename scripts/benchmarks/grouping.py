"""Scores the grouping of Core ML findings into causes against model-labelled root causes."""

import csv
import random
import time
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.common import ROOT, cpu_seconds
from fuzz.api.selection import specs_for
from fuzz.case.reading import read_case
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.explain import explained
from fuzz.diagnose.identify import replayed
from fuzz.findings.causes import cause_names
from fuzz.findings.rank import ranked
from fuzz.store.results import Results

#: A label names the code in coremltools 9.0 that one patch would change. `shown_by` is `patch` if one was seen to work.
LABELS = Path(__file__).with_name("labels") / "causes.csv"
_MANY = 10_000


def b_cubed(causes: Mapping[str, str], family: Mapping[str, str]) -> tuple[float, float]:
    """B-cubed precision and recall of our groups (`family`) against the labels (`causes`), both by signature."""
    pairs = [(cause, family[signature]) for signature, cause in causes.items()]
    both, in_cause, in_family = Counter(pairs), Counter(causes.values()), Counter(name for _, name in pairs)
    precision = sum(both[cause, name] / in_family[name] for cause, name in pairs)
    recall = sum(both[cause, name] / in_cause[cause] for cause, name in pairs)
    return precision / len(pairs), recall / len(pairs)


def _cost(paths: Sequence[Path]) -> str:
    examiner, runs, seconds = Examiner(), 0, 0.0
    for case in map(read_case, paths):
        found = replayed(examiner, case, specs_for(case, [])[0])[1]  # this also starts the worker
        runs, seconds = runs - examiner.runs, seconds - cpu_seconds()
        explained(examiner, found)
        runs, seconds = runs + examiner.runs, seconds + cpu_seconds()
    examiner.close()
    return f"{runs / len(paths):.1f} runs of the backend and {seconds / len(paths):.2f} CPU seconds"


def main(results: Path = ROOT / "results", labels: Path = LABELS, sample: int = 30) -> None:
    """Manual joins and splits are ignored. The labels are also scored in two halves, split by a hash of their names.

    The cost of the experiments is measured on `sample` of the labelled cases.
    """
    store = Results(results)
    records = store.finding_records()
    family = cause_names(records, (), ())
    with labels.open(newline="") as file:
        given = {row["signature"]: row["cause"] for row in csv.DictReader(file)}
    causes = {signature: cause for signature, cause in given.items() if signature in family}
    print(f"{len(causes)} of {len(given)} labelled findings are in {results.name}")
    for title, halves in (("all", (0, 1)), ("first half", (0,)), ("second half", (1,))):
        if some := {key: cause for key, cause in causes.items() if zlib.crc32(cause.encode()) % 2 in halves}:
            precision, recall = b_cubed(some, family)
            print(f"{title:12}{len(set(some.values())):3} causes: precision {precision:.3f}, recall {recall:.3f}")
    rows = store.current()
    copies = [(f"{key}-{copy}", key) for copy in range(_MANY // len(records) + 1) for key in records][:_MANY]
    many, start = {name: records[key] for name, key in copies}, time.process_time()
    grouped = cause_names(many, (), ())
    ranked([rows[key] | {"signature": name, "family": grouped[name]} for name, key in copies], many)
    print(f"{len(many)} findings are grouped and ranked in {time.process_time() - start:.2f} CPU seconds")
    if chosen := random.Random(0).sample(sorted(causes), min(sample, len(causes))):
        print(f"a finding's facts cost {_cost([ROOT / 'corpus' / rows[key]['case'] for key in chosen])}")

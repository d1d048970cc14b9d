"""Which findings still need their remedy and their report. Only the best finding of each cause gets them."""

from dataclasses import dataclass

from fuzz.backends.protocol import Status
from fuzz.backends.registry import complete
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import Case
from fuzz.findings.rank import ranked
from fuzz.findings.record import NO_RECORD, FindingRecord
from fuzz.findings.states import State
from fuzz.store.corpus import Corpus
from fuzz.store.results import Results


@dataclass(frozen=True, eq=False)
class Unfinished:
    case: Case
    record: FindingRecord

    def spec_on(self, given: Spec, status: Status) -> Spec | None:
        """The options to finish it with. None unless it was found on this backend, release and mode."""
        record = self.record
        if (record.backend_name, record.version, record.evidence) != (given.name, status.version, status.evidence):
            return None
        try:
            spec = complete(given, Spec.parse(record.backend).options)
        except BackendError:
            return None
        return spec if spec.portable == record.backend else None

    def others_among(self, specs: tuple[Spec, ...]) -> tuple[Spec, ...]:
        """Those on which the campaign that found it would have run it."""
        return tuple(spec for spec in specs if self.record.deferred and spec.name in self.record.deferred.others)


def unfinished_causes(results: Results, corpus: Corpus) -> list[Unfinished]:
    """The first finding of each cause that still fails, if it is unfinished. The most important cause is first."""
    records = results.finding_records()
    if not any(record.is_unfinished for record in records.values()):
        return []
    firsts: dict[str, str] = {}
    for row in ranked(results.current().values(), records):
        if row["state"] != State.FIXED:
            firsts.setdefault(row["family"], row["signature"])
    return [
        Unfinished(corpus.entries[signature].case, records[signature])
        for signature in firsts.values()
        if records.get(signature, NO_RECORD).is_unfinished and signature in corpus.entries
    ]

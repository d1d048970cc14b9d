"""The record of one finding: what the runner reports, `results/details/` stores, and every report reads."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import msgspec

from fuzz.case.display import program_text
from fuzz.case.model import Case, Finding
from fuzz.case.remedy import Mending
from fuzz.findings.facts import PYTORCH, Facts

#: The columns of `findings.csv` that are copied from a record.
_ROW_KEYS = ("signature", "family", "backend", "version", "evidence", "outcome", "culprit", "ops")
#: msgspec raises the second for a lone surrogate in a key or in the value of an enum.
_UNREADABLE = (msgspec.ValidationError, UnicodeError)


class TriggerStep(msgspec.Struct, frozen=True):
    op: str
    traits: tuple[str, ...]


class RecordedIdentity(msgspec.Struct, frozen=True):
    """The fields of the finding's `Symptom`, and the steps of its `Trigger`."""

    symptom: dict[str, str] = {}
    steps: tuple[TriggerStep, ...] = ()


class OtherBackend(msgspec.Struct, frozen=True):
    """What another backend did with the finding's case."""

    backend: str
    version: str = ""
    evidence: str = ""
    outcome: str = ""
    detail: str = ""
    caveat: str = ""


class Deferred(msgspec.Struct, frozen=True):
    """Says that a campaign left the remedy, the report and the runs on other backends for later."""

    others: tuple[str, ...] = ()  # the names of those backends


class FindingRecord(msgspec.Struct, frozen=True, kw_only=True):
    """Make one with `from_json`, `from_case` or `from_row`, and change it with `updated`.

    The fields are the typed reading of `stored`, which is the JSON that gets written. So a key from a later release is
    kept, at any depth. A field whose key is missing, or whose value has the wrong type, has its default.
    """

    signature: str = ""
    family: str = ""  # the cause as named when it was found; `fuzz.findings.causes` derives today's
    backend: str = ""  # its name and every option
    version: str = ""
    evidence: str = ""
    caveat: str = ""  # what this mode of the backend cannot see
    kernels: tuple[str, ...] = ()  # those that its program called, if the backend names them
    outcome: str = ""
    culprit: str = ""  # an op or a graph pass
    summary: str = ""
    link: str = ""

    symptom: str = ""
    trigger: tuple[str, ...] = ()  # each step as `op.trait.trait`
    identity: RecordedIdentity | None = msgspec.field(default=None, name="facts")  # those two, for programs

    case: str = ""  # the case's file, relative to the corpus
    program: str = ""
    ops: str = ""  # the op of every step, separated by spaces
    steps: int = 0

    expected: str = ""
    actual: str = ""
    error: str = ""  # the traceback and the message
    frames: tuple[tuple[str, str, int], ...] = ()  # file, function and line in the backend; the innermost is last

    cause: Facts | None = None
    remedy: Mending | None = None  # None if none was looked for
    others: tuple[OtherBackend, ...] = ()
    models: tuple[str, ...] = ()  # the real architectures in which it was seen
    report: str = ""  # the bug report, in Markdown
    cured_by: str = ""  # a commit, or a verified patch
    left_by: tuple[str, ...] = ()  # those that cure other findings of its cause, and not this one
    deferred: Deferred | None = None
    refreshed: bool = False  # whether a replay has rewritten the record

    stored: dict[str, Any] = {}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        try:
            record = msgspec.convert(stored, cls)
        except _UNREADABLE:
            record = msgspec.convert({key: value for key, value in stored.items() if _is_valid(key, value)}, cls)
        remedy = record.remedy
        if remedy is not None and remedy.lines and not remedy.lines_checked:
            remedy = replace(remedy, lines="")  # lines that were never run as printed may be wrong
        return msgspec.structs.replace(record, remedy=remedy, stored=stored)

    @classmethod
    def from_case(cls, case: Case) -> Self:
        """All that the case itself records."""
        recorded = {key: value for key, value in vars(case.finding or Finding()).items() if value is not None}
        ops = " ".join(step.name for step in case.steps)
        return cls.from_json(recorded).updated(ops=ops, steps=len(case.steps), program=program_text(case))

    @classmethod
    def from_row(cls, row: Mapping[str, str]) -> Self:
        """For a finding of which only its row of `findings.csv` is left."""
        return cls.from_json({key: row[key] for key in _ROW_KEYS if key in row})

    def updated(self, **values: Any) -> Self:
        """A copy with new values for these fields. A value of None is ignored."""
        if unknown := values.keys() - _KEYS.keys():
            raise TypeError(f"a finding's record has no field {', '.join(sorted(unknown))}")
        changes = {_KEYS[name]: _as_json(value) for name, value in values.items() if value is not None}
        return self.from_json(self.stored | changes)

    def with_models(self, models: Iterable[str]) -> Self:
        """A copy that lists these models too. Empty names are ignored."""
        return self.updated(models=sorted({*self.models, *filter(None, models)}) or None)

    @property
    def backend_name(self) -> str:
        return Finding(self.backend).backend_name

    @property
    def trigger_steps(self) -> tuple[TriggerStep, ...]:
        """Each op as the case spells it. Without a trigger these are all of the case's ops, with no traits."""
        ops = self.ops.split()
        if self.identity:
            steps = self.identity.steps
        else:  # the first release stored only the words
            steps = tuple(TriggerStep(op, tuple(traits)) for op, *traits in (step.split(".") for step in self.trigger))
        if not (ops and steps):
            return tuple(TriggerStep(op, ()) for op in ops)
        spellings = {op.strip("_"): op for op in ops if op.startswith("_")}
        return tuple(TriggerStep(spellings.get(step.op.strip("_"), step.op), step.traits) for step in steps)

    @property
    def is_torchs_fault(self) -> bool:
        """Whether eager has turned out to be wrong, and not the backend."""
        return self.cause is not None and self.cause.owner == PYTORCH

    @property
    def is_unfinished(self) -> bool:
        """Whether its remedy and its report are still to come. Its cause and its rank do not depend on them."""
        return self.deferred is not None and not self.report

    @property
    def has_unchecked_remedy(self) -> bool:
        """Whether the stored remedy has to be tried again before it is shown. One that cannot be read has to be."""
        if self.remedy is None:
            return bool(self.stored.get("remedy"))
        return bool(self.remedy.changes) and not self.remedy.lines_checked


#: The stored key of each field.
_KEYS = {field.name: field.encode_name for field in msgspec.structs.fields(FindingRecord) if field.name != "stored"}

#: For a signature that has no record.
NO_RECORD = FindingRecord()


def _is_valid(key: str, value: object) -> bool:
    try:
        msgspec.convert({key: value}, FindingRecord)
    except _UNREADABLE:
        return False
    return True


def _as_json(value: object) -> Any:
    if isinstance(value, Facts):  # msgspec writes an infinity as null, where `json` would write what is not JSON
        return msgspec.json.decode(msgspec.json.encode(value))
    return json.loads(json.dumps(value.to_json() if isinstance(value, Mending) else msgspec.to_builtins(value)))

"""What is known of each finding, as observations in `results/details/`.

The first observation describes the finding whole. A later one holds only the keys that changed. No file is written
twice, and a finding's details are derived from all of its files.
"""

import json
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from fuzz.store.cells import times_in
from fuzz.store.decisions import timestamp
from fuzz.store.files import StoreError, content_hash, file_for, plain_names, read_bytes, read_json, write_whole
from fuzz.store.schema import DETAILS

Details = dict[str, Any]

#: The keys of an observation that are not details. `_ABOUT` has the time of the description that changes were made to.
_TIME, _CHANGES, _ABOUT = "observed", "changes", "about"
_OF_ONE_CASE = ("remedy", "report", "others")  # these are wrong for another case with the same signature
_NAME = re.compile(r"(?P<signature>.+?)(\.[0-9a-f]{12})?\.json", re.DOTALL)


class Observations:
    def __init__(self, results: Path) -> None:
        self._folder = results / DETAILS
        self._paths: dict[str, set[Path]] = defaultdict(set)  # by signature
        self._listed: list[str] | None = None  # the names of the files, when the folder was last listed
        self._latest: dict[str, Details] = {}
        self._lock = threading.RLock()  # a campaign builds its tables in another thread

    def all(self) -> dict[str, Details]:
        with self._lock:
            self._list()
            found = {signature: self._derived(signature) for signature in sorted(self._paths)}
        return {signature: details for signature, details in found.items() if details}

    def of(self, signature: str) -> Details:
        """Empty if there are none that can be read."""
        with self._lock:
            try:
                return self._derived(signature) if self.has(signature) else {}
            except StoreError:
                return {}

    def has(self, signature: str) -> bool:
        """Reads no file."""
        with self._lock:
            if self._listed is None:
                self._list()
            return signature in self._paths

    def files(self) -> dict[Path, str]:
        """Each with its signature."""
        with self._lock:
            self._list()
            return {path: signature for signature, paths in self._paths.items() for path in sorted(paths)}

    def add_first(self, details: Mapping[str, Any]) -> None:
        self._write(details["signature"], {**details, _TIME: timestamp()})

    def add_changes(self, signature: str, details: Mapping[str, Any]) -> None:
        """Writes those of the details that differ from the latest, if any do."""
        with self._lock:
            latest, stored = self.of(signature), json.loads(json.dumps(details))
            if changes := {key: value for key, value in stored.items() if key not in latest or latest[key] != value}:
                observation = {"signature": signature, _TIME: self._next_time(signature), _CHANGES: changes}
                if description := _description_in(self._read(signature)):
                    observation[_ABOUT] = description.get(_TIME, "")
                self._write(signature, observation)

    def copy(self, path: Path, signature: str) -> None:
        """Adds another folder's observation, unless it is here already."""
        data = read_bytes(path)
        with self._lock:
            own = self._paths[signature] if self.has(signature) else ()
            if not any(read_bytes(file) == data for file in own):
                self._add_file(signature, data, "" if (self._folder / path.name).exists() else path.name)

    def _write(self, signature: str, observation: Mapping[str, Any]) -> None:
        self._add_file(signature, (json.dumps(observation, indent=1) + "\n").encode())

    def _add_file(self, signature: str, data: bytes, name: str = "") -> None:
        path = file_for(self._folder, name.removesuffix(".json") or f"{signature}.{content_hash(data)}")
        write_whole(path, data)
        with self._lock:
            self._paths[signature].add(path)
            if self._listed is not None:
                self._listed.append(path.name)
            self._latest.pop(signature, None)

    def _next_time(self, signature: str) -> str:
        """Later than the finding's other observations, even if another machine's clock is ahead."""
        times = [
            datetime.fromisoformat(time)
            for seen in self._read(signature)
            for time in times_in(str(seen.get(_TIME, "")))
        ]
        return timestamp(max([datetime.now(UTC), *(time + timedelta(milliseconds=1) for time in times)]))

    def _list(self) -> None:
        if (names := plain_names(self._folder, ".json")) == self._listed:
            return
        paths: dict[str, set[Path]] = defaultdict(set)
        for name in names:
            paths[_signature_in(name)].add(self._folder / name)
        self._latest = {key: details for key, details in self._latest.items() if paths.get(key) == self._paths[key]}
        self._paths, self._listed = paths, names

    def _read(self, signature: str) -> list[Details]:
        return list(filter(_is_observation, map(read_json, sorted(self._paths.get(signature, ())))))

    def _derived(self, signature: str) -> Details:
        if signature not in self._latest:
            self._latest[signature] = _latest(self._read(signature))
        return self._latest[signature]


def signature_of(path: Path) -> str:
    return _signature_in(path.name)


def _signature_in(file_name: str) -> str:
    name = _NAME.fullmatch(file_name)
    return name["signature"] if name else ""


def is_observation(path: Path) -> bool:
    try:
        return path.suffix == ".json" and _is_observation(read_json(path))
    except StoreError:
        return False


def _is_observation(record: Details) -> bool:
    return "signature" in record and ("program" in record or isinstance(record.get(_CHANGES), dict))


def _in_order(observations: Iterable[Details]) -> tuple[list[Details], list[Details]]:
    """The descriptions and the changes, each by time."""
    by_time = sorted(observations, key=lambda seen: str(seen.get(_TIME, "")))
    return [seen for seen in by_time if _CHANGES not in seen], [seen for seen in by_time if _CHANGES in seen]


def _description_in(observations: Iterable[Details]) -> Details | None:
    """Two machines may each have found the signature. The description that counts is that of the case which is read."""
    descriptions, changes = _in_order(observations)
    case = next((seen[_CHANGES]["case"] for seen in reversed(changes) if "case" in seen[_CHANGES]), None)
    return min(descriptions, key=lambda seen: (seen.get("case") != case, _steps_in(seen)), default=None)


def _latest(observations: list[Details]) -> Details:
    (descriptions, changes), chosen = _in_order(observations), _description_in(observations)
    if chosen is None:
        return {}
    details, described = {key: value for key, value in chosen.items() if key != _TIME}, chosen.get(_TIME, "")
    for seen in changes:
        if str(seen.get(_TIME, "")) >= str(described):
            left_out = () if seen.get(_ABOUT, described) == described else _OF_ONE_CASE
            details |= {key: value for key, value in seen[_CHANGES].items() if key not in left_out}
    if link := next((seen["link"] for seen in descriptions if seen.get("link")), None):
        details.setdefault("link", link)
    lists = (seen.get("models") for seen in [*descriptions, *(seen[_CHANGES] for seen in changes)])
    models = sorted({str(name) for names in lists if isinstance(names, list) for name in names})
    return details | {"models": models} if models else details


def _steps_in(description: Details) -> int:
    return steps if isinstance(steps := description.get("steps"), int) else 0

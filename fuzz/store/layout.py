"""Where the corpus and the results are in a repository, and what kind of file each path there is."""

import os
import shutil
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from urllib.parse import quote

from fuzz.store.git import Git
from fuzz.store.records import FOLDER as DECISIONS
from fuzz.store.report_files import REPORTS
from fuzz.store.results import RUNNING
from fuzz.store.schema import TABLES
from fuzz.store.shards import NOTE, Shard


class Role(Enum):
    OTHER = auto()  # outside the two folders, or hidden: it reaches the branch only with a published commit
    REPORT = auto()
    TABLE = auto()  # joined row by row
    DECISIONS = auto()
    DETAILS = auto()
    FILE = auto()  # a case, or whatever else people keep in the two folders


@dataclass(frozen=True)
class Layout:
    git: Git
    corpus: str  # from the repository's root
    results: str
    state: Path  # in the git folder, where no reset, stash or clean reaches

    @staticmethod
    def round(corpus: Path, results: Path) -> "Layout | None":
        """None unless both are folders inside the git repository of the current folder."""
        found = Git(Path.cwd()).ask("rev-parse", "--show-toplevel", "--absolute-git-dir") if shutil.which("git") else ""
        if not found:
            return None
        root, git_folder = (Path(line).resolve() for line in found.splitlines())
        if not all(root in each.resolve().parents for each in (corpus, results)):
            return None
        inner = [each.resolve().relative_to(root).as_posix() for each in (corpus, results)]
        return Layout(Git(root), inner[0], inner[1], git_folder / "fuzz" / quote(inner[1], safe=""))

    @property
    def paths(self) -> tuple[str, str]:
        return self.corpus, self.results

    def under(self, root: Path) -> Shard:
        """The two folders in a copy of the repository."""
        return Shard(root / self.corpus, root / self.results)

    def role(self, path: str) -> Role:
        folder = next((each for each in sorted(self.paths, key=len, reverse=True) if path.startswith(f"{each}/")), None)
        parts = path[len(folder) + 1 :].split("/") if folder else []
        if not parts or any(part.startswith((".", "~$")) for part in parts):  # such as a spreadsheet's lock file
            return Role.OTHER
        if folder != self.results:
            return Role.FILE
        if parts[0] in (*REPORTS, NOTE):
            return Role.REPORT
        if parts[0] in ("steering", RUNNING) or (parts[0].endswith(".csv") and parts[0][:-4] in TABLES):
            return Role.TABLE
        return {DECISIONS: Role.DECISIONS, "details": Role.DETAILS}.get(parts[0], Role.FILE)

    def is_carried(self, path: str) -> bool:
        return self.role(path) not in (Role.OTHER, Role.REPORT)

    def files(self, folders: Shard) -> dict[str, Path]:
        """Those that are carried, by the path that each has in the repository. No link is followed."""
        found: dict[str, Path] = {}
        for name, folder in zip(self.paths, (folders.corpus, folders.results), strict=True):
            for parent, _, names in os.walk(folder):
                inside = (Path(name) / Path(parent).relative_to(folder)).as_posix()
                found |= {f"{inside}/{each}": Path(parent, each) for each in names}
        carried = {path: file for path, file in found.items() if self.is_carried(path)}
        return {path: file for path, file in carried.items() if file.is_file() and not file.is_symlink()}

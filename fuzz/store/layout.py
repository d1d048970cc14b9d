"""Where the corpus and the results are in a repository, and what each path there is by its name."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from fuzz.store.files import files_below
from fuzz.store.git import Git
from fuzz.store.ownership import RECORD_TESTS
from fuzz.store.report_files import SUMMARY
from fuzz.store.schema import TABLES
from fuzz.store.shards import Shard


@dataclass(frozen=True)
class Layout:
    """Every path here is from the repository's root."""

    git: Git
    corpus: str
    results: str
    state: Path  # in the git folder, where no reset, stash or clean reaches

    @staticmethod
    def find(corpus: Path, results: Path) -> "Layout | None":
        """None unless both are folders inside the git repository of the current folder."""
        found = Git(Path.cwd()).ask("rev-parse", "--show-toplevel", "--absolute-git-dir") if shutil.which("git") else ""
        if not found:
            return None
        root, git_folder = (Path(line).resolve() for line in found.splitlines())
        if not all(root in folder.resolve().parents for folder in (corpus, results)):
            return None
        inner = [folder.resolve().relative_to(root).as_posix() for folder in (corpus, results)]
        return Layout(Git(root), inner[0], inner[1], git_folder / "fuzz" / quote(inner[1], safe=""))

    @property
    def paths(self) -> tuple[str, str]:
        return self.corpus, self.results

    @property
    def sheet(self) -> str:
        return f"{self.results}/findings.csv"

    @property
    def summary(self) -> str:
        return f"{self.results}/{SUMMARY}"

    def under(self, root: Path) -> Shard:
        """The two folders in a copy of the repository."""
        return Shard(root / self.corpus, root / self.results)

    def files(self, root: Path) -> dict[str, Path]:
        """The plain files of the two folders in a copy of the repository."""
        return {f"{folder}/{name}": file for folder in self.paths for name, file in files_below(root / folder).items()}

    def is_case(self, path: str) -> bool:
        in_results = is_in(path, self.results) and not is_in(self.corpus, self.results)
        return is_in(path, self.corpus) and not in_results and path.lower().endswith(".json")

    def is_table(self, path: str) -> bool:
        return (
            path.endswith(".csv") and path.removeprefix(f"{self.results}/")[:-4] in TABLES and is_in(path, self.results)
        )

    def record_kind(self, path: str) -> str:
        """The folder of records that it is in, or nothing."""
        folder = path.rpartition("/")[0].removeprefix(f"{self.results}/")
        return (
            folder
            if is_in(path, self.results) and folder in RECORD_TESTS and path.endswith((".json", ".jsonl"))
            else ""
        )


def is_in(path: str, *folders: str) -> bool:
    return any(path.startswith(f"{folder}/") for folder in folders)

"""Brings what people did elsewhere onto the branch's files: on the main branch, in a checkout, in unpushed commits.

A version of a file that the branch has ever had is stale, not a change. That is why a reset, an old clone or an
unmerged pull request undoes nothing.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from fuzz.store.git import Blob, Tree, Version
from fuzz.store.layout import Layout, Role

CONFLICTS = "conflicts"  # in the results: the other side of a file that two people changed


@dataclass(frozen=True)
class Side:
    name: str  # for people
    commit: str
    files: Tree  # those that are carried
    removed: Collection[str] = ()  # deleted since that commit
    earlier: Collection[Version] = ()  # its uncommitted files, as the last night took them


@dataclass
class Blend:
    layout: Layout
    parents: list[str]
    files: Tree  # of the whole repository
    known: set[Version]  # every version that the branch has had
    notices: list[str] = field(default_factory=list)

    @staticmethod
    def of(layout: Layout, commit: str) -> "Blend":
        known = layout.git.log([commit], layout.paths).written
        return Blend(layout, [commit] * bool(commit), layout.git.tree(commit), known)

    def take_rest(self, tree: Tree, base: Tree) -> list[str]:
        """Merges what is outside the two folders, file by file. If both sides changed any, it only names those."""
        paths = (path for path in tree.keys() | base.keys() if self.layout.role(path) == Role.OTHER)
        changed = [path for path in paths if tree.get(path) not in (base.get(path), self.files.get(path))]
        if both := sorted(path for path in changed if self.files.get(path) != base.get(path)):
            return both
        for path in changed:
            self._put(path, tree.get(path))
        return []

    def take(self, side: Side) -> Tree:
        """Takes its files and deletions. Gives its tables that are news, which must be joined row by row."""
        git, paths, tables = self.layout.git, self.layout.paths, {}
        recent = git.log([side.commit], paths, without=self.parents)
        deleted = [it for it in {*recent.deleted, *side.removed} if it in self.files and it not in side.files]
        offered = {path: blob for path, blob in side.files.items() if self._id(path) != blob.id}
        known = self.known | set(side.earlier)
        if not deleted and all(
            (path, it.id) in known and (path, it.id) not in recent.written for path, it in offered.items()
        ):
            return {}
        whole = git.log([side.commit], paths)
        had, restored = whole.written | set(side.earlier), recent.written & whole.replaced
        for path in sorted(deleted):
            self._delete(side, path, had)
        once_here = {path for path, _ in self.known}
        for path, blob in sorted(offered.items()):
            role, version = self.layout.role(path), (path, blob.id)
            if version in known and (version not in restored or role not in (Role.FILE, Role.TABLE)):
                continue
            # Under its own name, an untracked file would be in the way when its checkout pulls the branch.
            if role == Role.TABLE or (role == Role.DECISIONS and version not in whole.written):
                tables[path] = blob
            elif path not in self.files or (path, self._id(path)) in had:
                if role == Role.FILE and path not in self.files and path in once_here and version not in restored:
                    self.notices.append(f"{path} was changed in {side.name} and removed on the branch; it is kept")
                self._put(path, Blob(blob.id, self.files.get(path, blob).mode))
            elif role == Role.FILE:
                self._keep_both(side, path, blob)
        self.known |= {(path, blob.id) for path, blob in side.files.items()}
        return tables

    def _delete(self, side: Side, path: str, had: Collection[Version]) -> None:
        role = self.layout.role(path)
        if role in (Role.FILE, Role.DETAILS) and (path, self._id(path)) in had:
            self._put(path, None)
        elif role == Role.FILE:
            self.notices.append(f"{path} was deleted in {side.name} and changed on the branch; it is kept")

    def _keep_both(self, side: Side, path: str, blob: Blob) -> None:
        aside = f"{self.layout.results}/{CONFLICTS}/{blob.id[:8]}-{PurePosixPath(path).name}"
        if (aside, blob.id) not in self.known:
            self._put(aside, blob)
            self.known.add((aside, blob.id))
            self.notices.append(f"{path} was changed both on the branch and in {side.name}, whose version is {aside}")

    def _id(self, path: str) -> str:
        return self.files[path].id if path in self.files else ""

    def _put(self, path: str, blob: Blob | None) -> None:
        if blob:
            self.files[path] = blob
        else:
            del self.files[path]


def carried(layout: Layout, tree: Mapping[str, Blob]) -> Tree:
    return {path: blob for path, blob in tree.items() if layout.is_carried(path)}

"""Turns the names of passes, and a checkout's changes, into an `Aim`."""

import contextlib
import difflib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fuzz.backends.library import Library
from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.campaign.edits import changes_in
from fuzz.runner.aim import Aim
from fuzz.store.git import Git

_SUGGESTIONS = 5  # names that are suggested for a misspelled one
_LISTED = 5  # files that an error names


class NothingToAimAt(BackendError):
    """A checkout has no change that a case could run."""

    def __init__(self, flag: str, root: Path, aim: Aim) -> None:
        more = ["..."] if len(aim.left_out) > _LISTED else []
        why = "; ".join([*aim.left_out[:_LISTED], *more]) or "nothing has changed"
        self.reason = f"no code that a case could run has changed since {aim.since}: {why}"
        super().__init__(f"{flag}: there is nothing to aim at in {root} since {aim.since}: {why}")


def library_of(spec: Spec) -> Library | None:
    return resolve(spec).library()


@contextlib.contextmanager
def aim_at(spec: Spec, passes: Sequence[str], diff: str | None, flag: str = "--diff") -> Iterator[Aim]:
    """The diff's base is on disk until the block ends. Errors call the diff by `flag`."""
    library = library_of(spec)
    if library is None:
        raise BackendError(f"{spec.name} shows neither its graph passes nor its source, so a run cannot be aimed there")
    if diff is not None and not library.is_checkout:
        raise BackendError(f"{flag} needs a checkout: name it with --backend {spec.name}@PATH")
    known = library.passes()
    named = tuple(dict.fromkeys(_pass_named(name, known, spec) for name in passes))
    if diff is None:
        yield Aim(named)
        return
    git = Git(library.root)
    commit = _branch_point(git, diff, flag)
    with tempfile.TemporaryDirectory(prefix="fuzz-base-") as base:
        git.export(git.tree(commit, library.paths), Path(base))
        aim = _changed(git, commit, Path(base), library, known)
        aim = replace(
            aim, passes=tuple(dict.fromkeys((*named, *aim.passes))), base=base, since=f"{diff} ({commit[:10]})"
        )
        if not aim.goals:
            raise NothingToAimAt(flag, library.root, aim)
        try:
            resolve(aim.on_base(spec)).require_ready()
        except BackendError as error:
            raise BackendError(f"{flag}: {aim.since} cannot be run: {error}".replace(base, diff)) from None
        yield aim


def _pass_named(name: str, known: set[str], spec: Spec) -> str:
    """A pipeline's namespace, as in `common::fuse_prelu`, may be given too."""
    if (short := name.rpartition("::")[2]) in known:
        return short
    similar = difflib.get_close_matches(short, known, _SUGGESTIONS, 0.7)
    similar += sorted(candidate for candidate in known if short in candidate and candidate not in similar)
    if similar and short:
        advice = f"did you mean {', '.join(similar[:_SUGGESTIONS])}?"
    else:
        advice = f"it has: {', '.join(sorted(known)) or 'none'}"
    raise BackendError(f'--pass: {spec.name} has no graph pass "{name}"; {advice}')


def _branch_point(git: Git, ref: str, flag: str) -> str:
    """The merge base with `ref`, as for a pull request, so that later commits on `ref` are not counted as changes."""
    if not git.ask("rev-parse", "--show-toplevel"):
        raise BackendError(f"{flag}: {git.root} is not in a git repository that git will read")
    if not (commit := git.commit_of(ref)):
        raise BackendError(
            f'{flag}: {git.root} has no commit, branch or tag "{ref}"; a shallow clone may have to fetch it'
        )
    return git.ask("merge-base", commit, "HEAD") or commit


def _changed(git: Git, commit: str, base: Path, library: Library, passes: set[str]) -> Aim:
    """The changes between the commit and the working tree, including untracked files."""
    listed = git.run("diff", "--name-only", "--no-renames", "--relative", "-z", commit, "--")
    listed += git.run("ls-files", "--others", "--exclude-standard", "-z", "--", *library.paths)
    aim = Aim()
    files = sorted({name for name in os.fsdecode(listed).split("\0") if name and "__pycache__/" not in name})
    for name in files:
        if not library.holds(file := library.file_of(name)):
            aim = replace(aim, left_out=(*aim.left_out, f"{name}: not Python code that a conversion runs"))
            continue
        old, new = (path.read_bytes() if path.is_file() else b"" for path in (base / name, library.root / name))
        found = changes_in(file, old, new, library)
        mentioned = passes & {re.split(r"\W", word)[-1] for word in found.strings}  # as in a list of passes
        untestable = found.untestable or ([] if found.edits else ["only comments, layout or imports"])
        aim = Aim(
            (*aim.passes, *sorted(found.passes | mentioned)),
            (*aim.edits, *found.edits),
            (*aim.ops, *sorted(found.ops)),
            left_out=(*aim.left_out, *(f"{file}: {reason}" for reason in untestable)),
        )
    return replace(aim, native=tuple(filter(library.needs_a_build, files)))

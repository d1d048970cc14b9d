"""Replays as JUnit XML, for a CI system's test view."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from fuzz.api.tracking import Standing, StandingKind
from fuzz.case.display import program_text
from fuzz.store.files import StoreError

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def require_junit_path(path: Path) -> None:
    """Raises `StoreError` unless a report can be written there, and would replace nothing but an earlier report."""
    if path.is_dir():
        raise StoreError(f"--junit: {path} is a folder; name a file, such as {path / 'junit.xml'}")
    if path.exists() and not (path.is_file() and _is_report(path.read_bytes())):
        raise StoreError(f"--junit: {path} is not a JUnit report, and would be replaced; name another file")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise StoreError(f"--junit: cannot write {path}: {folder} is not a folder that can be written")


def _is_report(content: bytes) -> bool:
    """An empty file counts, since `mktemp` makes one."""
    try:
        return not content or ElementTree.fromstring(content).tag in ("testsuite", "testsuites")
    except (ElementTree.ParseError, ValueError, LookupError):  # the last two are for encodings
        return False


def junit_xml(standings: Sequence[Standing], failing: Sequence[Standing], errors: Sequence[object] = ()) -> str:
    """A finding that is not among the `failing` is shown as skipped, since it is known."""
    suite, failed = ElementTree.Element("testsuite", name="fuzz"), set(map(id, failing))
    for standing in standings:
        result = standing.result
        test = ElementTree.SubElement(suite, "testcase", classname=result.name, name=str(result.case))
        ran = f"{result.name} {result.version} ({result.evidence})"
        message = f"{result.outcome} on {ran}: {result.detail} {result.caveat}".strip()
        if id(standing) in failed:
            failure = ElementTree.SubElement(test, "failure", type=result.outcome, message=message)
            if not result.program.may_hold_user_data:  # an argument may be one of the model's own numbers
                failure.text = program_text(result.program)
        elif result.is_finding or standing.kind == StandingKind.UNCHECKED:
            ElementTree.SubElement(test, "skipped", message=f"known {message}" if result.is_finding else message)
    for error in errors:
        test = ElementTree.SubElement(suite, "testcase", classname="fuzz", name=str(error).partition(":")[0])
        ElementTree.SubElement(test, "error", message=str(error))
    suite.set("tests", str(len(suite)))
    for key, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(key, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(suite)
    return _NOT_IN_XML.sub("?", ElementTree.tostring(suite, encoding="unicode")) + "\n"

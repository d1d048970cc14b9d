"""The files that are made again from the results for people to read: the summary, the page and the JUnit report."""

import hashlib
import re
from pathlib import Path

from fuzz.store.files import StoreError, read_bytes, write_whole

SUMMARY, PAGE, JUNIT = "summary.md", "index.html", "junit.xml"
_OPENINGS = {SUMMARY: b"# Nightly fuzzing", PAGE: b"<title>fuzz findings</title>", JUNIT: b'<testsuite name="fuzz"'}
REPORTS = tuple(_OPENINGS)
_CHECKSUM = re.compile(rb"<!-- fuzz checksum (\w+) -->")  # a comment in Markdown, HTML and XML alike


def is_report(path: Path) -> bool:
    """Whether we wrote it, though a person may have changed it since."""
    try:
        data = read_bytes(path)
    except StoreError:
        return False
    return not data or _OPENINGS[path.name] in data[:1000] or bool(_CHECKSUM.search(data))


def write_report(path: Path, text: str | bytes) -> None:
    """One that a person has changed is first copied to `NAME.edited-HASH.SUFFIX`."""
    if path.exists():
        if not is_report(path):
            raise StoreError(f"fuzz did not write {path}, and will not replace it; name another folder with --results")
        old = read_bytes(path)
        if (recorded := _CHECKSUM.search(old)) and recorded[1] != _checksum(old):
            write_whole(path.with_stem(f"{path.stem}.edited-{_checksum(old)[:8].decode()}"), old)
    data = _body(text.encode(errors="backslashreplace") if isinstance(text, str) else text)
    write_whole(path, b"%s\n\n<!-- fuzz checksum %s -->\n" % (data, _checksum(data)))


def _body(data: bytes) -> bytes:
    """Git may change line ends on checkout, which is no edit."""
    return _CHECKSUM.sub(b"", data).replace(b"\r\n", b"\n").rstrip()


def _checksum(data: bytes) -> bytes:
    return hashlib.sha256(_body(data)).hexdigest()[:16].encode()

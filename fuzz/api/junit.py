"""Replays as JUnit XML, for a CI system's test view."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from fuzz.api.tracking import Kind, Standing
from fuzz.case.display import program_text

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(standings: Sequence[Standing], failing: Sequence[Standing], errors: Sequence[object] = ()) -> str:
    """A finding that is not among the `failing` is shown as skipped, since it is known."""
    suite, failed = ElementTree.Element("testsuite", name="fuzz"), set(map(id, failing))
    for standing in standings:
        result = standing.result
        test = ElementTree.SubElement(suite, "testcase", classname=result.name, name=str(result.case))
        said = (
            f"{result.outcome} on {result.name} {result.version} ({result.evidence}): {result.detail} {result.caveat}"
        )
        if id(standing) in failed:
            failure = ElementTree.SubElement(test, "failure", type=result.outcome, message=said.strip())
            failure.text = program_text(result.program)
        elif result.is_finding or standing.kind == Kind.UNCHECKED:
            ElementTree.SubElement(test, "skipped", message=("known " * result.is_finding + said).strip())
    for error in errors:
        test = ElementTree.SubElement(suite, "testcase", classname="fuzz", name=str(error).partition(":")[0])
        ElementTree.SubElement(test, "error", message=str(error))
    suite.set("tests", str(len(suite)))
    for key, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(key, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(suite)
    return _NOT_IN_XML.sub("?", ElementTree.tostring(suite, encoding="unicode")) + "\n"

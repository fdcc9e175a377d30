"""The checks as JUnit XML, for CI dashboards."""

import re
from collections.abc import Iterable
from xml.etree import ElementTree

from reportgen.schema.results import Results

_ELEMENTS = {"failed": "failure", "not run": "error"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _distinct(names: Iterable[str]) -> list[str]:
    """A repeated name gets a number, since a dashboard shows only one test of each name."""
    distinct: dict[str, None] = {}
    for name in names:
        base = " ".join(_NOT_XML.sub("\ufffd", name).split())
        candidate, number = base, 1
        while candidate in distinct:
            number += 1
            candidate = f"{base} ({number})"
        distinct[candidate] = None
    return list(distinct)


def as_junit(results: Results) -> bytes:
    statuses = [check.status for check in results.checks]
    counts = {
        "tests": str(len(statuses)),
        "failures": str(statuses.count("failed")),
        "errors": str(statuses.count("not run")),
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=results.title)
    names = _distinct(check.name for check in results.checks)
    for check, name in zip(results.checks, names, strict=True):
        case = ElementTree.SubElement(suite, "testcase", classname=f"reportgen.{check.check}", name=name)
        if check.status in _ELEMENTS:
            ElementTree.SubElement(case, _ELEMENTS[check.status], message=check.message).text = check.message
    ElementTree.indent(root)
    text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()

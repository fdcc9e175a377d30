"""The checks as JUnit XML, for CI dashboards."""

import re
from itertools import chain, count
from xml.etree import ElementTree

from reportgen.schema.results import Results

_TAGS = {"failed": "failure", "not run": "error"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def as_junit(results: Results) -> bytes:
    statuses: list[str] = [check.status for check in results.checks]
    counts = {"tests": str(len(statuses))} | {f"{tag}s": str(statuses.count(status)) for status, tag in _TAGS.items()}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=results.title)
    taken: set[str] = set()
    for check in results.checks:
        # A repeated name gets a number, since a dashboard shows only one test of each name.
        base = " ".join(_NOT_XML.sub("\ufffd", check.name).split())
        name = next(name for name in chain([base], (f"{base} ({number})" for number in count(2))) if name not in taken)
        taken.add(name)
        case = ElementTree.SubElement(suite, "testcase", classname=f"reportgen.{check.check}", name=name)
        if check.status in _TAGS:
            ElementTree.SubElement(case, _TAGS[check.status], message=check.message).text = check.message
    ElementTree.indent(root)
    text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()

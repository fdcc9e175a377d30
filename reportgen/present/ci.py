"""For CI: short Markdown for a pull request or a job summary, and the checks as JUnit XML. Users' text stays text."""

import re
from collections.abc import Sequence
from itertools import chain, count
from xml.etree import ElementTree

from reportgen.review.judge import verdict_line
from reportgen.schema.records import WORST_FIRST
from reportgen.schema.results import Results

_TAGS = {"failed": "failure", "not run": "error"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MOST_ITEMS = 25  # in a list, since a comment has a size limit
_LONGEST = 600  # characters of one message


def as_summary(results: Results) -> str:
    """The verdict, then the checks with the failed ones first, then the findings."""
    # Of failed checks, one that says where the model is worse tells more than one that says it is different.
    by_kind = sorted(results.checks, key=lambda check: (check.check != "no-worse", check.check == "baseline"))
    checks = sorted(by_kind, key=lambda check: WORST_FIRST.index(check.status))
    lines = [f"**{literal(verdict_line(results))}**"]
    messages = [check.message for check in checks]
    if not results.passed:
        lines[0] += f" {literal(_cut(f'{checks[0].name}. {messages[0]}'))}"
        messages[0] = ""
    if checks:
        told = [f"{one.status.capitalize()}: {one.name}. {text}" for one, text in zip(checks, messages, strict=True)]
        lines += ["", "### Checks", "", *bullets([*map(_cut, told)])]
    if findings := [caveat for caveat in results.caveats if caveat.is_finding]:
        leads = [one.severity.capitalize() + ("" if one.is_open else ", answered") for one in findings]
        told = [f"{lead}: {one.headline or one.message}" for lead, one in zip(leads, findings, strict=True)]
        lines += ["", "### Findings", "", *bullets([*map(_cut, told)])]
    return "\n".join(lines) + "\n"


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"


def bullets(texts: Sequence[str]) -> list[str]:
    rest = [f"- and {len(texts) - _MOST_ITEMS:,} more"] if texts[_MOST_ITEMS:] else []
    return [*(f"- {literal(text)}" for text in texts[:_MOST_ITEMS]), *rest]


def literal(text: str) -> str:
    """One line with no emphasis, HTML, link, maths, nested list or mention."""
    text = re.sub("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", " ", text).strip()
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=www)\.|:(?=//)", r"\\\g<0>", text)
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", text).replace("@", "@&#8203;")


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

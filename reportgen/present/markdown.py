"""Short Markdown for a pull request or a job summary. Users' text stays text."""

import re
from collections.abc import Sequence

from reportgen.review.judge import verdict_line
from reportgen.schema.records import Caveat, CheckRecord
from reportgen.schema.results import Results

_MOST_ITEMS = 25  # in a list, since a comment has a size limit
_LONGEST = 600  # characters of one message


def as_summary(results: Results) -> str:
    """The verdict, then the checks with the failed ones first, then the findings."""
    checks = sorted(results.checks, key=_urgency)
    lines = [f"**{literal(verdict_line(results))}**"]
    messages = [check.message for check in checks]
    if not results.passed:
        lines[0] += f" {literal(_cut(f'{checks[0].name}. {messages[0]}'))}"
        messages[0] = ""
    if checks:
        told = (
            f"{check.status.capitalize()}: {check.name}. {text}" for check, text in zip(checks, messages, strict=True)
        )
        lines += ["", "### Checks", "", *bullets([*map(_cut, told)])]
    if findings := [_cut(_finding(caveat)) for caveat in results.caveats if caveat.is_finding]:
        lines += ["", "### Findings", "", *bullets(findings)]
    return "\n".join(lines) + "\n"


def _urgency(check: CheckRecord) -> tuple[int, bool, bool]:
    """Of failed checks, one that says where the model is worse tells more than one that says it is different."""
    return ("failed", "not run", "passed").index(check.status), check.check != "no-worse", check.check == "baseline"


def _finding(caveat: Caveat) -> str:
    answered = "" if caveat.is_open else ", answered"
    return f"{caveat.severity.capitalize()}{answered}: {caveat.headline or caveat.message}"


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

"""A page's wording, without what a refitted model or other software could change."""

import html
import re

# Drawings, the contents, lists of values, numbering, digests, versions, and the prose that the spec's author wrote.
NOT_WORDING = re.compile(
    r'<(head|svg|nav|details)\b.*?</\1>|<div class="prose.*?</div>|<span class="ordinal">.*?</span>'
    r'|<b>(?:Table|Figure) \d+</b>|<td class="digest">.*?</td>|<dt>Software</dt>.*?</dd>|<p class="kicker">.*?</p>'
)
CELL = re.compile(r'<(td|th(?= scope="row"))\b.*?</\1>')
WITHIN_A_LINE = re.compile(r"</?(?:a|b|bdi|code|em|strong|sub|sup)\b[^>]*>")
END_OF_SENTENCE = re.compile(r"(?<=[.?]) (?![a-z]{2})")
NUMBER = re.compile(r"\d{4}(?:-\d\d)+|(?<![\w.])[+−-]?\d+(?:[,.]\d+)*(?:×10[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+)?%?")
BEFORE_A_VALUE = r"(\(|\b(?:now|at|as|is|to|about|against) )"
AFTER_A_VALUE = r"(?=[.,;)]|$| \(| (?:and|or|to|against) )"
# Features that are listed alike, such as "{feature} (#), {feature} (#) and {feature} (#)".
LISTED = re.compile(r"(\{feature\}(?: at #)?(?: \([^()]*\))?)(?:(?:, | and | or )\1)+")


def sentences_of(page, features):
    """The distinct sentences and headings. Of a table's body, only whole sentences count."""
    page = NOT_WORDING.sub("<br>", " ".join(page.split()))
    texts = pieces(CELL.sub("<br>", page))
    for cell in CELL.finditer(page):
        texts += [text for text in pieces(cell[0]) if text.endswith(".")]
    found = []
    for text in texts:
        found += END_OF_SENTENCE.split(masked(text, features))
    return [text for text in dict.fromkeys(found) if re.search("[A-Za-z]{2}", text.replace("{feature}", ""))]


def pieces(markup):
    return [html.unescape(text).strip() for text in re.split("<[^>]*>", WITHIN_A_LINE.sub("", markup))]


def masked(text, features):
    """Numbers and features' values become #. Features lose their names and order, since close ones may swap."""
    values = ["missing"]
    for feature in features:
        values += [*map(str, feature["levels"]), feature["missing_label"]]
        if unit := feature["unit"]:
            values += [f"# {unit}", f"# {unit.removesuffix('s')}"]
    text = re.sub(any_of(feature["label"] for feature in features), "{feature}", text)
    text = NUMBER.sub("#", text)
    text = re.sub(BEFORE_A_VALUE + any_of(values) + AFTER_A_VALUE, r"\1#", text)
    return LISTED.sub(r"\1", text.replace("{feature} as #", "{feature} at #"))


def any_of(phrases):
    longest_first = sorted(filter(None, phrases), key=len, reverse=True)
    return rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)"

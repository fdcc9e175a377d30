import io
import sys

import pytest

from reportgen.cli.terminal import say

TEXT = "Müller: −2×10⁻⁵ → 3 m² ± 1 in Łódź"


@pytest.mark.parametrize(
    ("encoding", "markdown", "text", "written"),
    [
        ("utf-8", False, TEXT, TEXT),
        ("cp1252", True, TEXT, "Müller: -2×10^-5 -> 3 m² ± 1 in &#321;ód&#378;"),
        ("ascii", False, TEXT, "Muller: -2x10^-5 -> 3 m^2 +/- 1 in \\u0141odz"),
        ("ascii", False, "\uff1a\uff1aerror", ": :error"),
        ("utf-8", False, "file\udce9", "file\\udce9"),
    ],
)
def test_text_is_readable_in_any_encoding(monkeypatch, encoding, markdown, text, written):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, newline="")
    monkeypatch.setattr(sys, "stdout", stream)
    say(text, markdown=markdown)
    assert stream.buffer.getvalue().decode(encoding) == f"{written}\n"

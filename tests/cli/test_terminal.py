import io
import sys

import pytest

from reportgen.cli.terminal import say

TEXT = "Müller: −2×10⁻⁵ → 3 m² ± 1 in Łódź"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "ascii"])
@pytest.mark.parametrize(("text", "written"), [(TEXT, TEXT), ("::error", ": :error"), ("file\udce9", "file\\udce9")])
def test_text_is_written_in_utf8_whatever_the_locale(monkeypatch, encoding, text, written):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, newline="")
    monkeypatch.setattr(sys, "stdout", stream)
    say(text)
    assert stream.buffer.getvalue().decode() == f"{written}\n"

"""The editable copy for Word."""

import base64
import io
import sys
import time
import zipfile
from pathlib import Path

import docx
import pytest
import support
from PIL import Image

import reportgen
from reportgen import pipeline
from reportgen.present import pictures
from reportgen.present.blocks import Chart, Section, Tabular
from reportgen.present.document import document_of

AWKWARD = '<w:p>&amp; "{ PAGE }" \x01\x0b\u202e\uffff'
PURPOSE = """Read **this** and [that](https://example.org/a).

## Scope

3. third
4. fourth
   - inner

| Limit | Size |
| --- | ---: |
| <b>Loan</b> | 9 |
"""


@pytest.fixture(scope="module")
def report():
    return support.build(
        title=AWKWARD + "long" * 99,
        audit={"purpose": PURPOSE, "signoff": ["Validator"]},
        features={"a": {"label": AWKWARD}},
        decision={"cutoff": 5},
        comparisons=[{"compare": "population"}],
        report={"paper": "letter"},
    )


@pytest.fixture(scope="module")
def path(report, tmp_path_factory):
    return report.save(tmp_path_factory.mktemp("word"), "docx")[0]


@pytest.fixture(scope="module")
def file(path):
    return docx.Document(path)


def texts(file, style):
    return [line.text for line in file.paragraphs if line.style.name.startswith(style)]


def test_every_section_table_and_figure_is_there(report, file):
    blocks = [block for block, _ in document_of(report.results).blocks()]
    headings = [block.heading for block in blocks if isinstance(block, Section) and block.id]
    assert [text for text in texts(file, "Heading") if text != "Scope"] == headings
    captions = file.element.xpath("//w:p[w:pPr/w:pStyle/@w:val='Caption']")
    labels = [block.label for block in blocks if isinstance(block, Tabular | Chart) and block.label]
    assert [caption.text.split("\u2002")[0] for caption in captions] == labels
    header_rows = sum(len(block.header) for block in blocks if isinstance(block, Tabular))
    assert len(file.element.xpath("//w:tblHeader")) == header_rows + 1  # and that of the author's table
    assert file.sections[0].page_width.inches == 8.5
    assert any("editable copy" in text and "verify does not cover" in text for text in texts(file, "Body"))


def test_pictures_are_drawn_and_described(file):
    assert len(file.inline_shapes) == len(file.element.xpath("//wp:docPr[@descr != '']")) > 10
    for key in file.element.xpath("//a:blip/@r:embed"):
        assert Image.open(io.BytesIO(file.part.related_parts[key].blob)).getbbox()


def test_links_lead_to_bookmarks_and_fields_are_closed(file):
    names, anchors = file.element.xpath("//w:bookmarkStart/@w:name"), file.element.xpath("//w:hyperlink/@w:anchor")
    assert len(set(names)) == len(names) and set() < set(anchors) <= set(names)
    fields = file.element.xpath("//w:fldChar/@w:fldCharType")
    assert fields.count("begin") == fields.count("end")
    assert {code.split()[0] for code in file.element.xpath("//w:instrText/text()")} - {"REF"} == {
        "TOC",
        "PAGEREF",
        "SEQ",
    }


def test_only_built_in_styles_are_used(file):
    used = set(file.element.xpath("//w:pStyle/@w:val | //w:rStyle/@w:val | //w:tblStyle/@w:val"))
    assert used <= {style.style_id for style in file.styles if style.builtin}


def test_the_authors_markdown_becomes_words_own(file):
    assert "Scope" in texts(file, "Heading")
    assert texts(file, "List Number")[:2] == ["third", "fourth"] and "inner" in texts(file, "List Bullet")
    assert file.part.numbering_part.element.xpath("//w:start[@w:val='3']")
    assert [["Limit", "Size"], ["<b>Loan</b>", "9"]] in (
        [[cell.text for cell in row.cells] for row in table.rows] for table in file.tables
    )
    assert "https://example.org/a" in [link.url for line in file.paragraphs for link in line.hyperlinks]


def test_a_users_text_stays_text(file):
    assert texts(file, "Title")[0].startswith('<w:p>&amp; "{ PAGE }" \ufffd\ufffd\ufffd\ufffdlong')


def test_the_bytes_are_the_same_at_another_time(report, path, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1e9)
    assert report.save(tmp_path, "docx")[0].read_bytes() == path.read_bytes()


def test_a_logo_is_drawn_but_brings_in_no_other_file(tmp_path):
    Image.new("RGB", (9, 9), "red").save(tmp_path / "other.png")
    shapes = f'<rect width="9" height="9" fill="blue"/><image href="{tmp_path / "other.png"}" width="9" height="9"/>'
    logo = base64.b64encode(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9">{shapes}</svg>'.encode())
    drawn = pictures.png(pictures.framed(f"data:image/svg+xml;base64,{logo.decode()}", 9, 9), 9)
    assert Image.open(io.BytesIO(drawn)).getpixel((18, 18)) == (0, 0, 255, 255)


def edit(path, how):
    if how == "editor":
        file = docx.Document(path)
        file.add_paragraph("My conclusion")
        file.save(path)
    else:  # an archiver, which keeps the archive's comment
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("notes.txt", "Mine")
    return Path(path).read_bytes()


def test_an_unedited_copy_is_replaced_and_goes_when_it_is_outdated(loans, run):
    for title, formats, is_there in [
        ("A", "docx", True),
        ("B", "docx", True),
        ("B", "json", True),
        ("C", "json", False),
    ]:
        assert run("build", loans.spec(title=title), "--format", formats, "--out", "out").code == 0
        assert ("report.docx" in loans.files()) == is_there
        assert not is_there or texts(docx.Document("out/report.docx"), "Title") == [title]


@pytest.mark.parametrize("how", ["editor", "archiver"])
def test_an_edited_copy_is_neither_replaced_nor_removed(how, loans, run):
    run("build", loans.spec(), "--format", "docx", "--out", "out")
    edited = edit("out/report.docx", how)
    assert run("build", loans.spec(), "--format", "docx", "--out", "out").code == 2
    assert run("render", "out/results.json", "--format", "docx", "--out", "out").code == 2
    assert run("build", loans.spec(title="Another"), "--format", "json", "--out", "out").code == 0
    assert loans.files()["report.docx"] == edited


def test_an_edit_that_is_saved_during_a_build_is_kept(path, tmp_path):
    copy = tmp_path / "report.docx"
    copy.write_bytes(path.read_bytes())

    def model(rows):
        if copy.read_bytes() == path.read_bytes():
            edit(copy, "editor")
        return rows["a"]

    spec = {"instances": [{"row": 0}], "report": {"formats": "docx"}}
    with pytest.raises(reportgen.InputError, match="changed since"):
        reportgen.build(spec, data=support.independent(), models={"m": model}, out=tmp_path)
    assert docx.Document(copy).paragraphs[-1].text == "My conclusion"


def test_commands_that_read_a_report_say_what_the_copy_is(path, loans, run):
    for arguments in [("verify", loans.spec(), path), ("diff", path, path), ("render", path)]:
        ran = run(*arguments)
        assert (ran.code, "editable copy" in ran.err) == (2, True)


def test_without_the_extra_nothing_is_computed(loans, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "docx", None)
    monkeypatch.delattr(pipeline, "compute")
    ran = run("build", loans.spec(), "--format", "docx")
    assert (ran.code, "extra 'word'" in ran.err) == (2, True)

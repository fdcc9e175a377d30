"""The tree of blocks is whole, and holds users' text as they wrote it."""

import re

import pytest
from support import ROOT, build

from reportgen.present.blocks import Chart, Tabular
from reportgen.present.document import document_of
from reportgen.present.files import render
from reportgen.present.text import plain
from reportgen.schema import store

STORED = sorted((ROOT / "tests/fixtures").glob("format-*/results.json"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.parent.name)
def test_every_table_and_figure_can_be_named_and_every_link_leads_somewhere(path, monkeypatch):
    results = store.read(path)
    document = document_of(results)
    exhibits = document.exhibits()
    assert {type(exhibit) for exhibit in exhibits} == {Tabular, Chart}
    assert all(exhibit.id and exhibit.title and exhibit.section for exhibit in exhibits)
    for table in (exhibit for exhibit in exhibits if isinstance(exhibit, Tabular)):
        assert len({sum(cell.span for cell in row.cells) for row in table.header + table.rows}) == 1, table.title

    monkeypatch.setattr("reportgen.present.document.document_of", lambda _: document)  # the figures are drawn once
    page = render(results, ["html"]).files["report.html"].decode()
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert {*re.findall(r'href="#([^"]+)"', page), *(exhibit.id for exhibit in exhibits)} <= set(ids)


def test_a_label_is_plain_text_in_the_tree_and_escaped_in_the_page():
    label = "<b>R&D</b>"
    report = build(features={"a": {"label": label}}, comparisons=[])
    (table,) = (one for one in document_of(report.results).exhibits() if one.section == "row 0")
    assert sum(plain(row.cells[0].text).startswith(label) for row in table.rows) == 1
    assert label not in report.to_html()
    assert "&lt;b&gt;R&amp;D&lt;/b&gt;" in report.to_html()


def test_a_template_can_redraw_a_kind_of_block_and_read_the_outline(tmp_path):
    (tmp_path / "blocks").mkdir()
    (tmp_path / "blocks/table.html").write_text('<p>[{{ block.title }}]</p>{% include "builtin/blocks/table.html" %}')
    (tmp_path / "guide.html").write_text(
        "<p>{{ page.audited.name }} {{ page.instances[0].anchor }} {{ page.comparisons[0].comparison.compare }} "
        "{{ (page.findings + page.general_caveats) is sequence }}</p>"
    )
    results = build(comparisons=[{"compare": "features"}]).results
    page = render(results, ["html"], tmp_path).files["report.html"].decode()
    assert '<p>[Inputs]</p><table class="plain inputs"' in page
    assert f"<p>{results.models[0].name} instance-1 features True</p>" in page

"""Writes the document for Word, in Word's built-in styles alone, so that it takes on any template."""

import datetime
import html
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, groupby
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_TAB_ALIGNMENT, WD_TAB_LEADER
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.oxml.shape import CT_Inline
from docx.shared import Pt, RGBColor
from markdown_it.tree import SyntaxTreeNode

from reportgen.present import pictures, style
from reportgen.present.blocks import Block, Box, Chart, Facts, Items, Paragraph, Prose, Section, Tabular
from reportgen.present.document import BlockTree
from reportgen.present.text import CONTROLS, Break, Cell, Code, Link, Mark, Row, Run, Small, Strong, Text, joined, plain

_NOTICE = "This is an editable copy. reportgen verify does not cover it; it checks the HTML, the PDF and results.json."

# Every length is in points.
_PAPERS = {"a4": (595.3, 841.9), "letter": (612.0, 792.0)}
_MARGIN = 47.0
_INDENT = 18.0
_CELL_PADDING = 3.0
_LETTER = 4.5  # a little over the mean width of a table's letters
_LONGEST_WORD = 16  # letters; a longer one may be broken
_MARK_SCALE = 0.72
_LOGO = (122.0, 34.0)
_ABREAST = {"third": 3, "half": 2}
_MOST_ROWS_KEPT_TOGETHER = 20

_TEXT, _NOTE, _CELL = "Body Text", "Body Text 3", "No Spacing"
# Size, colour, and the space before and after.
_PARAGRAPH_STYLES = {
    "Normal": (10, style.INK, 0, 4),
    _TEXT: (10, style.INK, 2, 4),
    _NOTE: (8, style.MUTED, 3, 5),
    _CELL: (8.5, style.INK, 1, 1),
    "Title": (21, style.INK, 0, 4),
    "Subtitle": (13, style.INK, 2, 6),
    "Heading 1": (13, style.ACCENT, 14, 4),
    "Heading 2": (11, style.INK, 12, 3),
    **{f"Heading {level}": (10, style.INK, 8, 2) for level in range(3, 7)},
    "TOC Heading": (13, style.ACCENT, 14, 4),
    "toc 1": (10, style.INK, 2, 0),
    "toc 2": (9, style.INK, 0, 0),
    "Caption": (9, style.INK, 8, 2),
    "List Bullet": (10, style.INK, 0, 3),
    "List Number": (10, style.INK, 0, 3),
    "List Continue": (10, style.INK, 0, 3),
    "Quote": (10, style.MUTED, 2, 4),
    "HTML Preformatted": (9, style.INK, 2, 4),
    "Footer": (7.5, style.MUTED, 0, 0),
}
_CHARACTER_COLOURS = {
    "Subtle Emphasis": style.MUTED,
    "Intense Emphasis": "#9a4408",
    "Hyperlink": style.ACCENT,
    "HTML Code": style.ACCENT,
}
_STYLE_OF_KIND = {Strong: "Strong", Small: "Subtle Emphasis", Code: "HTML Code", Link: "Hyperlink"}
_STYLE_OF_ROLE = {
    **dict.fromkeys(["strong", "group", "total", "base", "value", "found"], "Strong"),
    **dict.fromkeys(["adverse", "failed", "not-run", "serious", "verdict"], "Intense Emphasis"),
    **dict.fromkeys(["amount", "advice", "remark", "code"], "Subtle Emphasis"),
    **dict.fromkeys(["em", "implausible"], "Emphasis"),
}
_NOTE_ROLES = {"footnote", "origin", "legend"}
_NEW_LINE_ROLES = {"value", "verdict"}
_FLUSH_RIGHT_ROLES = {"last", "end"}

# python-docx leaves most of its objects untyped, and has no methods for fields, bookmarks, links or numbering.
Container = Any  # the body, or a table's cell
Line = Any  # a paragraph of Word's


def write(document: BlockTree) -> bytes:
    writer = _Writer(document)
    writer.title()
    for name, part in document.parts.items():
        writer.blocks(part, 1)
        if name == "summary":
            writer.contents()
    content = io.BytesIO()
    writer.file.save(content)
    return content.getvalue()


def _element(tag: str, *children: Any, **attributes: object) -> Any:
    element = OxmlElement(f"w:{tag}", {qn(f"w:{name}"): str(value) for name, value in attributes.items()})
    element.extend(children)
    return element


def _legible(text: str) -> str:
    return re.sub("[\t\r\n]", " ", CONTROLS.sub("\ufffd", text))


def _styled_file() -> Any:
    file: Any = docx.Document()
    styles = file.styles
    used = {"Strong", "Emphasis", "Table Grid", "Normal Table", "Default Paragraph Font", "No List"}
    used |= {*_PARAGRAPH_STYLES, *_CHARACTER_COLOURS}
    for unused in [each for each in styles if each.name not in used]:
        unused.delete()
    dangling = [*styles.element.xpath("w:style/w:link"), *file.part.numbering_part.element.xpath("//w:pStyle")]
    for element in [*dangling, *styles.element.xpath("w:style/w:rPr/w:spacing")]:
        element.getparent().remove(element)
    for name, (size, colour, before, after) in _PARAGRAPH_STYLES.items():
        if name not in styles:
            styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH, builtin=True).base_style = styles["Normal"]
        font, layout = styles[name].font, styles[name].paragraph_format
        font.size, font.color.rgb = Pt(size), RGBColor.from_string(colour[1:])
        layout.space_before, layout.space_after, layout.line_spacing = Pt(before), Pt(after), 1
    for name, tint in _CHARACTER_COLOURS.items():
        if name not in styles:
            styles.add_style(name, WD_STYLE_TYPE.CHARACTER, builtin=True)
        styles[name].font.color.rgb, styles[name].font.italic = RGBColor.from_string(tint[1:]), None
    for name in ("Normal", _CELL):
        styles[name].font.name = "Calibri"
    styles["HTML Preformatted"].font.name = "Consolas"
    styles["Subtle Emphasis"].font.size = Pt(8)
    styles["Subtitle"].font.italic = None
    styles["toc 2"].paragraph_format.left_indent = Pt(_INDENT)
    for border in styles["Table Grid"].element.xpath(".//w:tblBorders/*"):
        border.set(qn("w:val"), "single" if border.tag in (qn("w:bottom"), qn("w:insideH")) else "nil")
        border.set(qn("w:color"), style.RULE[1:])
    for side in styles["Table Grid"].element.xpath(".//w:tblCellMar/w:left | .//w:tblCellMar/w:right"):
        side.set(qn("w:w"), str(Pt(_CELL_PADDING).twips))
    (compatibility,) = file.settings.element.xpath("w:compat")
    compatibility.find(qn("w:compatSetting")).set(qn("w:val"), "15")  # else it opens as a file of Word 2010
    compatibility.addprevious(_element("updateFields", val="true"))  # only Word knows its page numbers
    for relations in (file.part.package.rels, file.part.rels):
        for key in [key for key in relations if relations[key].reltype.endswith(("thumbnail", "stylesWithEffects"))]:
            del relations[key]
    return file


def _field(line: Line, instruction: str, text: str = "", look: str | None = None, *, ends: bool = True) -> None:
    """`text` stands there until Word works the field out again."""
    code = _element("instrText")
    code.text = instruction
    for part in (_element("fldChar", fldCharType="begin"), code, _element("fldChar", fldCharType="separate")):
        line._p.append(_element("r", part))
    if text:
        line.add_run(text, look)
    if ends:
        _end_field(line)


def _end_field(line: Line) -> None:
    line._p.append(_element("r", _element("fldChar", fldCharType="end")))


class _Writer:
    def __init__(self, document: BlockTree) -> None:
        self.document, self.results, self.file = document, document.outline.results, _styled_file()
        self.ids = count(1)
        self.is_opening = False  # a section's opening stays on one page
        self.images: dict[str, str] = {}  # by its SVG, each picture's id in the file
        targets = [block for block, _ in document.blocks() if isinstance(block, Section | Tabular | Chart) and block.id]
        # Word allows a bookmark's name few kinds of character, and only 40.
        self.bookmarks = {block.id: f"_Ref{place:06}" for place, block in enumerate(targets)}
        self.labels = {block.id: block.label for block in targets if not isinstance(block, Section)}
        self.numbers = {block.id: block.number for block in targets if isinstance(block, Section)}
        self.chapters = self.numbering([("decimal", "%1"), ("decimal", "%1.%2"), ("decimal", "%1.%2.%3")], 0)
        self.appendices = self.numbering([("upperLetter", "%1"), ("decimal", "%1.%2"), ("decimal", "%1.%2.%3")], 0)
        page, (width, height) = self.file.sections[0], _PAPERS[self.results.layout.paper]
        page.page_width, page.page_height, page.footer_distance = Pt(width), Pt(height), Pt(_MARGIN / 2)
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Pt(_MARGIN)
        self.width = width - 2 * _MARGIN

    def title(self) -> None:
        results, properties = self.results, self.file.core_properties
        properties.title, properties.author, properties.comments = _legible(results.title)[:255], "", _NOTICE
        date = results.audit.date or datetime.date(2000, 1, 1)
        properties.created = properties.modified = datetime.datetime.combine(date, datetime.time())
        if results.layout.logo:
            line = self.line("", _CELL)
            line.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            self.picture(line, pictures.framed(results.layout.logo, *_LOGO), _LOGO[0], "Logo")
        self.line(results.title, "Title")
        self.line(f"{results.audit.date or 'Undated'} · {_NOTICE}", _NOTE)
        (footer,) = self.file.sections[0].footer.paragraphs
        footer.style.paragraph_format.tab_stops.clear_all()
        footer.paragraph_format.tab_stops.add_tab_stop(Pt(self.width), WD_TAB_ALIGNMENT.RIGHT)
        footer.add_run(f"{_legible(results.title)} · editable copy\tPage ")
        _field(footer, "PAGE")

    def contents(self) -> None:
        self.line("Contents", "TOC Heading", stays=True)
        entries = [entry for entry in self.document.contents() if entry.in_print]
        for entry in entries:
            line = self.line("", "toc 2" if "." in entry.number else "toc 1")
            line.paragraph_format.tab_stops.add_tab_stop(Pt(self.width), WD_TAB_ALIGNMENT.RIGHT, WD_TAB_LEADER.DOTS)
            if entry is entries[0]:
                _field(line, r'TOC \o "1-2" \h', ends=False)
            subject = f" ({entry.subject})" if entry.subject else ""
            self.text(line, Link(f"{entry.number} {entry.title}{subject}".strip(), to=entry.id))
            line.add_run("\t")
            _field(line, rf"PAGEREF {self.bookmarks[entry.id]} \h")
        _end_field(line)

    # Blocks

    def blocks(self, blocks: Iterable[Block], level: int) -> None:
        """`level` is that of the headings among them."""
        for size, run in groupby(blocks, lambda block: block.size if isinstance(block, Chart) else None):
            if size:
                self.figures([block for block in run if isinstance(block, Chart)], _ABREAST.get(size, 1))
            else:
                for block in run:
                    self.block(block, level)

    def block(self, block: Block, level: int) -> None:
        match block:
            case Section():
                self.heading(block, level)
                was_opening, self.is_opening = self.is_opening, True
                self.blocks(block.opening, level + 1)
                self.is_opening = was_opening
                self.blocks(block.blocks, level + 1)
            case Box():
                self.blocks(block.blocks, level)
            case Paragraph():
                is_verdict = "verdict-line" in block.role
                self.line(block.text, "Subtitle" if is_verdict else _NOTE if block.role in _NOTE_ROLES else _TEXT)
            case Prose():
                self.markdown(SyntaxTreeNode(block.tokens(level)).children)
            case Items() if block.role in _NOTE_ROLES:
                self.line(joined((item.text for item in block.items), "\u2003"), _NOTE, stays=True)
            case Items():
                numbering = self.list_numbering(block.ordered)
                for item in block.items:
                    _number(self.line(item.text, "List Number" if block.ordered else "List Bullet"), numbering)
            case Facts():
                self.table(Tabular("", [], [Row(Strong(term), text) for term, text in block.entries]))
            case Tabular():
                self.table(block)

    def heading(self, section: Section, level: int) -> None:
        if not section.id:  # a mere label has no place in the outline
            self.line(Strong(section.title), stays=True)
            return
        line = self.line("", f"Heading {min(level, 6)}")
        with self.bookmark(line, section.id):
            self.text(line, section.heading)
        if section.number:
            _number(line, self.chapters if section.number[0].isdigit() else self.appendices, section.number.count("."))

    def caption(self, exhibit: Tabular | Chart, within: Container = None) -> None:
        kind, _, number = exhibit.label.partition(" ")
        line = self.line("", "Caption", within)
        line.paragraph_format.keep_with_next = within is None  # in a cell, it would chain the whole grid together
        with self.bookmark(line, exhibit.id):
            line.add_run(f"{kind} ")
            _field(line, rf"SEQ {kind} \* ARABIC", number)
        self.text(line, ["\u2002", exhibit.title])

    def figures(self, figures: list[Chart], abreast: int) -> None:
        width = self.width / abreast
        if abreast == 1 or len(figures) == 1:
            for figure in figures:
                self.figure(figure, width, None)
            return
        grid = self.grid([width] * abreast, None)
        for start in range(0, len(figures), abreast):
            for figure, cell in zip(figures[start : start + abreast], _new_row(grid).cells, strict=False):
                self.figure(figure, width - 4 * _CELL_PADDING, cell)
                cell._tc.remove(cell.paragraphs[0]._p)

    def figure(self, figure: Chart, width: float, within: Container) -> None:
        self.caption(figure, within)
        line = self.line("", _CELL, within)
        self.picture(line, pictures.svg_in(figure.source), width, figure.description)
        key: list[Text] = [[Strong(mark), f" {name} "] for mark, name in figure.key]
        words = joined(filter(None, [figure.axis, figure.note]), " · ")
        below = self.line([words, Break() if key else "", key], _NOTE, within)
        line.alignment = below.alignment = WD_ALIGN_PARAGRAPH.CENTER
        line.paragraph_format.keep_with_next = within is None

    def grid(self, widths: Sequence[float], style_name: str | None) -> Any:
        previous = self.file.element.body.sectPr.getprevious()
        if previous is not None and previous.tag == qn("w:tbl"):
            self.line("", _CELL)  # Word would join two tables that touch
        grid = self.file.add_table(0, len(widths), style_name)
        grid.autofit = False
        for column, width in zip(grid.columns, widths, strict=True):
            column.width = Pt(width)
        return grid

    def table(self, table: Tabular) -> None:
        if table.label:
            self.caption(table)
        rows = [*table.header, *table.rows]
        widths = _column_widths(rows, self.width)
        if table.role == "signoff":  # room to write in
            widths = [self.width / len(widths)] * len(widths)
            rows = [*table.header, *(Row([Break(), row.cells[0].text, Break()]) for row in table.rows)]
        grid = self.grid(widths, "Table Grid")
        for place, row in enumerate(rows):
            is_header, column = place < len(table.header), 0
            targets = _new_row(grid, repeats=is_header).cells
            stays = is_header or row.role == "group" or place + 1 < len(rows) <= _MOST_ROWS_KEPT_TOGETHER
            for cell in row.cells:
                target = targets[column].merge(targets[column + cell.span - 1]) if cell.span > 1 else targets[column]
                with self.bookmark(target.paragraphs[0], "" if place or column or table.label else table.id):
                    room = sum(widths[column : column + cell.span]) - 2 * _CELL_PADDING
                    self.cell(target, cell, room, "Strong" if is_header else _look(f"{row.role} {cell.role}"))
                target.paragraphs[0].paragraph_format.keep_with_next = stays or None
                if fill := style.SHADE if is_header else cell.colour:
                    target._tc.get_or_add_tcPr().append(_element("shd", val="clear", fill=fill[1:]))
                target._tc.get_or_add_tcPr().append(_element("vAlign", val="center"))
                column += cell.span
            for target in targets[column:]:
                target.paragraphs[0].style = _CELL
        for note in table.notes:
            self.line(note, _NOTE).paragraph_format.keep_with_next = None

    def cell(self, target: Container, cell: Cell, width: float, look: str | None) -> None:
        (line,) = target.paragraphs
        line.style = _CELL
        if "number" in cell.role.split():
            line.alignment = WD_ALIGN_PARAGRAPH.RIGHT
        if cell.mark:
            self.mark(line, cell.mark, width)
        self.text(line, [Break() if cell.mark and cell.text else "", cell.text], look)
        self.text(line, Break() if cell.note and (cell.mark or cell.text) else "")
        pieces = cell.note if isinstance(cell.note, list) else [cell.note]
        right = [piece for piece in pieces if isinstance(piece, Run) and _FLUSH_RIGHT_ROLES & set(piece.role.split())]
        self.text(line, Small([piece for piece in pieces if piece not in right]))
        if right:
            end = min(width, _mark_width(cell.mark)) if cell.mark else width
            line.paragraph_format.tab_stops.add_tab_stop(Pt(end), WD_TAB_ALIGNMENT.RIGHT)
            line.add_run("\t")
            self.text(line, Small(right))

    def markdown(self, nodes: Iterable[SyntaxTreeNode], depth: int = 0, style_name: str = _TEXT) -> None:
        """`depth` counts the lists around the nodes."""
        for node in nodes:
            if node.type == "heading":
                self.line(_marked_up(node), f"Heading {node.tag[1]}")
            elif node.type == "paragraph":
                self.line(_marked_up(node), style_name).paragraph_format.left_indent = Pt(depth * _INDENT) or None
            elif node.type in ("fence", "code_block"):
                self.line(joined(node.content.expandtabs(4).splitlines(), Break()), "HTML Preformatted")
            elif node.type == "table":
                rows = [Row(*map(_marked_up_cell, row.children)) for part in node.children for row in part.children]
                self.table(Tabular("", rows[:1], rows[1:]))
            elif node.type.endswith("_list"):
                ordered = node.type == "ordered_list"
                numbering = self.list_numbering(ordered, depth, int(node.attrs.get("start", 1)))
                for item in node.children:
                    lead = [_marked_up(child) for child in item.children[:1] if child.type == "paragraph"]
                    _number(self.line(lead, "List Number" if ordered else "List Bullet"), numbering)
                    self.markdown(item.children[len(lead) :], depth + 1, "List Continue")
            else:
                self.markdown(node.children, depth, "Quote")

    def list_numbering(self, ordered: bool, depth: int = 0, start: int = 1) -> int:
        return self.numbering([("decimal", "%1.") if ordered else ("bullet", "•")], (depth + 1) * _INDENT, start)

    def numbering(self, levels: list[tuple[str, str]], indent: float, start: int = 1) -> int:
        """A count of its own, from each level's kind of number and pattern. Headings have no indent."""
        definitions, key = self.file.part.numbering_part.element, 100 + next(self.ids)
        definition = _element("abstractNum", abstractNumId=key)
        for level, (kind, pattern) in enumerate(levels):
            parts = [
                _element("start", val=start),
                _element("numFmt", val=kind),
                _element("suff", val="tab" if indent else "space"),
                _element("lvlText", val=pattern),
                _element("pPr", _element("ind", left=Pt(indent).twips, hanging=Pt(min(indent, _INDENT)).twips)),
            ]
            definition.append(_element("lvl", *parts, ilvl=level))
        definitions.find(qn("w:num")).addprevious(definition)
        definitions.append(_element("num", _element("abstractNumId", val=key), numId=key))
        return key

    # Within a line

    def line(self, text: Text, style_name: str = _TEXT, within: Container = None, *, stays: bool = False) -> Line:
        """One that `stays` is on the same page as the next."""
        line = (within or self.file).add_paragraph(style=style_name)
        line.paragraph_format.keep_with_next = stays or (self.is_opening and within is None) or None
        self.text(line, text)
        return line

    def text(self, line: Line, text: Text, look: str | None = None) -> None:
        """`look` is a character style. A run has only one, so the innermost counts."""
        if isinstance(text, str) and text:
            line.add_run(_legible(text), look)
        elif isinstance(text, Mark):
            self.mark(line, text, self.width)
        elif isinstance(text, Break):
            line.add_run().add_break()
        elif isinstance(text, Link):
            self.link(line, text)
        elif isinstance(text, Run):
            role = plain(text).replace(" ", "-") if text.role == "status" else text.role
            own_look = _look(role) or _STYLE_OF_KIND.get(type(text), look)
            self.text(line, [Break(), text.text] if text.role in _NEW_LINE_ROLES else text.text, own_look)
        else:
            for piece in text:
                self.text(line, piece, look)

    def link(self, line: Line, link: Link) -> None:
        """One that cites a number is a field, and so stays right when someone adds a table or a section."""
        words, bookmark = plain(link.text), self.bookmarks.get(link.to, "_top")
        if words == self.labels.get(link.to):
            _field(line, rf"REF {bookmark} \h \* MERGEFORMAT", words, "Hyperlink")
        elif (number := self.numbers.get(link.to)) and words in (f"Section {number}", f"Appendix {number}"):
            self.text(line, words.removesuffix(number), "Hyperlink")
            _field(line, rf"REF {bookmark} \n \h \* MERGEFORMAT", number, "Hyperlink")
        else:
            holder = _element("hyperlink", anchor=bookmark)
            if link.role == "external":
                key = self.file.part.relate_to(link.to, RELATIONSHIP_TYPE.HYPERLINK, is_external=True)
                holder = OxmlElement("w:hyperlink", {qn("r:id"): key})
            line._p.append(holder)
            self.text(line, link.text, "Hyperlink")
            holder.extend(list(holder.itersiblings()))

    @contextmanager
    def bookmark(self, line: Line, target: str) -> Iterator[None]:
        """Around what is written within, unless `target` is empty."""
        key = next(self.ids)
        line._p.extend([_element("bookmarkStart", id=key, name=self.bookmarks[target])] if target else [])
        yield
        line._p.extend([_element("bookmarkEnd", id=key)] if target else [])

    def mark(self, line: Line, mark: Mark, room: float) -> None:
        description = html.unescape("".join(re.findall('^<svg [^>]*aria-label="([^"]*)"', mark.svg)))
        self.picture(line, mark.svg, min(_mark_width(mark), room), description or "A drawing of the values beside it")

    def picture(self, line: Line, svg: str, width: float, description: str) -> None:
        """python-docx's own way searches the whole file for each picture, and a report can have thousands."""
        if svg not in self.images:
            name = self.images[svg] = f"image{len(self.images) + 1}"
            content = pictures.png(CONTROLS.sub("", svg), width)
            part = Part(PackURI(f"/word/media/{name}.png"), CONTENT_TYPE.PNG, content, self.file.part.package)
            self.file.part.rels.add_relationship(RELATIONSHIP_TYPE.IMAGE, part, name)
        name, (across, down) = self.images[svg], pictures.size_of(svg)
        drawing = CT_Inline.new_pic_inline(next(self.ids), name, f"{name}.png", Pt(width), Pt(width * down / across))
        drawing.attrib.update(dict.fromkeys(["distT", "distB", "distL", "distR"], "0"))  # else LibreOffice shifts it
        drawing.docPr.set("descr", _legible(description))
        line.add_run()._r.add_drawing(drawing)


def _look(roles: str) -> str | None:
    return next((_STYLE_OF_ROLE[role] for role in roles.split() if role in _STYLE_OF_ROLE), None)


def _number(line: Line, numbering: int, level: int = 0) -> None:
    properties = line._p.get_or_add_pPr().get_or_add_numPr()
    properties.get_or_add_ilvl().val, properties.get_or_add_numId().val = level, numbering


def _new_row(grid: Any, *, repeats: bool = False) -> Any:
    row = grid.add_row()
    row._tr.get_or_add_trPr().extend([_element("cantSplit"), *([_element("tblHeader")] if repeats else [])])
    return row


def _mark_width(mark: Mark) -> float:
    return pictures.size_of(mark.svg)[0] * _MARK_SCALE


def _column_widths(rows: list[Row], whole: float) -> list[float]:
    """As a browser does it: each column gets its longest word or its mark, and the rest goes by its longest line."""
    columns = max(sum(cell.span for cell in row.cells) for row in rows)
    least, most = [_LETTER] * columns, [_LETTER] * columns
    for row in rows:
        column = 0
        for cell in row.cells:
            lines = [plain(cell.text), plain(cell.note)]
            if cell.span == 1:
                word = min(max(map(len, " ".join(lines).split(" "))), _LONGEST_WORD)
                least[column] = max(least[column], word * _LETTER, _mark_width(cell.mark) if cell.mark else 0)
                limit = _LONGEST_WORD * _LETTER if "number" in cell.role else whole  # a figure's heading may wrap
                most[column] = max(most[column], least[column], min(max(map(len, lines)) * _LETTER, limit))
            column += cell.span
    room = whole - 2 * _CELL_PADDING * columns
    share = min(max(room - sum(least), 0) / (sum(most) - sum(least) or 1), 1)
    widths = [low + share * (high - low) for low, high in zip(least, most, strict=True)]
    return [width * max(room, _LETTER * columns) / sum(widths) + 2 * _CELL_PADDING for width in widths]


def _marked_up(node: SyntaxTreeNode) -> Text:
    leaves: dict[str, Text] = {"softbreak": " ", "hardbreak": Break()}
    if node.type in ("text", "code_inline"):
        return node.content if node.type == "text" else Code(node.content)
    inner = [_marked_up(child) for child in node.children]
    if node.type == "link":
        target = str(node.attrs["href"])
        return Link(inner, to=target[1:]) if target[:1] in ("#", "") else Link(inner, "external", to=target)
    return leaves.get(node.type, Run(inner, node.type))


def _marked_up_cell(node: SyntaxTreeNode) -> Cell:
    return Cell(_marked_up(node), role="number" if node.attrs.get("style") == "text-align:right" else "")

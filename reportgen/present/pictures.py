"""Figures and marks as pictures that need no page around them."""

import base64
import html
import io
import re
import textwrap
from collections.abc import Iterable
from typing import cast

from reportgen.core.errors import require
from reportgen.present import pdf, style
from reportgen.present.blocks import Chart, Item
from reportgen.present.text import CONTROLS, Mark, Text, plain

SIGNATURE = "A figure by reportgen"  # opens a saved one, which may then be replaced
_PIXELS_A_POINT = 4  # 288 to the inch
_LETTER, _LINE = 4.2, 11.0  # the room that a letter and a line of text need, in points
_ZOOM = 1.5  # a figure is small for a screen
_NAMESPACE = 'xmlns="http://www.w3.org/2000/svg"'


def svg_in(source: str) -> str:
    """From a data URL."""
    return base64.b64decode(source.partition(",")[2]).decode()


def size_of(svg: str) -> tuple[float, float]:
    width, height = re.findall(r'viewBox="0 0 (\S+) (\S+)"', svg)[0]
    return float(width), float(height)


def framed(source: str, width: float, height: float) -> str:
    """A data URL of any kind of picture, fitted into a box. An SVG in there cannot make the renderer open a file."""
    image = f'<image href="{source}" width="{width}" height="{height}" preserveAspectRatio="xMaxYMin"/>'
    return f'<svg viewBox="0 0 {width} {height}">{image}</svg>'


def png(svg: str, width: float) -> bytes:
    """For printing at `width` points. No font of this machine is used, so every machine draws the same."""
    return bytes(
        require("resvg_py", "resvg-py", "A PNG").svg_to_bytes(
            svg if _NAMESPACE in svg else svg.replace("<svg ", f"<svg {_NAMESPACE} ", 1),
            width=round(width * _PIXELS_A_POINT),
            dpi=96,
            skip_system_fonts=True,
            font_files=[str(path) for _, _, path in pdf.fonts().values()],
            font_family=style.FONT,
            serif_family=style.FONT,
            sans_serif_family=style.FONT,
        )
    )


def standalone(figure: Chart, legend: Iterable[Item]) -> str:
    """An SVG of the figure with the words that a page sets around it."""
    picture = svg_in(figure.source)
    width, height = size_of(picture)
    shapes, top = [], 0.0

    def write(text: str, left: float = 4.0, look: str = "") -> None:
        nonlocal top
        for line in textwrap.wrap(CONTROLS.sub("\ufffd", text), int((width - _LINE * 3) / _LETTER)):
            top += _LINE
            shapes.append(f'<text x="{left}" y="{top}" {look}>{html.escape(line)}</text>')

    def place(svg: str, left: float, down: float) -> None:
        across, tall = size_of(svg)
        inner = svg[svg.index("<svg ") :].partition(">")[2]
        shapes.append(f'<svg x="{left}" y="{down}" width="{across}" height="{tall}" overflow="visible">{inner}')

    write(figure.title, look='font-weight="600"')
    place(picture, 0, top + 4)
    top += height
    write(figure.axis, width / 2, 'text-anchor="middle"')
    for remark in (figure.note, *map(" ".join, figure.key)):
        write(remark, look=f'fill="{style.MUTED}"')
    for item in legend:
        for mark in (piece for piece in cast(list[Text], item.text) if isinstance(piece, Mark)):
            place(mark.svg, 4, top + 3)
        write(plain(item.text).strip(), 34)
    box = f'viewBox="0 0 {width} {top + 6}" width="{width * _ZOOM}pt" height="{(top + 6) * _ZOOM}pt"'
    font = f'font-family="\'{style.FONT}\', sans-serif" font-size="8" fill="{style.INK}"'
    description = html.escape(CONTROLS.sub("\ufffd", figure.description))
    return (
        f'<!-- {SIGNATURE} --><svg {_NAMESPACE} xmlns:xlink="http://www.w3.org/1999/xlink" {box} {font}>'
        f'<desc>{description}</desc><rect width="100%" height="100%" fill="#fff"/>{"".join(shapes)}</svg>'
    )


def as_file(svg: str, ending: str) -> bytes:
    if ending == ".svg":
        return svg.encode()
    from PIL import Image, PngImagePlugin

    content, notes = io.BytesIO(), PngImagePlugin.PngInfo()
    notes.add_text("Comment", SIGNATURE)
    Image.open(io.BytesIO(png(svg, size_of(svg)[0]))).save(content, "PNG", pnginfo=notes)
    return content.getvalue()

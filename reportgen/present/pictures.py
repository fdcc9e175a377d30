"""Figures and marks as pictures that need no page around them."""

import base64
import re

from reportgen.core.errors import require
from reportgen.present import style

_PIXELS_A_POINT = 4  # 288 to the inch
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
            font_files=[str(style.font_file(weight)) for weight in style.FONT_WEIGHTS] if "<image" in svg else None,
            font_family=style.FONT,
            serif_family=style.FONT,
            sans_serif_family=style.FONT,
        )
    )

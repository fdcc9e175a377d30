"""Small charts for the rows of tables that compare sets of rows. Like the sparklines, they hold no text."""

from collections.abc import Sequence

from markupsafe import Markup

from reportgen.render import style
from reportgen.render.geometry import Span
from reportgen.results.estimates import Estimate

_INTERVAL = (150, 22)
_HISTOGRAMS = (120, 24)
_MARGIN = 4
_MOST_BAR_WIDTH = 20


def interval_mark(span: Span, estimate: Estimate, guide: float) -> Markup:
    """A dot on its interval, with a dashed line at `guide` that runs through all the rows."""
    width, height = _INTERVAL
    low, value, high, line = (
        span.place(point, _MARGIN, width - _MARGIN) for point in (estimate.low, estimate.value, estimate.high, guide)
    )
    return Markup(
        f'<svg viewBox="0 0 {width} {height}" aria-hidden="true">'
        f'<path d="M{line:.1f} 0v{height}" stroke="{style.MUTED}" stroke-width="0.5" stroke-dasharray="3 2"/>'
        f'<path d="M{low:.1f} {height / 2}H{high:.1f}" stroke="{style.ACCENT}" stroke-width="1.2"/>'
        f'<circle cx="{value:.1f}" cy="{height / 2}" r="2.8" fill="{style.ACCENT}"/></svg>'
    )


def overlaid_histograms(earlier: Sequence[float], later: Sequence[float], description: str, *, joined: bool) -> Markup:
    """The earlier shares as filled bars, and the later ones as an outline. Bars of levels are not `joined`."""
    width, height = _HISTOGRAMS
    slot, tallest = (width - 2) / len(earlier), max([*earlier, *later]) or 1
    bar = slot if joined else min(0.75 * slot, _MOST_BAR_WIDTH)
    lefts = [1 + place * slot + (slot - bar) / 2 for place in range(len(earlier))]
    floor = height - 0.5

    def top(share: float) -> str:
        return f"{floor - share / tallest * (height - 2):.1f}"

    def bars(shares: Sequence[float]) -> str:
        return "".join(
            f"M{left:.1f} {floor}V{top(share)}h{bar:.2f}V{floor}" for left, share in zip(lefts, shares, strict=True)
        )

    steps = "".join(f"V{top(share)}h{bar:.2f}" for share in later)
    outline = f"M1 {floor}{steps}V{floor}" if joined else bars(later)
    return Markup(
        '<svg viewBox="0 0 {} {}" role="img" aria-label="{}"><path d="{}" fill="{}"/>'
        '<path d="{}" fill="none" stroke="{}" stroke-width="0.9"/></svg>'
    ).format(width, height, description, bars(earlier), style.DATA, outline, style.INK)

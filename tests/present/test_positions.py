"""Marks stand where the model's formula puts them, and a reader who follows the axes reads the right values."""

import datetime
import re
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex, to_rgb
from support import build

from reportgen.present import style
from reportgen.present.canvas import Canvas, date_ticks, house_style, width_of
from reportgen.present.document import PRESENTERS
from reportgen.present.style import Span, position
from reportgen.review.wording import Phrasing

# Every combination once, so that the features are independent and their means are 5, 2 and a half.
DATA = pd.DataFrame(
    [(a, b, kind) for a in np.arange(11.0) for b in np.arange(5.0) for kind in ("p", "q")], columns=["a", "b", "kind"]
)
OWN = {"a": 8, "b": 3, "kind": "q"}


def steep(rows):
    return 3 * rows["a"] - 2 * rows["b"] + 8 * (rows["kind"] == "p")


def shallow(rows):
    return 20 - rows["a"] + 0.5 * rows["b"]


# For `steep`: the baseline is 15, the contributions are +9, −2 and −4, and the prediction is 18.
@pytest.fixture(scope="module")
def report():
    comparisons = [
        {"compare": "models", "features": ["a", "kind"]},
        {"compare": "interaction", "features": ["a", "b"]},
        {"compare": "population", "features": ["a"], "sample": 110},
    ]
    models = {"steep": steep, "shallow": shallow}
    return build(DATA, models, instances=[{"values": OWN}], decision={"cutoff": 20}, comparisons=comparisons)


def draw(results, place):
    """The matplotlib axes of each figure of one comparison."""
    figures = []
    with pytest.MonkeyPatch.context() as patch, house_style():
        patch.setattr(Canvas, "source", lambda canvas: figures.append(canvas.figure.axes) or "")
        result = results.comparisons[place]
        list(PRESENTERS[result.compare](result, Phrasing(results)))
    return figures


def ticks(axis):
    return {label.get_text(): place for label, place in zip(axis.get_ticklabels(), axis.get_ticklocs(), strict=True)}


def assert_true_scale(axis, low, high):
    """It grows rightwards or upwards, shows the whole range, and its labels are its places."""
    start, end = axis.get_view_interval()
    assert start <= low < high <= end
    assert len(ticks(axis)) > 1
    assert [float(label.replace("−", "-")) for label in ticks(axis)] == pytest.approx(list(ticks(axis).values()))


def points(axes, colour, *, marks=False):
    """Of the lines, or else the dots, in one colour."""
    lines = [line for line in axes.lines if to_hex(line.get_color()) == colour]
    return np.concatenate([line.get_xydata() for line in lines if (line.get_linestyle() == "None") == marks])


def test_each_models_curve_is_its_formula_in_its_own_colour(report):
    (axes,), *_ = draw(report.results, 0)
    for pen, formula in zip(style.PENS, (lambda a: 3 * a - 6, lambda a: 21.5 - a), strict=False):
        xs, ys = points(axes, pen.colour).T
        assert (xs.min(), xs.max()) == (0, 10)
        assert ys == pytest.approx(formula(xs))
    outlined = {line.get_markerfacecolor(): line.get_xydata().tolist() for line in axes.lines if line.zorder == 4}
    assert outlined == {style.PENS[0].colour: [[8, 18]], style.PENS[1].colour: [[8, 13.5]]}
    assert set(points(axes, style.MUTED)[:, 1]) == {20}
    assert_true_scale(axes.xaxis, 0, 10)
    assert_true_scale(axes.yaxis, -6, 26)


def test_the_legend_gives_each_model_the_colour_of_its_curve(report):
    page = report.to_html()
    legend = re.search(r'<ul class="legend">.*?</ul>', page[page.index('id="cases"') :])[0]
    assert re.findall(r'stroke="(#\w+)".*?<bdi>(\w+)', legend) == [
        (style.PENS[0].colour, "steep"),
        (style.PENS[1].colour, "shallow"),
    ]


def test_a_levels_dot_stands_over_its_name(report):
    _, (axes,), _ = draw(report.results, 0)
    name_at = {place: name for name, place in ticks(axes.xaxis).items()}
    dots = points(axes, style.PENS[0].colour, marks=True)
    assert {name_at[round(x)]: y for x, y in dots} == {"p": 26, "q": 18}


def test_contributions_stand_in_their_features_rows_with_the_largest_on_top(report):
    *_, (axes,) = draw(report.results, 0)
    name_at = {place: name for name, place in ticks(axes.yaxis).items()}
    for pen, expected in zip(style.PENS, ({"a": 9, "b": -2, "kind": -4}, {"a": -3, "b": 0.5, "kind": 0}), strict=False):
        marks = points(axes, pen.colour, marks=True)
        assert {name_at[round(y)]: x for x, y in marks} == pytest.approx(expected)
    assert sorted(name_at.values(), key=lambda name: -height_on_page(axes, name)) == ["a", "kind", "b"]
    assert_true_scale(axes.xaxis, -4, 9)


def height_on_page(axes, name):
    return axes.transData.transform((0, ticks(axes.yaxis)[name]))[1]


def colour_at(axes, x, y):
    (patch,) = (patch for patch in axes.patches if patch.get_path().contains_point((x, y)))
    return np.array(to_rgb(patch.get_facecolor()))


def test_a_heat_maps_cell_has_the_colour_that_the_bar_gives_its_prediction(report):
    axes, bar = draw(report.results, 1)[-1]
    for a, b in [(0, 0), (10, 0), (1, 4), (9, 4), (5, 2)]:
        assert colour_at(axes, a, b) == pytest.approx(colour_at(bar, 0.5, 3 * a - 2 * b - 0.01), abs=0.05)
    assert colour_at(axes, 10, 0).sum() < colour_at(axes, 5, 2).sum() < colour_at(axes, 0, 4).sum()  # darker is higher
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[8, 3]]]
    assert_true_scale(axes.xaxis, 0, 10)
    assert_true_scale(axes.yaxis, 0, 4)
    assert_true_scale(bar.yaxis, -8, 30)


def test_the_mean_curve_is_the_partial_dependence_among_parallel_rows(report):
    _, (axes,), *_ = draw(report.results, 2)
    xs, ys = points(axes, style.MEAN_PEN.colour).T
    assert ys == pytest.approx(3 * xs - 2 * 2 + 8 * 0.5)
    xs, ys = points(axes, "#5f88b3").T
    intercepts = (ys - 3 * xs)[~np.isnan(xs)].round(9)
    assert len(set(intercepts)) > 3
    fives = np.sort(steep(DATA.assign(a=0))).reshape(-1, 5).mean(axis=1)
    assert set(intercepts) == set(fives.round(9))


def test_bars_and_swarms_show_each_features_contributions(report):
    """Each row has its own sampled background, so the closed forms hold only roughly."""
    (bars,), *_, (swarm,) = draw(report.results, 2)
    name_at = {place: name for name, place in ticks(bars.yaxis).items()}
    lengths = {name_at[round(bar.get_center()[1])]: (bar.get_x(), bar.get_width()) for bar in bars.patches}
    for name, size in {"a": 3 * 30 / 11, "b": 2 * 6 / 5, "kind": 4}.items():
        assert lengths[name] == pytest.approx((0, size), rel=0.1)
    assert height_on_page(bars, "a") > height_on_page(bars, "kind") > height_on_page(bars, "b")

    for name, slope, extent in (("a", 3, 15), ("b", -2, 4)):
        row = ticks(swarm.yaxis)[name]
        dots = []
        for line in swarm.lines:
            red, _, blue = to_rgb(line.get_color())
            if line.get_linewidth() > 2:
                dots += [(x, red - blue) for x, y in line.get_xydata() if abs(y - row) < 0.5]
        xs, warmth = np.array(dots).T
        assert (xs.min(), xs.max()) == pytest.approx((-extent, extent), rel=0.3)
        assert np.sign(slope) * np.corrcoef(xs, warmth)[0, 1] > 0.9  # high values are orange


def test_only_the_stretch_that_a_constraint_rules_out_is_grey():
    comparisons = [{"compare": "features", "features": ["a"]}]
    report = build(DATA, steep, instances=[{"values": OWN}], constraints=["a >= 4"], comparisons=comparisons)
    (axes,) = draw(report.results, 0)[0]
    (shade,) = axes.patches
    assert (shade.get_x(), shade.get_x() + shade.get_width()) == (0, 3.5)
    assert points(axes, style.ACCENT)[:, 0].min() == 3.5
    (shade,) = shapes(cell(report, "a", "profile"), "rect", fill=style.SHADE)
    assert (shade["x"], shade["width"]) == pytest.approx((3, 0.35 * 134), abs=0.06)


def test_a_date_axis_has_round_dates_where_the_curve_has_them():
    days = pd.date_range("2020-06-01", "2024-06-01", periods=30).normalize()
    data = pd.DataFrame({"day": days, "a": np.arange(30.0) % 7})
    comparisons = [{"compare": "features", "features": ["day"]}]
    report = build(data, lambda rows: (rows["day"] - days[0]).dt.days, comparisons=comparisons)
    (axes,) = draw(report.results, 0)[-1]
    xs, ys = points(axes, style.ACCENT).T
    read = {label: np.interp(place, xs, ys) for label, place in ticks(axes.xaxis).items()}
    assert read == pytest.approx({str(year): (pd.Timestamp(year, 1, 1) - days[0]).days for year in range(2021, 2025)})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("length", [113, 450])
@pytest.mark.parametrize("days", [0.001, 0.05, 0.7, 2, 5, 20, 45, 80, 200, 700, 1_000, 9_000, 2_914_000])
def test_date_labels_name_their_places_and_stand_apart(days, length):
    start = position("2021-03-17T09:20:00")
    with house_style():
        axis = date_ticks(Span(start, start + days).padded(0.02), length)
    assert len(axis.places) >= 2
    for place, label in zip(axis.places, axis.labels, strict=True):
        moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=round(place * 86_400))
        assert label in moment.isoformat(" ")
    assert len(set(axis.labels)) == len(axis.labels)
    distances = [(second - first) / axis.span.size * length for first, second in pairwise(axis.places)]
    assert min(distances) > max(map(width_of, axis.labels))


def cell(report, label, kind):
    """The sparkline in one cell of the first model's table."""
    table = re.search(r'<table class="waterfall.*?</table>', report.to_html(), re.DOTALL)[0]
    (row,) = (row for row in table.split("<tr")[2:] if re.search(f'<th scope="row"[^>]*>(<bdi>)?{label}<', row))
    return ElementTree.fromstring(re.search(f'<td class="{kind}"[^>]*>(<svg.*?</svg>)', row, re.DOTALL)[1])


def shapes(svg, tag, **attributes):
    """The numbers in the attributes of each such element; a path's are under `d`."""
    matching = [element.attrib for element in svg.iter(tag) if attributes.items() <= element.attrib.items()]
    return [
        {
            name: [float(number) for number in re.findall(r"-?[\d.]+", text)] if name == "d" else float(text)
            for name, text in attributes.items()
            if name in ("x", "y", "cx", "cy", "width", "height", "d")
        }
        for attributes in matching
    ]


@pytest.fixture(scope="module")
def table():
    return build(DATA, steep, instances=[{"values": OWN}], decision={"cutoff": 20}, features={"a": {"range": [0, 10]}})


def test_the_waterfall_runs_from_the_baseline_to_the_prediction(table):
    marks = (shapes(cell(table, name, "bar"), "rect")[0] for name in ("Baseline", "Prediction"))
    baseline, prediction = (mark["x"] + mark["width"] / 2 for mark in marks)
    assert baseline < prediction

    def value_at(x):
        return 15 + 3 * (x - baseline) / (prediction - baseline)

    for name, colour, ends in (
        ("a", style.RAISES, (15, 24)),
        ("kind", style.LOWERS, (20, 24)),
        ("b", style.LOWERS, (18, 20)),
    ):
        svg = cell(table, name, "bar")
        (bar,) = shapes(svg, "rect", fill=colour)
        assert (value_at(bar["x"]), value_at(bar["x"] + bar["width"])) == pytest.approx(ends, abs=0.05)
        assert 0 <= bar["x"] < bar["x"] + bar["width"] <= 150
        (cutoff,) = shapes(svg, "path", stroke=style.MUTED)
        assert value_at(cutoff["d"][0]) == pytest.approx(20, abs=0.05)


def test_the_profiles_share_one_axis_with_the_cutoff(table):
    """The lowest point of any profile is −6, at a = 0, and the highest is 26, for the kind p."""
    height = float(cell(table, "a", "profile").get("viewBox").split()[3])

    def y_of(prediction):
        return height - 3 - (prediction + 6) / 32 * (height - 6)

    for name, top, own, formula in (("a", 10, 8, lambda a: 3 * a - 6), ("b", 4, 3, lambda b: 24 - 2 * b)):
        svg = cell(table, name, "profile")
        if name == "a":
            (line,) = shapes(svg, "path", stroke=style.ACCENT)
            xs, ys = np.array(line["d"]).reshape(-1, 2).T
        else:  # it has few values and no range, so nothing lies between them
            assert not shapes(svg, "path", stroke=style.ACCENT)
            xs, ys = np.array([(dot["cx"], dot["cy"]) for dot in shapes(svg, "circle", fill=style.ACCENT)]).T
        assert (xs[0], xs[-1]) == (3, 137)
        assert ys == pytest.approx(y_of(formula((xs - 3) / 134 * top)), abs=0.1)
        (dot,) = shapes(svg, "circle", fill=style.INK)
        assert (dot["cx"], dot["cy"]) == pytest.approx((3 + 134 * own / top, y_of(18)), abs=0.06)
        (cutoff,) = shapes(svg, "path", stroke=style.MUTED)
        assert cutoff["d"][1] == pytest.approx(y_of(20), abs=0.06)

    dots = shapes(cell(table, "kind", "profile"), "circle", fill=style.ACCENT)
    assert sorted((dot["cx"], dot["cy"]) for dot in dots) == [
        pytest.approx((35, y_of(18)), abs=0.06),
        pytest.approx((105, y_of(26)), abs=0.06),
    ]


def test_a_histogram_shows_the_counts_and_marks_the_own_value():
    data = pd.DataFrame({"a": np.linspace(0, 10, 40), "kind": ["p"] * 30 + ["q"] * 10})
    report = build(data, lambda rows: rows["a"] + (rows["kind"] == "p"), instances=[{"values": {"a": 8, "kind": "q"}}])
    (mark,) = shapes(cell(report, "a", "standing"), "rect")
    assert mark["x"] + mark["width"] / 2 == pytest.approx(1 + 0.8 * 62, abs=0.06)
    svg = cell(report, "kind", "standing")
    (bars,), (own,) = (shapes(svg, "path", fill=colour) for colour in (style.DATA, style.INK))
    first, second = np.array(bars["d"]).reshape(2, -1)
    assert (first[2], second[2]) == pytest.approx((-13, -13 / 3), abs=0.06)
    assert own["d"] == second.tolist()

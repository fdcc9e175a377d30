"""One table: each feature's two distributions and its PSI, beside its part of the shift."""

from dataclasses import dataclass

from markupsafe import Markup

from reportgen.analyses.drift.result import LARGE_PSI, DriftResult, Histograms, Stability
from reportgen.analyses.gap.result import significance_level
from reportgen.analyses.gap.view import Waterfall, waterfall
from reportgen.analyses.gap.wording import fixed, interval, rate
from reportgen.render.table_marks import overlaid_histograms
from reportgen.results.base import Value
from reportgen.results.numbers import counted, number
from reportgen.results.phrasing import Phrasing, isolated

_MOST_MOVED_FEATURES = 12
_NOTABLE_MISSING_CHANGE = 0.02
_VERDICTS = {"large": "moved", "unclear": "moved; effect unclear", "small": "moved; little effect"}


@dataclass(frozen=True)
class Distribution:
    label: str
    chart: Markup
    caption: str
    end: str  # of the axis, whose start is then the caption
    psi: str
    critical: str
    verdict: str
    missing: str = ""  # the shares without a value, where they changed


@dataclass(frozen=True)
class DriftView:
    waterfall: Waterfall
    prediction: Distribution
    distributions: dict[str, list[Distribution]]  # by player, one for each member
    outcomes: str
    footnote: str


def drift_view(result: DriftResult, say: Phrasing) -> DriftView:
    results, earlier, later = say.results, isolated(result.from_), isolated(result.to)
    moved, level = result.moved_features(say), significance_level(results)
    members = {part.feature: results.members(part.feature) for part in result.contributions}
    keep = [player for player, names in members.items() if set(names) & set(moved[:_MOST_MOVED_FEATURES])]
    labels = f"in {earlier}", f"in {later}"
    steps = waterfall(result, result.tests, result.earlier.explained_mean or 0.0, labels, say, keep + result.features)
    psi_of = {psi.feature: psi for psi in result.psi}

    def of_feature(name: str) -> Distribution:
        verdict = _VERDICTS[result.effect(name, say)] if name in moved else ""
        return _distribution(name, psi_of[name], verdict, say)

    distributions = {step.player: list(map(of_feature, members[step.player])) for step in steps.steps if step.player}
    prediction = _distribution(
        None, result.prediction_psi, "moved" if result.prediction_psi.has_moved(level) else "", say
    )

    footnote = (
        f"Filled bars are {earlier} ({counted(result.earlier.rows, 'row')}) and the outline is {later} "
        f"({counted(result.later.rows, 'row')}){f', by {say.weight_name}' if results.data.weight else ''}. "
        "The shift score is the population stability index (PSI); chance alone passes the small figure under it one "
        f"time in twenty. “Moved” needs a score of {LARGE_PSI} that chance does not explain, given all the tests in "
        "this report. The parts are the model’s arithmetic, with 95% intervals, and say nothing about cause."
    )
    unshown = [name for name in moved if not any(name in members[player] for player in distributions)]
    if unshown:
        footnote += f" Among the other features, {say.features(unshown)} also moved."
    if result.shared_rows:
        footnote += f" The samples share {counted(result.shared_rows, 'row')}, so the intervals are too wide."
    return DriftView(steps, prediction, distributions, _outcome_change(result, say), footnote)


def _outcome_change(result: DriftResult, say: Phrasing) -> str:
    change, decision = result.tests.adverse_gap, say.results.decision
    if change is None or decision is None:
        return ""

    def points(share: float) -> str:
        return fixed(1, signed=True)(100 * share)

    return (
        f"The share {isolated(decision.adverse_outcome)} changes by {points(change.value)} percentage points "
        f"(95% interval {interval(change, points)})."
    )


def _distribution(feature: str | None, psi: Stability, verdict: str, say: Phrasing) -> Distribution:
    """The feature None is the prediction."""
    label, histograms = "Prediction" if feature is None else say.feature(feature), psi.histograms
    if not psi.measurable:
        return Distribution(label, Markup(""), "mostly rare levels", "", "", "", "")

    def end_text(value: Value) -> str:
        return number(float(value or 0), 7, trim=True) if feature is None else say.value(feature, value, unit=False)

    earlier, later = histograms.earlier, histograms.later
    if histograms.levels is None:
        caption, end = end_text(histograms.start), end_text(histograms.end)
    else:
        caption, end = _largest_level_change(histograms), ""
        if not (earlier[-1] or later[-1]) and histograms.levels:
            earlier, later = earlier[:-1], later[:-1]
    before, after = histograms.missing
    missing = f"missing {rate(before)} → {rate(after)}" if abs(after - before) >= _NOTABLE_MISSING_CHANGE else ""
    description = f"The distribution of {label} in both samples"
    chart = overlaid_histograms(earlier, later, description, joined=histograms.levels is None)
    return Distribution(label, chart, caption, end, f"{psi.value:.3f}", f"{psi.critical:.3f}", verdict, missing)


def _largest_level_change(histograms: Histograms) -> str:
    names = [*(histograms.levels or ()), "other levels"]
    name, before, after = max(
        zip(names, histograms.earlier, histograms.later, strict=True),
        key=lambda level: round(abs(level[2] - level[1]), 9),
    )
    return f"{isolated(name)} {rate(before)} → {rate(after)}"

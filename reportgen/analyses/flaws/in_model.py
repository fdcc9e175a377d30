"""Flaws that lie in the model: in what it reads, in the shapes that it learnt, and in where it errs."""

from collections.abc import Iterator

import numpy as np

from reportgen.analyses.flaws.case import Case, Rows, Stake, Unsearchable, searches, table
from reportgen.core.arrays import Bools, Floats
from reportgen.core.numbers import listing, number, percent, told_apart
from reportgen.methods.flaws import Regression, bin_means, score_alone, skill
from reportgen.methods.subgroups import Subgroup, find_subgroup, halves
from reportgen.schema.records import Caveat, Proof
from reportgen.stats.bins import bands, codes_of, commonest, quantile_cuts
from reportgen.stats.disclosure import LEAST_ROWS
from reportgen.stats.influence import Actuals
from reportgen.stats.means import deviation, mean

_LEAST_GROUP = 30
_MOST_TERMS = 20
_NOTABLE_TERM = 0.1  # of the margin's deviation
_SERIOUS = 0.25  # a stake's size


def _protected(case: Case) -> list[str]:
    if not case.subject.protected:
        hint = "Name protected columns in a disparity comparison or an unused check, so that proxies are looked for."
        raise Unsearchable("no column is named as protected", hint)
    return case.subject.protected


def _contrasts(case: Case, rows: Rows, name: str) -> Iterator[tuple[str, Bools, str, Bools]]:
    """Groups of a column, each with its words, the words for what it is set against, and the rows of both.

    The commonest levels, or a number's lowest and highest third, stand against all others. Where the spec cuts the
    number, its lowest and its highest group do too, and against each other.
    """
    points, label = rows.points[name], case.label(name)
    known = points[~np.isnan(points)]
    distinct, codes = np.unique(known, return_inverse=True)
    if case.is_ordered(name) and len(distinct) > 6:
        low, high = np.quantile(known, [1 / 3, 2 / 3], method="lower")
        groups = {f"at most {case.text(name, low)}": points <= low, f"over {case.text(name, high)}": points > high}
    else:
        levels = distinct[commonest(codes, 6)] if len(known) else distinct
        groups = {case.text(name, level): points == level for level in levels}
    if cuts := case.subject.cuts.get(name):
        lowest, highest = f"under {case.text(name, min(cuts))}", f"at least {case.text(name, max(cuts))}"
        groups |= {lowest: points < min(cuts), highest: points >= max(cuts)}
        yield f"{label} is {lowest}", groups[lowest], f"those where it is {highest}", groups[lowest] | groups[highest]
    for words, members in groups.items():
        yield f"{label} is {words}", members, "the others", np.ones(len(rows), bool)


@searches("protected-input", "once")
def protected_input(case: Case) -> Iterator[Caveat]:
    protected, varied = _protected(case), case.caller.responses
    for name in (name for name in protected if name in varied and case.uses(name)):
        rows = case.earlier
        proof = case.by_feature(rows, name, {"Predicted": case.predictions(rows)})
        title = f"The mean prediction by {case.label(name)}, in {rows.name}"
        yield case.finding(
            "serious",
            f"The model reads {case.label(name)}, which is named as protected",
            features=[name],
            protected=name,
            message="Two rows that differ in nothing else can get different predictions.",
            advice="Confirm that this use is lawful and meant. Otherwise remove it and build the model again.",
            proof=proof.revised(title=title, value_label="mean prediction"),
        )


@searches("proxy", "classes")
def proxy(case: Case) -> Iterator[Caveat]:
    protected, rows = _protected(case), case.earlier
    contrasts = [
        (column, words, members, others, among)
        for column in protected
        for words, members, others, among in _contrasts(case, rows, column)
        if min(members.sum(), (among & ~members).sum()) >= _LEAST_GROUP
    ]
    for name in (name for name in case.subject.features if name not in protected and contrasts):
        bins = case.bins(rows, name)
        ginis = [
            score_alone(bins[at], members[at].astype(float), rows.weights[at]) for _, _, members, _, at in contrasts
        ]
        area, (column, words, members, others, among) = (1 + max(ginis)) / 2, contrasts[np.round(ginis, 9).argmax()]
        if area < 0.8 or not case.uses(name):
            continue
        if case.subject.model.can_be_called:
            own, mixed = case.shuffled(rows, name)
            how, without = f"With {case.label(name)} shuffled among the rows", case.predictions(mixed)
        else:
            own, how = rows, f"Among rows with like values of {case.label(name)}"
            without = case.predictions(rows) - bin_means(bins, case.predictions(rows), rows.weights)[bins]
        inside, outside = members[: len(own)], (among & ~members)[: len(own)]
        if min(inside.sum(), outside.sum()) < LEAST_ROWS:
            continue
        gap, left = (
            float(mean(values, own.weights * inside) - mean(values, own.weights * outside))
            for values in (case.predictions(own), without)
        )
        if (gap - left) * gap <= 0 or case.sized(gap - left) < 0.1:
            continue
        before, after = told_apart(gap, left, 2, signed=True)
        basis = f"{len(own):,} rows of {rows.name}"
        stake = f"Where {words}, the mean prediction differs by {before} from that of {others}, in {basis}."
        proof = case.by_feature(rows, name, {words: members.astype(float)})
        yield case.finding(
            "warning",
            f"{case.label(name)} stands in for {case.label(column)}",
            Stake(f"{stake} {how}, it is {after}.", case.sized(gap - left)),
            features=[name],
            protected=column,
            message=f"By itself it tells the rows where {words} from {others}, with an AUC of {area:.2f}.",
            advice="Ask whether it is an acceptable ground in its own right, and try the model without it.",
            numbers={"auc": area, "gap": gap, "part": gap - left},
            proof=proof.revised(title=f"The share where {words}, by {case.label(name)}", value_label="share"),
        )


def _leading(case: Case) -> list[str]:
    """The features whose mean profiles move the margin notably, the most first."""
    rows = case.earlier
    sizes = {name: deviation(profile.at(rows.points[name]), rows.weights) for name, profile in case.profiles.items()}
    notable = [name for name in sizes if sizes[name] >= _NOTABLE_TERM * case.spread]
    return sorted(notable, key=lambda name: -round(sizes[name] / case.spread, 9))[:_MOST_TERMS]


def _multipliers(case: Case, rows: Rows, names: list[str]) -> dict[str, tuple[float, float]]:
    """By how much the outcomes would multiply each feature's mean profile, with its error. A sound model has 1."""
    terms = [case.profiles[name].at(rows.points[name]) for name in names]
    rest = case.margins(rows) - sum(terms)
    is_additive = deviation(rest, rows.weights) < 0.02 * case.spread
    fit = case.fit(rows, *terms) if is_additive else case.fit(rows, *terms, rest)
    # A score that only ranks has no scale of its own, so the whole margin's slope on the earlier rows sets one.
    unit = 1.0 if case.is_calibrated else abs(_slope(case, case.seen)[0]) or 1.0
    return {name: (fit.slopes[place] / unit, fit.errors[place] / unit) for place, name in enumerate(names)}


def _slope(case: Case, rows: Rows, *term: Floats) -> tuple[float, float]:
    """Of the outcomes on one term, by default the margin, with its error."""
    fit = case.fit(rows, *term)
    return float(fit.slopes[0]), float(fit.errors[0])


@searches("cliff", "classes")
def cliff(case: Case) -> Iterator[Caveat]:
    judged, scales = case.judged, {"logit": "log-odds", "log": "log predictions", "identity": "predictions"}
    margins = scales[case.link] if case.is_calibrated else "scores"
    for name, profile in case.profiles.items():
        steps = np.diff(profile.margins)
        if not profile.ordered or len(steps) < 4:
            continue
        for place in np.argsort(-np.abs(steps).round(9), kind="stable")[:2]:
            beside = np.abs(np.delete(steps, place)[max(place - 1, 0) : place + 1]).min()
            if abs(steps[place]) < max(0.4 * case.spread, 3 * beside, np.abs(steps).sum() / 6):
                continue
            edge, step = _edge(case, name, *profile.grid[place : place + 2])
            if abs(step) < 0.4 * case.spread:
                continue
            low, high = profile.grid[np.clip([place - 8, place + 9], 0, len(steps))]
            window = -np.inf if place < 8 else low, np.inf if place + 9 >= len(steps) else high
            tests = [(rows, _undone(case, rows, name, edge, step, window)) for rows in (judged, case.seen)]
            rows = next((rows for rows, z in tests if z > 3.5), None)
            if rows is None or tests[0][1] < 1:
                continue
            multiplier, error = _multipliers(case, case.seen, [name])[name]
            if multiplier < -3 * error and abs(step) < 0.4 * np.abs(steps).sum():
                continue  # only the steepest part of an effect that runs the wrong way
            points = rows.points[name]
            cuts = np.union1d(quantile_cuts(points, 9, rows.weights), [np.nextafter(edge, -np.inf)])
            stake = case.stake_in_feature(name, judged)
            yield case.finding(
                "serious" if stake.size >= _SERIOUS else "warning",
                f"Predictions jump where {case.label(name)} reaches {case.text(name, edge)}, and the outcomes do not",
                stake,
                features=[name],
                sample=rows.sample,
                message=f"The step is {abs(step) / case.spread:.1f} times the standard deviation of the {margins}, "
                "so rows that are nearly alike are treated far apart.",
                advice="Look for a rule, an override or a fault in the training data at that value.",
                numbers={"value": edge, "step": step},
                proof=case.against_outcomes(rows, name, codes_of(points, cuts) + 1),
            )
            break


def _edge(case: Case, name: str, low: float, high: float) -> tuple[float, float]:
    """The value between two at which the margin steps most, and that step."""
    points = case.built.points[name]
    inside = np.flatnonzero((points >= low) & (points <= high))
    inside = inside[np.unique(points[inside], return_index=True)[1]]
    tried = inside[np.unique(np.linspace(0, len(inside) - 1, 17).round().astype(int))]
    varied = case.caller.vary({name: case.built.frame[name].iloc[tried]}, len(case.caller.responses[name][1]))[name]
    steps = np.diff(case.on_link(varied[:, :, case.column]).mean(axis=0))
    place = int(np.abs(steps).round(9).argmax())
    if len(tried) < len(inside) and abs(steps[place]) >= 0.4 * case.spread:
        return _edge(case, name, *points[tried[place : place + 2]])
    return float(points[tried[place + 1]]), float(steps[place])


def _undone(case: Case, rows: Rows, name: str, edge: float, step: float, window: tuple[float, float]) -> float:
    """The z by which the outcomes near the edge lack the margin's step; 0 if they have half of it, or its opposite."""
    rows = rows.at((rows.points[name] >= window[0]) & (rows.points[name] <= window[1]))
    is_past = (rows.points[name] >= edge).astype(float)
    if min(is_past.sum(), (1 - is_past).sum()) < 10 or not np.ptp(case.outcomes(rows)):
        return 0.0
    fit = case.fit(rows, case.margins(rows) - step * is_past, step * is_past)
    expected = min(max(fit.slopes[0], 0.5), 1.0) if case.is_calibrated else abs(fit.slopes[0])
    real, error = fit.slopes[1], fit.errors[1]
    is_reversed = real < -0.5 * expected and real < -3 * error
    return 0.0 if real > expected / 2 or is_reversed else float((expected - real) / error)


@searches("wrong-direction", "classes")
def wrong_direction(case: Case) -> Iterator[Caveat]:
    seen, judged, names = case.seen, case.judged, _leading(case)
    earlier = _multipliers(case, seen, names)
    later = earlier if judged is seen else _multipliers(case, judged, names)
    wrong = [name for name in names if earlier[name][0] < -3 * earlier[name][1]]
    if len(wrong) > max(len(names) / 2, 1):  # the whole model is upside down, which is no feature's fault
        return
    for name in wrong:
        (slope, error), (own, own_error) = later[name], earlier[name]
        # Two samples that agree make up for a small later one.
        is_confirmed = slope < -2 * error or (slope < 0 and own < -4 * own_error)
        if is_confirmed and own < -0.1:
            yield case.finding(
                "serious",
                f"The model uses {case.label(name)} the wrong way round",
                case.stake_in_feature(name, judged),
                features=[name],
                sample=judged.sample,
                message="Other things being equal, the outcomes fall where it raises the prediction. They would "
                f"multiply its effect by {number(slope, 2)} in {judged.name}, where 1 is right.",
                advice="Check its sign and its coding, in training and in use, and any constraint on it.",
                numbers={"multiplier": slope},
                proof=case.against_outcomes(judged, name),
            )


@searches("changed-relation", "classes")
def changed_relation(case: Case) -> Iterator[Caveat]:
    unseen, seen, names = case.unseen, case.seen, _leading(case)
    multipliers = _multipliers(case, unseen, names)
    clear = {name: slope for name, (slope, error) in multipliers.items() if abs(slope) > 3 * error}
    if len(clear) > 1 and max(clear.values()) < 0 < _slope(case, seen)[0] and _is_reversed(case, unseen):
        yield case.later_finding(
            "serious",
            f"The outcomes in {unseen.name} run against the predictions",
            Stake(_decline(case), 2.0),  # each prediction belongs on the other side
            features=list(clear),
            message=f"They followed them in {seen.name}. Now every feature with a clear effect points the wrong way.",
            advice=f"Check whether the target is coded the other way round in {unseen.name}.",
            proof=case.against_outcomes(unseen, next(iter(clear))),
        )
        return
    for name, (slope, error) in multipliers.items():
        if slope >= 0.5 or 1 - slope < 3 * error:
            continue
        # Noise that a model learnt fails on later rows too, so the outcomes alone must show the change as well.
        profile = case.profiles[name]
        cuts = quantile_cuts(seen.points[name], 5) if profile.ordered else profile.grid
        codes = [codes_of(rows.points[name], cuts) + 1 for rows in (seen, unseen)]
        steps = np.zeros(len(cuts) + 2)
        steps[: codes[0].max() + 1] = bin_means(codes[0], profile.at(seen.points[name]), seen.weights)
        if not np.ptp(steps[codes[1]]):
            continue
        (before, first), (after, second) = _slope(case, seen, steps[codes[0]]), _slope(case, unseen, steps[codes[1]])
        if not profile.ordered and before > 0:
            # The model fitted each level to the earlier rows, so chance alone gives their z² about one for each.
            before = max(before - (len(cuts) - 1) * first**2 / before, 0.0)
        if before - after < 3 * np.hypot(first, second) or not _is_particular(case, name, slope):
            continue
        stake = case.stake_in_feature(name, unseen)
        yield case.later_finding(
            "serious" if stake.size >= _SERIOUS else "warning",
            f"{case.label(name)} no longer predicts in {unseen.name} as it did",
            stake,
            features=[name],
            message=f"Its relation to the outcomes differs from that in {seen.name}. They would now multiply its "
            f"effect by {number(slope, 2)}, where 1 is right.",
            advice="Check whether its meaning, its coding or its join changed. If the world did, build the model anew.",
            numbers={"multiplier": slope},
            proof=case.against_outcomes(unseen, name),
        )


def _is_reversed(case: Case, rows: Rows) -> bool:
    """Whether the outcomes clearly fall as the predictions rise, which no amount of noise brings about."""
    slope, error = _slope(case, rows)
    return slope < -3 * error


def _decline(case: Case) -> str:
    change = case.metric_change(case.seen, case.unseen) or "its predictions get worse"
    return f"From {case.seen.extent} to {case.unseen.extent}, {change}."


def _is_particular(case: Case, name: str, multiplier: float) -> bool:
    """Whether the change is this feature's own, and neither the whole model's nor that of one small segment."""
    rows, (found, _) = case.unseen, _segment(case, case.unseen)

    def fit(rows: Rows) -> Regression:
        term = case.profiles[name].at(rows.points[name])
        return case.fit(rows, term, case.margins(rows) - term)

    if found and len(found.columns) == 2 and found.mask.mean() < 0.25:
        outside = fit(rows.at(~found.mask))
        if outside.slopes[0] > 0.6 * (1.0 if case.is_calibrated else outside.slopes[1]):
            return False
    whole = fit(rows)
    return multiplier < 0 or bool(whole.slopes[0] < 0.6 * (whole.slopes[1] + whole.errors[1]))


@searches("jagged", "classes")
def jagged(case: Case) -> Iterator[Caveat]:
    for name, profile in case.profiles.items():
        travel, reach = float(np.abs(np.diff(profile.margins)).sum()), float(np.ptp(profile.margins))
        if not profile.ordered or travel - reach < 4 * case.spread or travel < 3 * reach:
            continue
        try:
            rows = case.judged
        except Unsearchable:
            if travel < 4 * reach:
                continue
        else:
            # Some effects do rise and fall, as with the hour of the day. The outcomes then follow the turns.
            padded = np.pad(profile.margins, 3, mode="edge")
            trend = np.interp(rows.points[name], profile.grid, np.convolve(padded, np.ones(7) / 7, "valid"))
            turns = np.nan_to_num(profile.at(rows.points[name]) - trend)
            fit = case.fit(rows, turns, case.margins(rows) - turns)
            if fit.slopes[0] > 0.5 * (1.0 if case.is_calibrated else fit.slopes[1]):
                continue
        means = case.caller.responses[name][1][:, :, case.column].mean(axis=0).tolist()
        title = f"The mean prediction as {case.label(name)} alone changes"
        at = [case.value(name, point) for point in profile.grid]
        yield case.finding(
            "warning",
            f"Predictions zigzag along {case.label(name)}",
            features=[name],
            message=f"Their ups and downs add up to {travel / reach:.0f} times the whole range of its effect, so that "
            "a small change in it can move a prediction far, either way.",
            advice="Smooth or constrain its effect, or give it fewer bins, and build the model again.",
            numbers={"variation": travel / reach},
            proof=Proof(title=title, feature=name, at=at, value_label="mean prediction", series={"Predicted": means}),
        )


def _calibrated(case: Case) -> None:
    if not case.is_calibrated:
        raise Unsearchable("scores are not on the target’s scale")


def _by_band(case: Case, rows: Rows) -> Proof:
    predicted, outcomes = case.predictions(rows), case.outcomes(rows)
    parts = bands(predicted, 5, rows.weights, LEAST_ROWS)
    by_key = {"Predicted": predicted, "Actual": outcomes}
    series = {key: [float(mean(own[part], rows.weights[part])) for part in parts] for key, own in by_key.items()}
    title = f"The {case.outcome_name} in {rows.name}, from the lowest predictions to the highest"
    return table(title, [f"Band {place + 1}" for place in range(len(parts))], case.outcome_name, series)


@searches("overfit", "classes")
def overfit(case: Case) -> Iterator[Caveat]:
    _calibrated(case)
    unseen, seen = case.unseen, case.seen
    (before, own_error), (after, error) = _slope(case, seen), _slope(case, unseen)
    own, new = (skill(case.predictions(rows), case.outcomes(rows), rows.weights) for rows in (seen, unseen))
    predicted = case.predictions(unseen)
    # A model that has learnt its rows by heart has a slope of 1 on them, and next to no error. So has a very good one,
    # which fails once the world moves. That shifts the mean error, as learnt noise does not.
    has_moved = abs(mean(case.outcomes(unseen) - predicted, unseen.weights)) > _material(case, unseen)
    has_learnt = before > max(1.1, 1 + 3 * own_error) or (before > 0.95 and own > (0.995 if has_moved else 0.95))
    if not has_learnt or after + 2 * error >= 0.8 or own - new < 0.15 * own or _is_reversed(case, unseen):
        return
    moves = np.abs(case.fit(unseen).fitted - predicted)
    yield case.later_finding(
        "serious" if new < own / 2 else "warning",
        f"The model has learnt noise in {seen.name}, and is too sure of itself in {unseen.name}",
        Stake(_decline(case), case.sized(float(mean(moves, unseen.weights)))),
        message=f"Its calibration slope is {number(before, 2)} on the first and {number(after, 2)} on the second. "
        "Under 1, high predictions are too high and low ones too low.",
        advice="Build a simpler or more strongly regularised model, and judge it only on rows that it has not seen.",
        numbers={"before": before, "after": after},
        proof=_by_band(case, unseen),
    )


def _material(case: Case, rows: Rows) -> float:
    """The least gap between the predicted and the actual mean of a segment that matters."""
    outcomes = case.outcomes(rows)
    spread = deviation(outcomes, rows.weights)
    if case.link == "log":
        return min(spread, float(mean(outcomes, rows.weights))) / 4
    return min(0.05, spread / 4) if case.link == "logit" else spread / 4


def _segment(case: Case, rows: Rows) -> tuple[Subgroup | None, Floats]:
    """The segment whose residuals the other half of the rows confirms, if any, and the recalibrated predictions."""
    subject = case.subject
    outcomes, margins, weights = case.outcomes(rows), case.margins(rows), rows.weights
    # Recalibrated, so that an error which all rows share is not laid on some of them.
    fitted = case.fit(rows, margins, (margins - margins.mean()) ** 2).fitted
    residuals = outcomes - fitted
    if case.link == "logit":
        variances = fitted * (1 - fitted)
    else:
        shape = fitted / rows.exposures if case.link == "log" else np.ones(len(rows))
        variances = shape * (weights**2 @ residuals**2) / (weights**2 @ shape)
    names = list(dict.fromkeys([*subject.features, *subject.protected]))
    levels = [name for name in names if not case.is_ordered(name)]
    searched, held_out = halves(len(rows), subject.seed)
    found = find_subgroup(
        rows.frame[names], residuals, variances, weights, searched, categorical=levels, special=subject.special
    )
    if found is None or found.mask[held_out].sum() < LEAST_ROWS:
        return None, fitted
    first, second = (half[found.mask[half]] for half in (searched, held_out))
    shares = weights[second] / weights[second].sum()
    gap = shares @ residuals[second]
    # Rows that only scatter more than the others are hard, not wrong.
    error = np.sqrt(max(shares**2 @ variances[second], shares**2 @ (residuals[second] - gap) ** 2))
    is_confirmed = np.sign(weights[first] @ residuals[first]) * gap >= max(3 * error, _material(case, rows))
    return found if is_confirmed else None, fitted


@searches("weak-segment", "classes")
def weak_segment(case: Case) -> Iterator[Caveat]:
    rows, subject = case.judged, case.subject
    found, fitted = _segment(case, rows)
    if found is None:
        return
    inside, outcomes, weights = rows.at(found.mask), case.outcomes(rows), rows.weights
    predicted = case.predictions(rows) if case.is_calibrated else fitted
    parts = [bin_means(found.mask.astype(np.intp), values, weights)[::-1] for values in (predicted, outcomes)]
    gap = float(parts[1][0] - parts[0][0])
    if np.sign((weights * (outcomes - fitted)) @ found.mask) * gap < _material(case, rows):
        return
    expected, actual = told_apart(parts[0][0], parts[1][0])
    share, (figure, value) = rows.share(found.mask), case.treatment(inside)
    # No model is right everywhere, so a slight gap in a few rows is only worth a note.
    is_slight = abs(gap) < 2 * _material(case, rows) and case.sized(gap) * share < 0.05
    claim = "it predicts" if case.is_calibrated else "the scores imply"
    stake, title = f"That is {case.share(share)} in {rows.name}", f"The {case.outcome_name} in {rows.name}"
    series = {"Predicted": parts[0].tolist(), "Actual": parts[1].tolist()}
    yield case.finding(
        "note" if is_slight and not set(found.columns) & set(subject.protected) else "warning",
        f"The {case.outcome_name} is {'under' if gap > 0 else 'over'}estimated where {found.expression}",
        Stake(f"{stake}, and {figure} there is {value}." if subject.decision else f"{stake}.", case.sized(gap) * share),
        features=found.columns,
        sample=rows.sample,
        segment=found.expression,
        message=f"On the {len(inside):,} rows where {found.expression}, {claim} {expected} against an actual {actual}. "
        "Half of the rows found the segment, and the other half confirmed it.",
        advice="Find what sets these rows apart and give the model that, or treat them separately until then.",
        numbers={"rows": len(inside), "predicted": parts[0][0], "actual": parts[1][0]},
        proof=table(title, [found.expression, "All other rows"], case.outcome_name, series),
    )


@searches("miscalibrated", "classes")
def mean_error(case: Case) -> Iterator[Caveat]:
    _calibrated(case)
    rows = case.rescaled or case.judged
    outcomes, predicted = case.outcomes(rows), case.predictions(rows)
    expected, actual = (float(mean(values, rows.weights)) for values in (predicted, outcomes))
    error = np.linalg.norm(rows.weights * (outcomes - predicted - actual + expected)) / rows.weights.sum()
    yardstick = Actuals(outcomes, rows.weights, "indicator" if case.link == "logit" else "value").yardstick(actual)
    # The rows that it was built on had their own chance error, which the model took over.
    chance = 3.3 * error * (1 if rows is case.seen else np.sqrt(1 + rows.total / case.built.total))
    if abs(actual - expected) < max(chance, 0.1 * yardstick):
        return
    shown = told_apart(expected, actual)
    off = f"{percent(abs(expected / actual - 1))} of the actual" if outcomes.min() >= 0 else number(expected - actual)
    yield case.finding(
        "warning",
        f"Predictions{case.for_class} are too {'high' if expected > actual else 'low'} in {rows.name}",
        Stake(f"The predicted {case.outcome_name} is off by {off}.", case.sized(actual - expected)),
        sample=rows.sample,
        message=f"The model predicts {shown[0]} on average, against an actual {shown[1]}.",
        advice="It may still rank the rows well, but recalibrate it before taking its predictions at face value.",
        numbers={"predicted": expected, "actual": actual},
        proof=_by_band(case, rows),
    )


@searches("needless-complexity", "classes")
def needless_complexity(case: Case) -> Iterator[Caveat]:
    rows, names = case.unseen, _leading(case)[:2]
    if len(case.profiles) < 5 or len(names) < 2 or len(case.subject.form.classes) > 2:
        return
    fitted = case.fit(rows, *(case.profiles[name].at(rows.points[name]) for name in names)).fitted
    whole = case.fit(rows).fitted
    few, every = (skill(values, case.outcomes(rows), rows.weights) for values in (fitted, whole))
    if every < 0.1 or few < 0.98 * every:
        return
    measure, labels = "Gini" if case.link == "logit" else "R²", listing(map(case.label, names))
    yield case.later_finding(
        "note",
        f"{labels} alone do about as well as all {len(case.profiles)} features",
        Stake("Each further feature is one more that can break.", 0.0),
        features=names,
        message=f"In {rows.name}, the effects of {labels} give {measure} {few:.2f}, against {every:.2f} for all.",
        advice="Consider a smaller model.",
        numbers={"two": few, "all": every},
        proof=table(f"The {measure} in {rows.name}", [labels, "All features"], measure, {measure: [few, every]}),
    )

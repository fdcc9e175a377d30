"""Flaws that lie in the data: in what a column holds, and in how it changed between the samples."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from reportgen.analyses.flaws.case import NEW_UNIT, Case, Rows, Stake, Unsearchable, searches, table
from reportgen.core.arrays import Bools, Floats
from reportgen.core.numbers import listing, number, percent
from reportgen.methods.flaws import bin_means, ks_distance, regress, score_alone, skill
from reportgen.schema.records import Caveat
from reportgen.stats.bins import FEW_VALUES, lacking_levels
from reportgen.stats.disclosure import LEAST_ROWS
from reportgen.stats.means import effective_size, mean

_LEAK, _SURE_LEAK = 0.8, 0.9  # the Gini or R² of one feature
_ERRORS = 4  # by which a change must pass chance
_ID_NAME = re.compile(r"(^|[\W_])(id|key|ref|uuid)$|(account|customer|policy|serial)[\W_]?(no|nr|num|number)$", re.I)
_CALENDAR_NAME = re.compile(r"(^|[\W_])(year|yr|season|quarter|month|mnth|week|date|period|vintage|cohort)$", re.I)


def _known(rows: Rows, name: str) -> Floats:
    """Ascending."""
    points = rows.points[name]
    return np.sort(points[~np.isnan(points)])


def _targets(case: Case, rows: Rows) -> list[list[Floats]]:
    """The ways in which a feature could give the target away. Each is scored by the mean over its columns."""
    assert rows.truth is not None
    if rows.truth.shape[1] > 2 and case.subject.form.column is None:
        return [[column for column in rows.truth.T if np.ptp(column)]]
    outcomes = case.outcomes(rows)
    if case.subject.form.classes:
        return [[outcomes]]
    if (outcomes == 0).mean() > 0.5:
        return [[(outcomes != 0).astype(float)], [outcomes]]
    return [[outcomes], [pd.Series(outcomes).rank().to_numpy()]]


@searches("leak", "once")
def leak(case: Case) -> Iterator[Caveat]:
    rows = case.with_target(case.built)
    targets, outcomes = _targets(case, rows), case.outcomes(rows)
    bins = {name: case.bins(rows, name) for name in case.subject.features}
    scores = {
        name: max(float(np.mean([score_alone(codes, each, rows.weights) for each in way])) for way in targets)
        for name, codes in bins.items()
    }
    for name in filter(case.is_number, scores if not case.subject.form.classes else ()):
        if scores[name] > _LEAK / 2:  # a line follows a long tail, which bins cannot
            line = regress([np.nan_to_num(rows.points[name])], outcomes, rows.weights, "identity")
            scores[name] = max(scores[name], skill(line.fitted, outcomes, rows.weights))
    ranked = sorted(scores, key=lambda name: -round(scores[name], 9))
    strong = [name for name in ranked if scores[name] >= _LEAK and case.uses(name)]
    # Several measures of one thing, such as a size, are all strong. A leak leaves far less unexplained than the rest.
    apart = [name for name in strong[:2] if len(strong) < 3 or 1 - scores[name] < (1 - scores[strong[2]]) / 2]
    is_binary = len(np.unique(targets[0][0])) == 2
    measure = "R²" if not is_binary else "Gini" if len(targets) == 1 else "Gini or R²"
    shown = {name: round(scores[name], 3) for name in ranked[:5]}
    proof = case.by_column(f"What each feature predicts alone, in {rows.name}", measure, f"{measure} alone", shown)
    advice = "Ask when its value becomes known. If that is after the outcome, remove it and build the model again."
    for name in apart or strong[:1]:
        others = [other for other in ranked if other not in (apart or [name])]
        beside = f", against {scores[others[0]]:.2f} for the next best feature" if others else ""
        yield case.finding(
            "note" if not apart else "serious" if scores[name] >= _SURE_LEAK else "warning",
            f"{case.label(name)} alone nearly gives the target away",
            features=[name],
            message=f"By itself it reaches {'a' if is_binary else 'an'} {measure} of {scores[name]:.2f}{beside}. "
            "It may be an honest strong predictor, or it may record the outcome.",
            advice=advice,
            numbers={"score": scores[name]},
            proof=proof,
        )
    if not is_binary or strong or len(targets[0]) > 1:
        return
    # A field that is filled in after some of the events tells only of those, but without fail.
    is_event = targets[0][0] == (targets[0][0].mean() < 0.5)
    for name, codes in bins.items():
        rates = bin_means(codes, is_event.astype(float), rows.weights)
        is_sure = ((rates >= 0.99) & (np.bincount(codes) >= LEAST_ROWS))[codes]
        told = float(rows.weights[is_sure & is_event].sum() / rows.weights[is_event].sum())
        climbs = (rates[codes[~is_sure]] > 0.7).sum() > is_sure.sum() / 2
        if told >= 0.25 and is_sure.sum() >= 30 and not climbs and case.uses(name):
            yield case.finding(
                "serious",
                f"Some values of {case.label(name)} give the target away",
                features=[name],
                message=f"Those values go with the rarer outcome almost without fail, and cover {percent(told)} of its "
                "cases. It may be an honest strong predictor, or it may record the outcome.",
                advice=advice,
                numbers={"score": scores[name], "share": told},
                proof=case.by_feature(rows, name, {"Actual": outcomes}, codes),
            )


@searches("shared-rows", "samples")
def shared_rows(case: Case) -> Iterator[Caveat]:
    built, later = case.built, case.later
    if not case.has_copies:
        return
    share, usual = float(later.is_copy.mean()), float(built.is_copy.mean())
    stake = f"Only {percent(1 - share)} of the rows in {later.name} can test the model."
    with suppress(Unsearchable):
        rows = case.caller.predicted(later)
        if change := case.metric_change(rows, rows.at(~rows.is_copy)):
            stake = f"Without those rows, {change} in {rows.extent}."
    shares = {"Share of rows": [usual, share]}
    count = f"{'About ' if len(later) < later.total else ''}{round(share * later.total):,} of {later.total:,}"
    yield case.later_finding(
        "serious" if share >= 0.1 else "warning",
        f"{percent(share)} of the rows in {later.name} are also in {built.name}",
        Stake(stake, share),
        message=f"{count} rows equal one that the model was built on, in every feature, so they are no test of it.",
        advice="Split the data again so that no row is on both sides, and measure the model again.",
        numbers={"rows": round(share * later.total), "share": share},
        proof=case.by_sample(f"Rows that equal another row in {built.name}", "share", shares),
    )


@searches("swapped-columns", "samples")
def swapped_columns(case: Case) -> Iterator[Caveat]:
    built, later = case.built, case.later
    moved = {}
    for name in filter(case.is_number, case.subject.features):
        old, new = _known(built, name), _known(later, name)
        if min(len(old), len(new)) >= 30 and (distance := ks_distance(old, new)) > 0.2:
            moved[name] = old, new, distance
    for pair in combinations(moved, 2):
        olds, news, distances = zip(*(moved[name] for name in pair), strict=True)
        chance = 1.7 * np.sqrt(1 / min(map(len, olds)) + 1 / min(map(len, news)))
        crossed = max(ks_distance(olds[0], news[1]), ks_distance(olds[1], news[0]))
        if crossed >= min(min(distances) / 2, max(0.05, chance, min(distances) / 5)):
            continue
        labels = [case.label(name) for name in pair]
        means = {name: [old.mean(), new.mean()] for name, old, new in zip(labels, olds, news, strict=True)}
        yield case.later_finding(
            "serious" if any(map(case.uses, pair)) else "note",
            f"{listing(labels)} seem to have changed places in {later.name}",
            case.stake_between_samples(list(pair), 1.0),
            features=list(pair),
            message=f"Each now has the values that the other had in {built.name}.",
            advice="Check the order and the names of the columns where the data are made, and score those rows again.",
            numbers={"distance": crossed},
            proof=case.by_sample("The mean of each column in the two samples", "mean", means),
        )


@dataclass(frozen=True)
class _Break:
    what: str  # follows the feature's label
    figure: str
    before: float
    after: float
    share: float  # of the later rows that it touches
    value_label: str = "share"


def _rise(case: Case, flags: list[Bools], least: float) -> tuple[float, float] | None:
    """The flagged share of the earlier and of the later rows, if it rose by `least` and beyond chance."""
    before, after = case.built.share(flags[0]), case.later.share(flags[1])
    sizes = np.array([effective_size(rows.weights) for rows in (case.built, case.later)])
    pooled = sizes @ [before, after] / sizes.sum()
    error = np.sqrt(pooled * (1 - pooled) * (1 / sizes).sum())
    return (before, after) if after - before >= max(least, _ERRORS * error) and flags[1].sum() >= LEAST_ROWS else None


def _is_clock(case: Case, name: str) -> bool:
    """Whether it is a date, a period or a counter, which later rows are bound to have other values of."""
    if name in case.subject.splitting or case.subject.kinds[name] == "date" or _CALENDAR_NAME.search(name):
        return True
    old, new = _known(case.built, name), _known(case.later, name)
    if not case.is_number(name) or not len(old) or not len(new):
        return False
    are_years = case.subject.kinds[name] == "whole" and old[0] >= 1900 and old[-1] <= new[-1] <= 2200
    follows_on = 0 <= new[0] - old[-1] <= 0.1 * (old[-1] - old[0]) + np.diff(old).max(initial=0)
    return bool(are_years or (follows_on and new[-1] > old[-1]))


def _breaks(case: Case, name: str) -> Iterator[_Break]:
    """The plainest first."""
    built, later, where = case.built, case.later, f"in {case.later.name}"
    both = [built.points[name], later.points[name]]

    def risen(what: str, figure: str, flags: list[Bools], least: float) -> Iterator[_Break]:
        if rise := _rise(case, flags, least):
            text = f"{what} for {case.share(rise[1])} {where}, up from {percent(rise[0])}"
            yield _Break(text, figure, *rise, rise[1] - rise[0])

    absent = "missing or a special code" if case.subject.special.get(name) else "missing"
    yield from risen(f"is {absent}", absent.capitalize(), [np.isnan(points) for points in both], 0.05)
    old, new = _known(built, name), _known(later, name)
    if min(len(old), len(new)) < 30 or _is_clock(case, name):
        return
    if not case.is_ordered(name):
        yield from _changed_levels(case, name)

    distinct, counts = np.unique(new, return_counts=True)
    earlier_counts = np.searchsorted(old, distinct, "right") - np.searchsorted(old, distinct)
    value = distinct[np.argmax(counts / len(new) - earlier_counts / len(old))]
    flags = [points == value for points in both]
    # Among many values, one that jumps is a default that fills gaps. Among few, the mix of rows may have changed.
    is_filler = case.is_number(name) and len(np.unique(old)) > FEW_VALUES and flags[1].mean() > 3 * flags[0].mean()
    if is_filler or later.share(flags[1]) >= 0.95:
        yield from risen(f"is {case.text(name, value)}", f"At {case.text(name, value)}", flags, 0.1)
    if not case.is_number(name):
        return

    sizes = [np.sort(np.abs(values[values != 0])) for values in (old, new)]
    if min(map(len, sizes)) >= 30:
        before, after = (float(np.median(each)) for each in sizes)
        factor = max(after / before, before / after)
        # A change of unit moves every quantile by one factor, so that undoing it brings the old values back.
        undone = ks_distance(sizes[0], sizes[1] * before / after)
        moved, chance = ks_distance(*sizes), 2 * np.sqrt(1 / len(sizes[0]) + 1 / len(sizes[1]))
        if (factor >= NEW_UNIT and moved > max(0.3, chance)) or (factor >= 1.5 and moved > max(0.5, 3 * undone)):
            text = f"is about {number(factor, 2, trim=True)} times {'larger' if after > before else 'smaller'} {where}"
            yield _Break(text, "Median size, without zeros", before, after, 1.0, "value")
    outside = [(points < old[0]) | (points > old[-1]) for points in both]
    span = f"{case.text(name, old[0])} to {case.text(name, old[-1])}"
    if rise := _rise(case, outside, 0.05 + 4 / len(old)):
        text = f"lies outside its earlier range for {case.share(rise[1])} {where}"
        yield _Break(text, f"Outside {span}", *rise, rise[1])


def _changed_levels(case: Case, name: str) -> Iterator[_Break]:
    samples, count = (case.built, case.later), len(case.levels[name]) + 1
    codes = [case.bins(rows, name) for rows in samples]
    tallies = np.array([np.bincount(each, minlength=count)[1:] for each in codes])
    weights = [np.bincount(each, rows.weights, count)[1:] for each, rows in zip(codes, samples, strict=True)]
    shares = np.array([each / rows.weights.sum() for each, rows in zip(weights, samples, strict=True)])
    is_new = tallies[0] == 0
    # Levels that the later rows lack are left out, so that only new ones can be the excess.
    lacking, by_chance = lacking_levels(tallies, shares * [tallies[1] > 0, np.ones(count - 1)])
    if lacking[1] - max(by_chance[0], shares[0][tallies[0] == 1].sum()) >= 0.01:
        named = [level for level in np.argsort(-tallies[1], kind="stable") if is_new[level]][:2]
        texts = [case.text(name, level) for level in named if tallies[1, level] >= LEAST_ROWS]
        what = f"has new levels{f', such as {listing(texts)},' if texts else ''} for {case.share(lacking[1])}"
        yield _Break(f"{what} in {case.later.name}", "At new levels", 0.0, lacking[1], lacking[1])
    gone = int(np.argmax(shares[0] * (tallies[1] == 0)))
    if not tallies[1, gone] and shares[0, gone] >= max(0.1, 20 / effective_size(case.later.weights)):
        what = f"is never {case.text(name, gone)} in {case.later.name}, down from {case.share(shares[0, gone])}"
        yield _Break(what, f"At {case.text(name, gone)}", shares[0, gone], 0.0, shares[0, gone])


def _rescaled_target(case: Case, later: Rows) -> Caveat:
    built, is_rate = case.seen, case.subject.form.rates
    before, after = (float(mean(np.abs(case.outcomes(rows)), rows.weights)) for rows in (built, later))
    factor = number(max(after / before, before / after), 2, trim=True)
    return case.later_finding(
        "serious",
        f"The outcomes are about {factor} times {'larger' if after > before else 'smaller'} in {later.name}",
        Stake(f"As it stands, no error that is measured in {later.name} can be trusted.", case.sized(after - before)),
        message=f"The predictions are of about the same size as in {built.name}.",
        advice=f"Check the unit of the target{' and of the exposure' if is_rate else ''} in both samples.",
        numbers={"before": before, "after": after},
        proof=case.by_sample("The outcomes in the two samples", "value", {"Mean size": [before, after]}),
    )


@searches("broken-feed", "samples")
def broken_feed(case: Case) -> Iterator[Caveat]:
    built, later = case.built, case.later
    if case.rescaled:
        yield _rescaled_target(case, case.rescaled)
    for name in case.subject.features:
        if (found := next(_breaks(case, name), None)) is None:
            continue
        stake, figures = case.stake_between_samples([name], found.share), {found.figure: [found.before, found.after]}
        yield case.finding(
            "note" if not case.uses(name) else "serious" if stake.size >= 0.05 else "warning",
            f"{case.label(name)} {found.what}",
            stake,
            features=[name],
            sample=later.sample,
            message=f"The model was built on other values, in {built.name}. Such a change mostly comes from how the "
            "data are collected or prepared.",
            advice="Trace the column to its source. If it broke, mend it and score those rows again.",
            numbers={"before": found.before, "after": found.after},
            proof=case.by_sample(f"{case.label(name)} in the two samples", found.value_label, figures),
        )


def _placeholders(values: Floats) -> Floats:
    """Up to three values at one end of these ascending ones, that are common and lie far from all the others."""
    distinct, counts = np.unique(values, return_counts=True)
    for size in range(1, min(4, len(distinct) - 3)):
        for end, rest in ((slice(-size, None), distinct[:-size]), (slice(size), distinct[size:])):
            codes = distinct[end]
            if counts[end].min() < LEAST_ROWS or counts[end].sum() < 0.005 * len(values):
                continue
            gap = max(codes[0] - rest[-1], rest[0] - codes[-1]) / (rest[-1] - rest[0])
            has_nines = any(re.fullmatch(r"-?99+(\.9+)?", f"{code:.12g}") for code in codes)
            is_negative = codes[-1] <= -1 and rest[0] >= 0 and not (codes % 1).any()
            # A 0 beside large amounts is mostly meant, as for something that a row does not have.
            is_far = gap > (1 if codes.any() else 2)
            if len(distinct) > FEW_VALUES:
                is_code = is_far or is_negative or (has_nines and gap > 0.25)
            else:
                is_code = is_far and has_nines
            if is_code:
                return np.asarray(codes)
    return np.empty(0)


@searches("placeholder-value", "samples")
def placeholder_value(case: Case) -> Iterator[Caveat]:
    for rows in filter(None, (case.built, case.later_rows)):
        for name in filter(case.is_number, case.subject.features):
            values = _known(rows, name)
            codes = _placeholders(values)
            if not len(codes) or not case.uses(name):
                continue
            rest, share = values[~np.isin(values, codes)], rows.share(np.isin(rows.points[name], codes))
            texts = listing((case.text(name, code) for code in codes), last="or")
            span = f"{case.text(name, rest[0])} to {case.text(name, rest[-1])}"
            shares = {f"Share of {case.subject.share_of}": [share, 1 - share]}
            yield case.finding(
                "warning",
                f"{case.label(name)} is {texts} for {case.share(share)}, which looks like a code",
                _stake_in_code(case, rows, name, codes, share),
                features=[name],
                sample=rows.sample,
                message=f"In {rows.name}, its other values run from {span}. A model may take the code for an amount.",
                advice="Find out what it stands for, and whether the model was built to treat it so.",
                spec_advice=f"If {texts} is a code of {name}, declare it in features.{name}.special.",
                numbers={"value": float(codes[0]), "share": share},
                proof=table(f"The values of {case.label(name)}, in {rows.name}", [texts, span], "share", shares),
            )


def _stake_in_code(case: Case, rows: Rows, name: str, codes: Floats, share: float) -> Stake:
    with suppress(Unsearchable):
        rows = case.caller.predicted(rows)
        has_code = np.isin(rows.points[name], codes)
        if min(has_code.sum(), (~has_code).sum()) >= LEAST_ROWS:
            (figure, own), (_, other) = case.treatment(rows.at(has_code)), case.treatment(rows.at(~has_code))
            size = share * case.stake_in_feature(name, rows).size
            return Stake(f"For those rows {figure} is {own}, against {other} for the others.", size)
    return Stake(f"It touches {case.share(share)}.", 0.0)


@searches("identifier", "once")
def identifier(case: Case) -> Iterator[Caveat]:
    rows, total = case.built, case.built.total + (case.later_rows.total if case.later_rows else 0)
    for name in case.caller.responses:
        values, kind = _known(rows, name), case.subject.kinds[name]
        unique = len(np.unique(values)) / len(rows)
        if unique < 0.99 or kind == "date" or not case.uses(name):
            continue
        if case.is_number(name):
            # Long numbers that were handed out at random are spread evenly, as no amount is.
            is_even = ks_distance(values, np.linspace(values[0], values[-1], 200)) < 0.02 + 1.7 / np.sqrt(len(values))
            is_serial = total >= (values[-1] - values[0]) / 2 or (values[-1] >= 5e5 and is_even)
            if (values % 1).any() or not (is_serial or _ID_NAME.search(name)):
                continue
        shown = [name, *(other for other in case.subject.features if other != name)][:5]
        distinct = {each: len(np.unique(_known(rows, each))) / len(rows) for each in shown}
        title = f"Distinct values as a share of the rows, in {rows.name}"
        yield case.finding(
            "warning",
            f"{case.label(name)} looks like an identifier, and the model uses it",
            features=[name],
            message="Nearly every row has a value of its own, as with an account or a row number. What the model "
            "learnt from it will not hold for new rows.",
            advice="Remove it and build the model again. If it stands for time, use a feature that says so.",
            numbers={"unique": unique},
            proof=case.by_column(title, "share", "Distinct values", distinct),
        )


@searches("drift", "samples")
def moved_clock(case: Case) -> Iterator[Caveat]:
    for name in filter(case.is_ordered, case.subject.features if case.subject.model.can_be_called else ()):
        old = _known(case.built, name)
        share = case.later.share(case.later.points[name] > old[-1]) if len(old) else 0.0
        if share >= 0.5 and _is_clock(case, name) and case.uses(name):
            yield case.later_finding(
                "note",
                f"{case.label(name)} has moved on past the values that the model was built on",
                Stake(f"The model extrapolates for {case.share(share)} in {case.later.name}.", 0.0),
                features=[name],
                message=f"{case.label(name)} is a clock or a counter, so that later rows lie past the earlier ones.",
                advice="Check that what the model does beyond the last value that it saw is meant.",
            )

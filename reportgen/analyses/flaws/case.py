"""What a search is given: the model, the rows that it was built on, later rows, and words for all of them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import ModelError
from reportgen.core.numbers import number, percent
from reportgen.data.table import json_value, label, with_column
from reportgen.methods.flaws import Link, Regression, bin_means, regress
from reportgen.methods.profiles import predict_grids
from reportgen.models.model import Model
from reportgen.planner.context import predict_possible
from reportgen.schema.base import Kind, Value, is_ordered, rounding_error
from reportgen.schema.records import Caveat, Decision, Proof, Severity
from reportgen.stats.bins import codes_of, commonest, quantile_cuts
from reportgen.stats.disclosure import LEAST_ROWS
from reportgen.stats.means import deviation, mean
from reportgen.stats.metrics import METRICS, Form, Scored, measure

LEAST_SEARCHED = 100  # rows of a sample
NEW_UNIT = 5  # a factor in size that is taken for a change of unit
_LEAST_OF_A_CLASS = 10
_BINS = 16
_SHOWN_BINS = 10
_GRID = np.linspace(0.015, 0.985, 33)  # quantiles
_PROFILE_ROWS = (4, 32)  # the fewest and the most behind a mean profile
_PROFILE_CALLS = 30_000
_SHUFFLED_ROWS = 2_000
_UNMEASURED = 0.25  # the size of a stake that cannot be measured


class Unsearchable(Exception):
    """Raised with the reason, as a clause, and any sentence on what in the spec would remove it."""

    def __init__(self, reason: str, hint: str = "") -> None:
        self.reason, self.hint = reason, hint


_OVER_BUDGET = "it would call the model too often", "A larger shapley.budget lets the search for flaws go further."
_ONLY_SCORES = "the model is a column of scores, and cannot be asked about other values"
_NO_TARGET = "Name the outcome in data.target, so that the search for flaws can hold the model against it."
_NO_LATER = "List under samples the rows that the model was built on and later ones, so that they can be compared."


@dataclass(frozen=True)
class Stake:
    text: str
    size: float  # to rank by: about the mean error in the predictions, over their standard deviation


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of weight above 0 that were drawn from a sample, in random order."""

    sample: str | None
    name: str  # to follow "in" or "on"
    total: int  # in the sample
    frame: pd.DataFrame
    weights: Floats  # times the exposure
    exposures: Floats
    truth: Floats | None  # rows × outputs, with NaN where the target is unknown
    is_copy: Bools  # whether an equal row stands among the other rows that the model was built on
    predictions: Floats = field(default_factory=lambda: np.empty((0, 0)))
    points: Mapping[str, Floats] = field(default_factory=dict)  # by column: its numbers, or its levels' positions

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def extent(self) -> str:
        """Its name, for a figure that a reader may hold against that of the whole sample."""
        return self.name if len(self) == self.total else f"{len(self):,} rows of {self.name}"

    def share(self, flags: Bools) -> float:
        return float(self.weights[flags].sum() / self.weights.sum())

    def at(self, kept: Bools | Ints) -> "Rows":
        arrays: dict[str, Any] = {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        arrays = {name: own[kept] for name, own in arrays.items() if len(own)}
        points = {name: values[kept] for name, values in self.points.items()}
        return replace(self, frame=self.frame.iloc[kept], points=points, **arrays)


@dataclass(frozen=True)
class Subject:
    """The audited model, and what the spec says of it and of the columns."""

    model: Model
    form: Form
    decision: Decision | None
    features: list[str]  # the model's; for a column of scores, the report's
    protected: list[str]
    cuts: dict[str, list[float]]  # by protected number: the points at which the spec starts its groups
    splitting: list[str]  # the columns that define the samples, and so differ between them
    kinds: dict[str, Kind]
    special: dict[str, list[float]]
    without_target: str | None  # why it cannot be held against a target
    share_of: str  # what a share is one of: "rows", "the weight" or "the exposure"
    budget: int
    seed: int


class Caller:
    """Calls the model within the budget: a half for the samples' rows, and a quarter for the profiles."""

    def __init__(self, subject: Subject, samples: list[Rows]) -> None:
        self.model, self.left = subject.model, subject.budget
        self._subject, self._built, self._rows_each = subject, samples[0], subject.budget // (2 * len(samples))
        self._predicted: dict[str, Rows] = {}

    @contextmanager
    def spending(self, rows: int) -> Iterator[None]:
        """Around a call of the model, on rows that the data need not hold."""
        if not self.model.can_be_called:
            raise Unsearchable(_ONLY_SCORES)
        if rows > self.left:
            raise Unsearchable(*_OVER_BUDGET)
        self.left -= rows
        try:
            yield
        except ModelError as error:
            raise Unsearchable("the model fails on rows that mix the values of others") from error

    def predicted(self, rows: Rows) -> Rows:
        """As many of a sample's rows as the budget allows and the model takes, with their predictions."""
        if rows.name not in self._predicted:
            some = rows
            if self.model.can_be_called:
                some = rows.at(np.arange(min(len(rows), self._rows_each)))
                if self._rows_each < LEAST_SEARCHED or len(some) > self.left:
                    raise Unsearchable(*_OVER_BUDGET)
                self.left -= len(some)
            values = predict_possible(self.model, some.frame)
            self._predicted[rows.name] = replace(some, predictions=values).at(_is_complete(values))
        return enough(self._predicted[rows.name], "with a prediction")

    def vary(self, grids: Mapping[str, pd.Series], rows: int) -> dict[str, Floats]:
        """By feature, rows × points × outputs: the predictions for the first rows, with each value of its grid."""
        frame = self.predicted(self._built).frame[list(self.model.columns)].iloc[:rows]
        with self.spending(len(frame) * sum(map(len, grids.values()))):
            return predict_grids(self.model, frame, grids)

    @cached_property
    def responses(self) -> dict[str, tuple[Floats, Floats]]:
        """By feature that varies: the points of its grid, and what `vary` gives for them."""
        built, subject = self._built, self._subject
        if not self.model.can_be_called:
            raise Unsearchable(_ONLY_SCORES)
        places = {name: _grid(built.points[name], subject.kinds[name]) for name in subject.features}
        grids = {name: built.frame[name].iloc[at] for name, at in places.items() if len(at) > 1}
        points = max(sum(map(len, grids.values())), 1)
        if subject.budget // 4 < _PROFILE_ROWS[0] * points:
            raise Unsearchable(*_OVER_BUDGET)
        rows = min(subject.budget // 4, _PROFILE_CALLS) // points
        varied = self.vary(grids, int(np.clip(rows, *_PROFILE_ROWS)))
        return {name: (built.points[name][places[name]], values) for name, values in varied.items()}


def _grid(points: Floats, kind: Kind) -> Ints:
    """The positions of rows that hold some quantiles of a number, or the commonest levels, by rising point."""
    known = np.flatnonzero(~np.isnan(points))
    distinct, first, codes = np.unique(points[known], return_index=True, return_inverse=True)
    if len(distinct) <= len(_GRID):
        return np.asarray(known[first])
    if not is_ordered(kind):
        return np.asarray(known[first[commonest(codes, len(_GRID))]])
    chosen = np.unique(np.sort(codes)[(_GRID * len(codes)).astype(int)])
    return np.asarray(known[first[chosen if len(chosen) > 1 else [0, -1]]])


def _is_complete(values: Floats) -> Bools:
    return np.asarray(~np.isnan(values).any(axis=1))


def enough(rows: Rows, which: str = "") -> Rows:
    if len(rows) < LEAST_SEARCHED:
        raise Unsearchable(f"there are under {LEAST_SEARCHED} rows {which and which + ' '}in {rows.name}")
    return rows


@dataclass(frozen=True, eq=False)
class MeanEffect:
    """The mean margin of some rows, as one feature runs through a grid."""

    grid: Floats
    margins: Floats
    ordered: bool

    def at(self, points: Floats) -> Floats:
        """A missing value, or a level that the grid lacks, gets the mean of the others."""
        is_known = ~np.isnan(points) if self.ordered else np.isin(points, self.grid)
        values = np.interp(points, self.grid, self.margins)
        return np.where(is_known, values, values[is_known].mean() if is_known.any() else 0.0)


@dataclass(frozen=True, eq=False)
class Case:
    """One later sample, if there is any, and one output. Whatever cannot be had raises `Unsearchable`."""

    subject: Subject
    caller: Caller
    levels: Mapping[str, list[Any]]
    built: Rows
    later_rows: Rows | None
    column: int

    @property
    def later(self) -> Rows:
        if self.later_rows is None:
            raise Unsearchable("there is no later sample", _NO_LATER)
        return enough(self.later_rows)

    @property
    def earlier(self) -> Rows:
        """The rows that it was built on, with predictions."""
        return self.caller.predicted(self.built)

    def is_ordered(self, name: str) -> bool:
        return is_ordered(self.subject.kinds[name])

    def is_number(self, name: str) -> bool:
        return self.subject.kinds[name] in ("numeric", "whole")

    def bins(self, rows: Rows, name: str, count: int = _BINS) -> Ints:
        """Each row's level or quantile bin, from 1. Those without a value are in bin 0."""
        points = rows.points[name]
        if self.is_ordered(name):
            return codes_of(points, quantile_cuts(points, count, rows.weights)) + 1
        return np.nan_to_num(points + 1).astype(np.intp)

    # The outcomes and the predictions.

    def with_target(self, rows: Rows) -> Rows:
        if self.subject.without_target:
            raise Unsearchable(self.subject.without_target, _NO_TARGET)
        if rows.truth is None:
            raise Unsearchable(f"there is no target in {rows.name}")
        rows = enough(rows.at(_is_complete(rows.truth)), "with a target")
        outcomes = self.outcomes(rows)
        if min((outcomes > outcomes.min()).sum(), (outcomes < outcomes.max()).sum()) < _LEAST_OF_A_CLASS:
            raise Unsearchable(f"nearly all rows in {rows.name} have the same target")
        return rows

    def _judged(self, rows: Rows) -> Rows:
        if self.subject.form.quantile or self.subject.form.expectile:
            raise Unsearchable("the model predicts no mean, so that its errors need not cancel")
        self.with_target(rows)  # before the model is troubled
        return self.with_target(self.caller.predicted(rows))

    @cached_property
    def seen(self) -> Rows:
        """The rows that it was built on, with predictions and outcomes."""
        return self._judged(self.built)

    @cached_property
    def unseen(self) -> Rows:
        """The same for the later rows, without any that were copied."""
        rows = self._judged(self.later)
        if self.rescaled:
            raise Unsearchable(f"the target in {rows.name} seems to have another unit")
        return self.with_target(rows.at(~rows.is_copy)) if self.has_copies else rows

    @cached_property
    def rescaled(self) -> Rows | None:
        """The later rows, if their outcomes have another order of size and their predictions do not."""
        if self.subject.form.classes or not self.is_calibrated:
            return None
        try:
            samples = self.seen, self._judged(self.later)
        except Unsearchable:
            return None
        sizes = []
        for rows in samples:
            outcomes, predicted = np.abs(self.outcomes(rows)), np.abs(self.predictions(rows))
            # One huge loss moves only the mean, and shorter exposures move only the median.
            median = np.median(outcomes[outcomes > 0])
            sizes.append([mean(outcomes, rows.weights), median, mean(predicted, rows.weights)])
        *actual, expected = np.abs(np.diff(np.log(np.maximum(sizes, 1e-300)), axis=0)[0])
        return samples[1] if min(actual) >= np.log(NEW_UNIT) and expected < np.log(2) else None

    @cached_property
    def judged(self) -> Rows:
        """The later rows if they can judge the model, and else the others."""
        with suppress(Unsearchable):
            return self.unseen
        return self.seen

    @cached_property
    def has_copies(self) -> bool:
        """Whether more later rows equal an earlier one than the earlier ones' own duplicates account for."""
        built, later = self.built, self.later
        usual = float(built.is_copy.mean())
        limit = usual + 0.02 + 4 * np.sqrt(usual / len(later))
        # Rows that were repeated before they were split show on both sides, but detailed rows are not equal by chance.
        counts = (np.unique(built.points[name], return_counts=True)[1] for name in self.subject.features)
        if built.total * np.prod([((each / len(built)) ** 2).sum() for each in counts]) < 1e-3:
            limit = min(limit, 0.2)
        return bool(later.is_copy.mean() > limit and later.is_copy.sum() >= LEAST_ROWS)

    def outcomes(self, rows: Rows) -> Floats:
        assert rows.truth is not None
        return np.asarray(rows.truth[:, self.column] / rows.exposures)

    def predictions(self, rows: Rows) -> Floats:
        return rows.predictions[:, self.column]

    @property
    def is_calibrated(self) -> bool:
        """Whether its predictions claim to be on the target's scale."""
        return not self.subject.model.scores

    @cached_property
    def link(self) -> Link:
        model = self.subject.model
        if model.classifier:
            return "logit"
        if model.link != "log" and not self.subject.form.rates:
            return "identity"
        samples = [rows for rows in (self.built, self.later_rows) if rows is not None and rows.truth is not None]
        is_negative = any((self.outcomes(rows) < 0).any() for rows in samples)
        return "identity" if is_negative or self._mean_prediction <= 0 else "log"

    @cached_property
    def _mean_prediction(self) -> float:
        return float(self.predictions(self.earlier).mean())

    def on_link(self, predictions: Floats) -> Floats:
        """A forest predicts 0 and 1, so predictions are held off those by a fiftieth of the mean's distance."""
        if self.link == "identity" or not self.is_calibrated:
            return predictions * self.subject.model.sign
        usual = self._mean_prediction
        if self.link == "log":
            return np.log(np.maximum(predictions, usual / 1000))
        least = max(min(usual, 1 - usual) / 50, 1e-9)
        held = np.clip(predictions, least, 1 - least)
        return np.log(held / (1 - held))

    def margins(self, rows: Rows) -> Floats:
        return self.on_link(self.predictions(rows))

    def fit(self, rows: Rows, *terms: Floats) -> Regression:
        """Of the outcomes on some terms, by default the margin."""
        return regress([*terms] or [self.margins(rows)], self.outcomes(rows), rows.weights, self.link)

    @cached_property
    def spread(self) -> float:
        """The standard deviation of the margin."""
        return deviation(self.margins(self.earlier), self.earlier.weights)

    @cached_property
    def profiles(self) -> dict[str, MeanEffect]:
        """Of the features that the model uses."""
        return {
            name: MeanEffect(grid, self.on_link(values[:, :, self.column]).mean(axis=0), self.is_ordered(name))
            for name, (grid, values) in self.caller.responses.items()
            if self.uses(name) and self.spread
        }

    def uses(self, name: str) -> bool:
        """Where that cannot be tried, any feature may be used."""
        try:
            _, values = self.caller.responses[name]
        except (Unsearchable, KeyError):
            return True
        return bool(np.ptp(values, axis=1).max() > rounding_error(self.subject.model.precision, np.abs(values).max()))

    def shuffled(self, rows: Rows, name: str, donors: Rows | None = None) -> tuple[Rows, Rows]:
        """Some of these predicted rows as they are, and each with the feature's value in another of the `donors`."""
        count, donors = min(len(rows), _SHUFFLED_ROWS, max(self.subject.budget // 40, LEAST_SEARCHED)), donors or rows
        some = rows.at(np.arange(count))
        others = donors.frame[name].iloc[(np.arange(count) + 1) % len(donors)].set_axis(some.frame.index)
        with self.caller.spending(count):
            return some, replace(some, predictions=self.subject.model.predict(with_column(some.frame, name, others)))

    # Words.

    def label(self, name: str) -> str:
        """A mark for the column's label, which is filled in afterwards so that a new label recomputes nothing."""
        return f"\x02{name}\x03"

    def value(self, name: str, point: float) -> Value:
        """A point as results store it."""
        if not self.is_ordered(name):
            return json_value(self.levels[name][int(point)])
        if self.subject.kinds[name] == "date":
            return json_value(pd.Timestamp(round(point * 86_400), unit="s"))
        return int(point) if float(point).is_integer() else float(point)

    def text(self, name: str, point: float) -> str:
        value = self.value(name, point)
        if not self.is_number(name):
            return f"“{label(value)}”"
        return str(value).replace("-", "−") if abs(point) < 1e4 and point % 1 == 0 else number(point, 4, trim=True)

    def share(self, share: float) -> str:
        return f"{percent(share)} of {self.subject.share_of}"

    @property
    def outcome_name(self) -> str:
        """What the mean of the outcomes is."""
        form = self.subject.form
        return f"share of class {form.classes[self.column]}" if form.classes else "rate" if form.rates else "mean"

    @property
    def for_class(self) -> str:
        """To follow "predictions", where the spec names no one class."""
        form = self.subject.form
        return f" for class {form.classes[self.column]}" if form.column is None else ""

    def treatment(self, rows: Rows) -> tuple[str, str]:
        """What the model does with these predicted rows: the name of a figure, and its value."""
        decision, predicted = self.subject.decision, self.predictions(rows)
        if decision:
            return f"the share {decision.adverse_outcome}", percent(rows.share(decision.is_adverse(predicted)))
        return f"the mean prediction{self.for_class}", number(float(mean(predicted, rows.weights)))

    def metric(self, rows: Rows) -> tuple[str, float] | None:
        """The label and the value of the main metric on predicted rows; None without enough outcomes."""
        form = self.subject.form
        if rows.truth is None or (is_known := _is_complete(rows.truth)).sum() < _LEAST_OF_A_CLASS:
            return None
        scored = Scored(form, form.sign * rows.predictions, rows.truth, rows.weights / rows.exposures, rows.exposures)
        names = ["auc", "pinball-explained", "expectile-explained", *["deviance-explained"] * form.rates, "r2"]
        found = measure(scored.at(is_known), names)
        return next(((METRICS[name].label, found[name].value) for name in names if name in found), None)

    def metric_change(self, first: Rows, second: Rows) -> str:
        """Such as "the AUC goes from 0.81 to 0.74"; empty where it cannot be measured."""
        before, after = self.metric(first), self.metric(second)
        if not before or not after or before[0] != after[0]:
            return ""
        return f"the {before[0]} goes from {before[1]:.3f} to {after[1]:.3f}".replace("-", "−")

    def stake_in_feature(self, name: str, rows: Rows | None = None) -> Stake:
        """What rests on a feature, by default in the later rows, unless it has lost its values there."""
        varies = self.later_rows is not None and len(np.unique(self.later_rows.points[name])) > 1
        try:
            rows = rows or self.caller.predicted(self.later_rows if self.later_rows and varies else self.built)
            own, mixed = self.shuffled(rows, name)
        except Unsearchable as obstacle:
            return Stake(f"What rests on it could not be measured, since {obstacle.reason}.", _UNMEASURED)
        before, after = self.predictions(own), self.predictions(mixed)
        moves = float(mean(np.abs(before - after), own.weights))
        if decision := self.subject.decision:
            share = own.share(decision.is_adverse(before) != decision.is_adverse(after))
            changes = f"{percent(share)} of decisions change"
        else:
            changes = f"predictions{self.for_class} move by {number(moves, 2)} on average"
        effects = ", and ".join(filter(None, [changes, self.metric_change(own, mixed)]))
        return Stake(f"With {self.label(name)} shuffled in {own.extent}, {effects}.", self.sized(moves))

    def sized(self, error: float) -> float:
        """A mean error in the predictions, over their standard deviation."""
        return abs(error) / (deviation(self.predictions(self.earlier), self.earlier.weights) or 1)

    def stake_between_samples(self, names: list[str], share: float) -> Stake:
        """For a fault in these features that touches this share of the later rows."""
        try:
            built, later = self.earlier, self.caller.predicted(self.later)
        except Unsearchable as obstacle:
            return Stake(f"Its cost could not be measured, since {obstacle.reason}.", _UNMEASURED)
        (figure, before), (_, after) = self.treatment(built), self.treatment(later)
        effects = filter(None, [f"{figure} goes from {before} to {after}", self.metric_change(built, later)])
        size = share * sum(self.stake_in_feature(name, built).size for name in names)
        text = f"From {built.extent} to {later.extent}, {', and '.join(effects)}."
        with suppress(Unsearchable):  # wrong values can move predictions much farther than shuffled ones
            pairs = [self.shuffled(later, name, built) for name in names]
            shifts = [mean(self.predictions(own) - self.predictions(mended), own.weights) for own, mended in pairs]
            size = max(size, self.sized(float(np.abs(shifts).sum())))
            if len(names) == 1:  # the samples may differ in much else
                shift = number(float(shifts[0]), 2, signed=True)
                text += f" This column’s change alone moves the mean prediction by {shift}."
        return Stake(text, size)

    def by_feature(self, rows: Rows, name: str, series: Mapping[str, Floats], bins: Ints | None = None) -> Proof:
        """The mean of each series, in the feature's commonest levels or its bins."""
        bins, points = self.bins(rows, name, _SHOWN_BINS) if bins is None else bins, rows.points[name]
        counts = np.bincount(bins)
        shown = [code for code in commonest(bins, _SHOWN_BINS + 2) if counts[code] >= LEAST_ROWS]
        shown.sort(key=lambda code: code == 0)
        middles = [np.sort(points[bins == code])[counts[code] // 2] for code in shown]
        at = [None if np.isnan(middle) else self.value(name, middle) for middle in middles]
        means = {key: bin_means(bins, values, rows.weights)[shown].tolist() for key, values in series.items()}
        title = f"The {self.outcome_name} by {self.label(name)}, in {rows.name}"
        return Proof(title=title, feature=name, at=at, value_label=self.outcome_name, series=means)

    def against_outcomes(self, rows: Rows, name: str, bins: Ints | None = None) -> Proof:
        series = "Predicted" if self.is_calibrated else "Implied by the scores"
        predicted = self.predictions(rows) if self.is_calibrated else self.fit(rows).fitted
        return self.by_feature(rows, name, {series: predicted, "Actual": self.outcomes(rows)}, bins)

    def by_column(self, title: str, value_label: str, series: str, values: Mapping[str, float]) -> Proof:
        return table(title, list(map(self.label, values)), value_label, {series: list(values.values())})

    def by_sample(self, title: str, value_label: str, series: dict[str, list[float]]) -> Proof:
        return table(title, [self.built.name, self.later.name], value_label, series)

    def finding(self, severity: Severity, headline: str, stake: Stake | None = None, **fields: Any) -> Caveat:
        """The stake is by default what rests on the feature. `fields` hold at least the message and the advice."""
        stake = stake or self.stake_in_feature(fields["features"][0])
        fields["numbers"] = fields.get("numbers", {}) | {"stake": round(stake.size, 3)}
        fields |= {"code": "", "model": self.subject.model.name}  # the search adds its code
        return Caveat(severity=severity, headline=headline, stake=stake.text, **fields)

    def later_finding(self, severity: Severity, headline: str, stake: Stake, **fields: Any) -> Caveat:
        return self.finding(severity, headline, stake, sample=self.later.sample, **fields)


def table(title: str, at: list[str], value_label: str, series: dict[str, list[float]]) -> Proof:
    return Proof(title=title, at=[*at], value_label=value_label, series=series)


Finder = Callable[[Case], Iterator[Caveat]]
Extent = Literal["once", "samples", "classes"]  # for each later sample, or for each of those and each class

SEARCHES: dict[str, tuple[Finder, Extent]] = {}  # in the order in which they spend the budget


def searches(code: str, extent: Extent) -> Callable[[Finder], Finder]:
    """Marks the search for a finding. Its title and its consequences stand in `review.findings.FINDINGS`."""
    return lambda find: SEARCHES.setdefault(code, (find, extent))[0]

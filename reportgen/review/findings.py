"""The caveats about the model and the data."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reportgen.core.numbers import counted, listing, number, told_apart
from reportgen.review.gaps import (
    CAVEAT,
    GAP_CAVEAT,
    gap_sentence,
    moved_features,
    prediction_has_moved,
    shift_sentence,
    significance_level,
    standing_out,
)
from reportgen.review.performance import aim_text, results_in, rows_text
from reportgen.review.rules import Rule
from reportgen.review.wording import Phrasing, Precision, isolated
from reportgen.schema.gaps import DisparityResult, DriftResult
from reportgen.schema.performance import Measurement
from reportgen.schema.records import Caveat, Performance
from reportgen.schema.results import Results
from reportgen.stats.metrics import METRICS

_ROUNDING = 1e-6


class AuthorsFinding(Rule):
    code = "own-finding"
    about = "model"
    title = "A finding of the author’s"
    factual = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for own in results.audit.findings:
            duties = [f"Owner: {isolated(own.owner)}." if own.owner else "", f"Due by {own.due}." if own.due else ""]
            yield self.caveat(own.severity, own.text or "", " ".join(filter(None, duties)), headline=own.title)


class NondeterministicModel(Rule):
    code = "nondeterministic-model"
    about = "model"
    title = "The model does not repeat itself"
    factual = True
    for_the_author = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for model in results.models:
            if model.repeat_gap:
                yield self.caveat(
                    "serious",
                    f"Called twice on the same rows, it gave predictions up to {number(model.repeat_gap)} apart.",
                    "No number about it is exact or can be reproduced. Fix its random seed and build again.",
                    model=model.name,
                    numbers={"gap": model.repeat_gap},
                )


class WorseThanConstant(Rule):
    code = "worse-than-constant"
    about = "model"
    title = "Worse than a constant"
    for_the_author = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for model in results.models:
            if model.performance is None:
                continue
            name, own, constant = _deciding_metric(model.performance)
            excess = constant - own if name == "AUC" else own - constant
            if not constant or excess <= _ROUNDING * constant:
                continue
            own_text, constant_text = told_apart(own, constant)
            label = name.lower() if name.endswith("loss") else name
            message = (
                f"It predicts {say.feature(results.data.target_label or '')} worse than one value for every row would: "
                f"its {label} is {own_text}, against {constant_text}, on {counted(model.performance.rows, 'row')}."
            )
            auc = model.performance.metrics.get("AUC", 0)
            if auc > 0.5:
                message += f" It ranks the rows better than chance (AUC {number(auc)}), so its probabilities are off."
                advice = "Do not read its outputs as probabilities until it is calibrated on such rows."
            else:
                advice = (
                    "Check that it is the right model, with the right inputs, classes and scale, before reading on."
                )
                if name in ("Poisson deviance", "RMSE"):
                    advice += f" If it predicts a quantile, not a mean, set models.{model.name}.quantile."
            yield self.caveat(
                "serious", message, advice, model=model.name, numbers={"model": own, "constant": constant}
            )

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        measured = all(results.model_named[name].performance for name in models)
        return None if measured else "a model could not be scored, for want of a target or of a holdout"


def _deciding_metric(performance: Performance) -> tuple[str, float, float]:
    """The name of the first of these that both have, with the model's and the constant's value."""
    own: Mapping[str, Any] = performance.metrics
    constant: Mapping[str, Any] = performance.constant
    for name in ("Pinball loss", "Expectile loss", "Poisson deviance", "RMSE", "Brier score", "AUC"):
        if name in own and name in constant:
            return name, own[name], constant[name]
    return "", 0.0, 0.0


class PerformanceDrop(Rule):
    code = "performance-drop"
    about = "model"
    title = "Worse on a later sample"

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        told = set()
        for result in results_in(results):
            for change in result.sample_changes:
                if not change.dropped or (change.model, change.against, change.sample) in told:
                    continue
                told.add((change.model, change.against, change.sample))
                before = result.metrics_of(change.model, change.against)[change.metric]
                after = result.metrics_of(change.model, change.sample)[change.metric]
                precision = Precision.of([before, after])
                first, later = isolated(change.against), isolated(change.sample or "")
                message = (
                    f"The {METRICS[change.metric].label} of {say.model(change.model)} falls from "
                    f"{precision.text(before.value)} on {first} to {precision.text(after.value)} on {later}, "
                    f"a change of {precision.with_interval(change, signed=True)}."
                )
                advice = f"It may fit {first} too closely, or the rows may have changed. Judge it by {later}."
                numbers = {"before": before.value, "after": after.value}
                yield self.caveat("warning", message, advice, model=change.model, numbers=numbers)

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        followed = {change.model for result in results_in(results) for change in result.sample_changes}
        return None if followed >= set(models) else "a model’s performance was not compared on two samples of new rows"


class Miscalibrated(Rule):
    code = "miscalibrated"
    about = "model"
    title = "Predictions too high or too low"

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for entry in _judged(results):
            bands = [band for band in entry.bands if band.miscalibrated]
            if entry.overall.miscalibrated:
                band, where = entry.overall, ""
            elif bands:
                band = max(bands, key=lambda band: abs(band.actual.value - band.predicted))
                where = f" in band {entry.bands.index(band) + 1} of {len(entry.bands)}, counted from its lowest"
            else:
                continue
            precision = Precision.of([band.predicted, band.actual])
            aim = aim_text(results.model_named[entry.model])
            actual = "an actual" if aim == "mean" else f"an actual {aim} of"
            message = (
                f"On {rows_text(entry)}, {say.model(entry.model)} predicts too "
                f"{'high' if band.predicted > band.actual.value else 'low'}{where}: "
                f"{precision.text(band.predicted)} on average, "
                f"against {actual} {precision.with_interval(band.actual)}."
            )
            advice = "It may still rank the rows well, but recalibrate it before taking its predictions at face value."
            numbers = {"predicted": band.predicted, "actual": band.actual.value}
            yield self.caveat("warning", message, advice, model=entry.model, numbers=numbers)

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        if results.output.kind == "score":
            return "scores are not on the target’s scale"
        if {entry.model for entry in _judged(results)} >= set(models):
            return None
        return "a model’s performance was not measured apart from its training rows, as holdout would allow"


def _judged(results: Results) -> list[Measurement]:
    """One for each model and sample. On its training rows a sound model looks too cautious, so those are left out.

    A saved model does not tell its training rows, so the first of several samples is taken to hold them.
    """
    first_samples = {result.samples[0] for result in results_in(results) if len(result.samples) > 1}
    doubtful = first_samples | {None} if first_samples else set()
    measurements = (entry for result in results_in(results) for entry in result.measurements)
    judged = (
        entry
        for entry in measurements
        if entry.trained_rows == 0 or (entry.trained_rows is None and entry.sample not in doubtful)
    )
    return list({(entry.model, entry.sample): entry for entry in judged}.values())


class GroupGap(Rule):
    code = GAP_CAVEAT
    about = "model"
    title = "A gap between groups"

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        level = significance_level(results)
        gaps = [(result, group) for result in _disparities(results) for group in standing_out(result, level)[:1]]
        # The first page tells only the first, which is the audited model's clearest.
        gaps.sort(key=lambda gap: (gap[0].model != results.models[0].name, -gap[1].least_gap))
        for result, group in gaps:
            message = gap_sentence(result, group, say)
            if result.sample:
                message += f" That is in the sample {isolated(result.sample)}."
            advice = "Ask whether the features that make the gap are acceptable grounds for it."
            yield self.caveat("warning", message, advice, model=result.model, numbers={"gap": group.gap})

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        compared = {result.model for result in _disparities(results) if result.compared()}
        return None if compared >= set(models) else "no groups were compared for a model"


def _disparities(results: Results) -> list[DisparityResult]:
    return [result for result in results.comparisons if isinstance(result, DisparityResult)]


class Drift(Rule):
    code = CAVEAT
    about = "data"
    title = "A shift between samples"

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        level = significance_level(results)
        for result in _drifts(results):
            moved = moved_features(result, say, "large")
            if prediction_has_moved(result, level):
                message = shift_sentence(result, say)
            elif moved:
                message = (
                    f"From {isolated(result.from_)} to {isolated(result.to)}, {say.features(moved, 3)} moved enough "
                    "to affect the predictions, though as a whole they show no large and clear shift."
                )
            else:
                continue
            advice = f"Check the data, and that the model still performs in {isolated(result.to)}."
            yield self.caveat("warning", message, advice, model=result.model, numbers={"gap": result.gap})

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        compared = {result.model for result in _drifts(results)}
        return None if compared >= set(models) else "no samples were compared for a model"


def _drifts(results: Results) -> list[DriftResult]:
    return [result for result in results.comparisons if isinstance(result, DriftResult)]


class OpenAssumption(Rule):
    code = "assumption"
    about = "model"
    title = "An assumption to confirm"
    for_the_author = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for assumption in results.data.assumptions:
            yield self.caveat("warning", assumption.message, assumption.advice)
        for model in results.models:
            for assumption in model.assumptions:
                yield self.caveat("warning", assumption.message, assumption.advice, model=model.name)


class VersionMismatch(Rule):
    code = "version-mismatch"
    about = "model"
    title = "Saved with another library version"
    factual = True
    for_the_author = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        reconciled = {record.model for record in results.reconciliations}
        for model in results.models:
            for package, (saved, installed) in model.version_mismatches.items():
                message = f"It was saved with {package} {saved} and is run here with {installed}."
                if model.name in reconciled:
                    yield self.caveat("note", message, "It gives the recorded scores all the same.", model=model.name)
                else:
                    advice = f"Its predictions may differ from those in use. Build with {package} {saved}."
                    yield self.caveat("warning", message, advice, model=model.name)


class UnseenLevel(Rule):
    code = "unseen-level"
    about = "data"
    title = "Levels that the model never saw"
    factual = True
    for_the_author = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for model in results.models:
            unseen = model.unseen_levels
            if unseen:
                counts = {name: model.unseen_counts.get(name, len(levels)) for name, levels in unseen.items()}
                listed = "; ".join(
                    f"{say.feature(name)}: {_some_of(levels, counts[name])}" for name, levels in unseen.items()
                )
                yield self.caveat(
                    "warning",
                    f"These levels occur here but were not in its training data. {listed}.",
                    "Check their spelling. The model has learned nothing about them.",
                    model=model.name,
                    features=list(unseen),
                    numbers=counts,
                )

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        untold = [feature for name in models for feature in results.model_named[name].levels_untold]
        return f"a model does not tell which levels of {untold[0]} it was trained on" if untold else None


def _some_of(levels: list[str], count: int) -> str:
    if not levels:
        return counted(count, "rare level")
    return listing(levels) if count == len(levels) else f"{', '.join(levels[:5])} and {count - len(levels[:5]):,} more"


class ConstraintViolated(Rule):
    code = "constraint-violated"
    about = "data"
    title = "A constraint is broken"
    factual = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for constraint in results.constraints:
            features = [name for name in constraint.features if name in results.feature_named]
            rows = counted(constraint.violations, "row")
            if constraint.violations:
                yield self.caveat(
                    "warning",
                    f"The data break “{constraint.expression}” in {rows} of {results.data.rows:,}, "
                    f"first in row {constraint.first_row}.",
                    "Either those rows or the constraint are wrong. Find out which.",
                    features=features,
                    numbers={"rows": constraint.violations, "first_row": constraint.first_row or 0},
                )
            verb = "does" if constraint.violations == 1 else "do"
            for instance in results.instances:
                if constraint.expression in instance.broken_constraints:
                    yield self.caveat(
                        "warning",
                        f"It breaks “{constraint.expression}”, as {rows} of the data {verb}.",
                        "Check its values before relying on the prediction.",
                        instance=instance.name,
                        features=features,
                        numbers={"rows": constraint.violations},
                    )

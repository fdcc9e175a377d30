"""The findings that the results alone show, and the table of all findings."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from reportgen.core.numbers import counted, listing, number, percent, told_apart
from reportgen.review.gaps import (
    gap_sentence,
    is_first_of_its_samples,
    moved_features,
    moved_segments,
    prediction_has_moved,
    pushes_sentence,
    shift_sentence,
    significance_level,
    standing_out,
    when_moved,
)
from reportgen.review.performance import aim_text, results_in, rows_text
from reportgen.review.rules import Rule, caveat
from reportgen.review.wording import Phrasing, Precision, isolated, rate
from reportgen.schema.base import Comparison
from reportgen.schema.gaps import DisparityResult, DriftResult, Outcomes
from reportgen.schema.performance import Measurement, PerformanceResult
from reportgen.schema.records import Caveat, Performance, Proof
from reportgen.schema.results import Results
from reportgen.stats.metrics import METRICS

_ROUNDING = 1e-6


def _place(result: Comparison, results: Results) -> int:
    return next(place for place, other in enumerate(results.comparisons) if other is result)


def _table(title: str, figure: str, values: Mapping[str, float]) -> Proof:
    return Proof(title=title, at=list(values), value_label=figure, series={figure: list(values.values())})


def _the(model: str, say: Phrasing) -> str:
    """To start a headline."""
    return say.model(model) if len(say.results.models) > 1 else "The model"


def _authors_finding(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for own in results.audit.findings:
        duties = [f"Owner: {isolated(own.owner)}." if own.owner else "", f"Due by {own.due}." if own.due else ""]
        yield caveat(own.severity, own.text or "", " ".join(filter(None, duties)), headline=own.title)


def _nondeterministic_model(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for model in results.models:
        if model.repeat_gap:
            yield caveat(
                "serious",
                f"Called twice on the same rows, it gave predictions up to {number(model.repeat_gap)} apart.",
                "No number about it is exact or can be reproduced. Fix its random seed and build again.",
                model=model.name,
                headline=f"{_the(model.name, say)} gives other predictions each time that it is called",
                stake=f"A row’s prediction can move by {number(model.repeat_gap)} through chance alone.",
                numbers={"gap": model.repeat_gap},
                proof=_table("Two calls on the same rows", "Prediction", {"Largest difference": model.repeat_gap}),
            )


def _worse_than_constant(results: Results, say: Phrasing) -> Iterator[Caveat]:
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
            advice = "Check that it is the right model, with the right inputs, classes and scale, before reading on."
            if name in ("Poisson deviance", "RMSE"):
                advice += f" If it predicts a quantile, not a mean, set models.{model.name}.quantile."
        yield caveat(
            "serious",
            message,
            advice,
            model=model.name,
            headline=f"{_the(model.name, say)} does worse than one value for every row would",
            stake=f"Its {label} is {percent(excess / constant)} worse than with no model at all.",
            numbers={"model": own, "constant": constant},
            proof=_table("The model against a constant", name, {"The model": own, "The best constant": constant}),
        )


def _worse_than_constant_obstacle(results: Results, models: Sequence[str]) -> str | None:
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


def _performance_drop(results: Results, say: Phrasing) -> Iterator[Caveat]:
    told = set()
    for result in results_in(results):
        for change in result.sample_changes:
            if not change.dropped or (change.model, change.against, change.sample) in told:
                continue
            # Every model scores better on the rows that it learnt from, so that alone is no finding.
            may_be_seen = result.measurement(change.model, change.against).trained_rows != 0
            is_optimism = may_be_seen and results.built_on in (None, change.against)
            entry = result.measurement(change.model, change.sample)
            if is_optimism and not any(band.miscalibrated for band in (entry.overall, *entry.bands)):
                continue
            told.add((change.model, change.against, change.sample))
            before = result.metrics_of(change.model, change.against)[change.metric]
            after = result.metrics_of(change.model, change.sample)[change.metric]
            precision, label = Precision.of([before, after]), METRICS[change.metric].label
            first, later = isolated(change.against), isolated(change.sample or "")
            yield caveat(
                "warning",
                f"The {label} of {say.model(change.model)} falls from {precision.text(before.value)} on {first} to "
                f"{precision.text(after.value)} on {later}.",
                f"Look for what has changed in the rows, and judge the model by {later}.",
                model=change.model,
                sample=change.sample,
                comparison=_place(result, results),
                headline=f"{_the(change.model, say)} predicts worse on {later} than on {first}",
                stake=f"Its {label} changes by {precision.with_interval(change, signed=True)}.",
                numbers={"before": before.value, "after": after.value},
            )


def _performance_drop_obstacle(results: Results, models: Sequence[str]) -> str | None:
    followed = {change.model for result in results_in(results) for change in result.sample_changes}
    return None if followed >= set(models) else "a model’s performance was not compared on two samples of new rows"


def _miscalibrated(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for result, entry in _judged(results):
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
        side = "high" if band.predicted > band.actual.value else "low"
        message = (
            f"On {rows_text(entry)}, {say.model(entry.model)} predicts too {side}{where}: "
            f"{precision.text(band.predicted)} on average, "
            f"against {actual} {precision.with_interval(band.actual)}."
        )
        advice = "It may still rank the rows well, but recalibrate it before taking its predictions at face value."
        rows = " for some rows" if where else ""
        yield caveat(
            "warning",
            message,
            advice,
            model=entry.model,
            sample=entry.sample,
            comparison=_place(result, results),
            headline=f"{_the(entry.model, say)} predicts too {side}{rows} in {isolated(entry.sample or 'the data')}",
            stake=f"It is off by {precision.text(abs(band.predicted - band.actual.value))} on average, over "
            f"{counted(band.rows, 'row')}.",
            numbers={"predicted": band.predicted, "actual": band.actual.value},
        )


def _miscalibrated_obstacle(results: Results, models: Sequence[str]) -> str | None:
    if results.output.kind == "score":
        return "scores are not on the target’s scale"
    judged = {entry.model for _, entry in _judged(results)}
    if any(search.code == "miscalibrated" and search.obstacle is None for search in results.searches):
        judged.add(results.models[0].name)
    if judged >= set(models):
        return None
    return "a model’s performance was not measured apart from its training rows, as holdout would allow"


def _judged(results: Results) -> list[tuple[PerformanceResult, Measurement]]:
    """One for each model and sample. On its training rows a sound model looks too cautious, so those are left out.

    A saved model does not tell its training rows, so the first of several samples is taken to hold them.
    """
    first_samples = {result.samples[0] for result in results_in(results) if len(result.samples) > 1}
    doubtful = first_samples | {None} if first_samples else set()
    judged: dict[tuple[str, str | None], tuple[PerformanceResult, Measurement]] = {}
    for result in results_in(results):
        for entry in result.measurements:
            if entry.trained_rows == 0 or (entry.trained_rows is None and entry.sample not in doubtful):
                judged.setdefault((entry.model, entry.sample), (result, entry))
    return list(judged.values())


def _stake_in_gap(own: Outcomes, other: Outcomes, say: Phrasing) -> str:
    rows, decision = counted(own.rows, "row"), say.results.decision
    if decision and own.adverse_rate is not None and other.adverse_rate is not None:
        share = f"The share {isolated(decision.adverse_outcome)}"
        return f"{share} is {rate(own.adverse_rate)} over {rows}, against {rate(other.adverse_rate)}."
    return f"The mean prediction differs by {number(abs((own.mean or 0) - (other.mean or 0)), 2)}, over {rows}."


def _group_gap(results: Results, say: Phrasing) -> Iterator[Caveat]:
    level = significance_level(results)
    gaps = [(result, group) for result in _disparities(results) for group in standing_out(result, level)[:1]]
    # The first page tells only the first, which is the audited model's clearest.
    gaps.sort(key=lambda gap: (gap[0].model != results.models[0].name, -gap[1].least_gap))
    for result, group in gaps:
        where = f" That is in the sample {isolated(result.sample)}." if result.sample else ""
        yield caveat(
            "warning",
            gap_sentence(result, group, say) + where,
            "Ask whether the features that make the gap are acceptable grounds for it.",
            model=result.model,
            features=result.by_columns,
            sample=result.sample,
            comparison=_place(result, results),
            headline=f"{_the(result.model, say)} treats rows differently by {isolated(result.by_label)}",
            stake=gap_sentence(result, group, say),
            numbers={"gap": group.gap},
        )


def _group_gap_obstacle(results: Results, models: Sequence[str]) -> str | None:
    compared = {result.model for result in _disparities(results) if result.compared()}
    return None if compared >= set(models) else "no groups were compared for a model"


def _disparities(results: Results) -> list[DisparityResult]:
    return [result for result in results.comparisons if isinstance(result, DisparityResult)]


def _drift(results: Results, say: Phrasing) -> Iterator[Caveat]:
    level = significance_level(results)
    for result in _drifts(results):
        moved, later = moved_features(result, say, "large"), isolated(result.to)
        has_moved, segments = prediction_has_moved(result, level), moved_segments(result).get(None)
        if (has_moved or moved) and not is_first_of_its_samples(result, results):
            continue
        stake = _stake_in_gap(result.later, result.earlier, say)
        if has_moved:
            what = f"The predictions{f', and {say.features(moved, 3)},' if moved else ''} have"
            message = shift_sentence(result, say)
        elif moved:
            what = f"{say.features(moved, 3)} {'have' if moved[1:] else 'has'}"
            message = (
                f"From {isolated(result.from_)} to {later}, {say.features(moved, 3)} moved enough to affect the "
                "predictions, though as a whole they show no large and clear shift."
            )
            stake = pushes_sentence(result, moved, say)
        elif segments:
            what = "Some of the predictions have"
            message = "As a whole they show no large and clear shift."
            stake = f"In all of {later}, t{stake[1:]}"
        else:
            continue
        if segments:
            message += f" They moved {when_moved(result, segments)}."
        yield caveat(
            "warning",
            message,
            f"Check the data, and that the model still performs in {later}.",
            model=result.model,
            features=moved,
            sample=result.to,
            comparison=_place(result, results),
            headline=f"{what} shifted from {isolated(result.from_)} to {later}",
            stake=stake,
            numbers={"gap": result.gap},
        )


def _drift_obstacle(results: Results, models: Sequence[str]) -> str | None:
    compared = {result.model for result in _drifts(results)}
    return None if compared >= set(models) else "no samples were compared for a model"


def _drifts(results: Results) -> list[DriftResult]:
    return [result for result in results.comparisons if isinstance(result, DriftResult)]


def _open_assumption(results: Results, say: Phrasing) -> Iterator[Caveat]:
    owners = [(None, results.data.assumptions), *((model.name, model.assumptions) for model in results.models)]
    for model, assumptions in owners:
        for assumption in assumptions:
            yield caveat(
                "warning",
                assumption.message,
                assumption.advice,
                model=model,
                headline=f"{say.model(model) if model else 'The data'} could be read in more than one way",
                stake="If the reading is wrong, so are the numbers that rest on it.",
            )


def _version_mismatch(results: Results, say: Phrasing) -> Iterator[Caveat]:
    reconciled = {record.model for record in results.reconciliations}
    for model in results.models:
        for package, (saved, installed) in model.version_mismatches.items():
            message = f"It was saved with {package} {saved} and is run here with {installed}."
            fields = {"model": model.name, "headline": f"{_the(model.name, say)} was saved with another {package}"}
            if model.name in reconciled:
                yield caveat("note", message, "It gives the recorded scores all the same.", **fields)
            else:
                stake = "Its predictions here may differ from those in use."
                yield caveat("warning", message, f"Build with {package} {saved}.", stake=stake, **fields)


def _unseen_level(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for model in results.models:
        unseen = model.unseen_levels
        if unseen:
            counts = {name: model.unseen_counts.get(name, len(levels)) for name, levels in unseen.items()}
            listed = "; ".join(
                f"{say.feature(name)}: {_some_of(levels, counts[name])}" for name, levels in unseen.items()
            )
            yield caveat(
                "warning",
                f"These levels occur here but were not in its training data. {listed}.",
                "Check their spelling. The model has learned nothing about them.",
                model=model.name,
                features=list(unseen),
                headline=f"{say.features(unseen, 3)} {'have' if len(unseen) > 1 else 'has'} levels that "
                f"{say.model(model.name) if len(results.models) > 1 else 'the model'} never saw",
                stake="For those rows, the prediction rests on whatever the model does with an unknown level.",
                numbers=counts,
                proof=_table("Unseen levels", "Levels", {say.feature(name): count for name, count in counts.items()}),
            )


def _unseen_level_obstacle(results: Results, models: Sequence[str]) -> str | None:
    untold = [feature for name in models for feature in results.model_named[name].levels_untold]
    return f"a model does not tell which levels of {untold[0]} it was trained on" if untold else None


def _some_of(levels: list[str], count: int) -> str:
    if not levels:
        return counted(count, "rare level")
    return listing(levels) if count == len(levels) else f"{', '.join(levels[:5])} and {count - len(levels[:5]):,} more"


def _constraint_violated(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for constraint in results.constraints:
        features = [name for name in constraint.features if name in results.feature_named]
        rows = counted(constraint.violations, "row")
        if constraint.violations:
            yield caveat(
                "warning",
                f"The data break “{constraint.expression}” in {rows} of {results.data.rows:,}, "
                f"first in row {constraint.first_row}.",
                "Either those rows or the constraint are wrong. Find out which.",
                features=features,
                headline=f"The data break the constraint “{constraint.expression}”",
                stake=f"It touches {percent(constraint.violations / results.data.rows)} of the rows.",
                numbers={"rows": constraint.violations, "first_row": constraint.first_row or 0},
                proof=_table(
                    constraint.expression, "Rows", {"Break it": constraint.violations, "All": results.data.rows}
                ),
            )
        verb = "does" if constraint.violations == 1 else "do"
        for instance in results.instances:
            if constraint.expression in instance.broken_constraints:
                yield caveat(
                    "warning",
                    f"It breaks “{constraint.expression}”, as {rows} of the data {verb}.",
                    "Check its values before relying on the prediction.",
                    instance=instance.name,
                    features=features,
                    numbers={"rows": constraint.violations},
                )


_ERRORS = ("worse-than-constant", "performance-drop", "miscalibrated")
_OF_CHANGED_DATA = (*_ERRORS, "overfit", "weak-segment", "drift")
_cause_in_data = partial(Rule, about="data", blames_features=True, follows_features=True)
_cause_in_model = partial(Rule, about="model", blames_features=True, follows_features=True)
_of_model = partial(Rule, about="model")

# A cause stands before its consequences: the data, then one feature, then overfit, then segments, then the mean error.
FINDINGS = [
    _of_model(
        "nondeterministic-model",
        "The model does not repeat itself",
        _nondeterministic_model,
        factual=True,
        for_the_author=True,
    ),
    _cause_in_model("identifier", "An identifier as a feature", leads_to=("overfit", "performance-drop")),
    _cause_in_data("leak", "A feature gives the target away"),
    Rule("shared-rows", "Later rows that the model has seen", about="data"),
    _cause_in_data("swapped-columns", "Two columns changed places", leads_to=_OF_CHANGED_DATA),
    _cause_in_data("broken-feed", "A column broke", leads_to=_OF_CHANGED_DATA),
    _cause_in_data("placeholder-value", "A code among the amounts"),
    _of_model("protected-input", "A protected column as a feature"),
    _of_model("proxy", "A stand-in for a protected column"),
    _cause_in_model("cliff", "A jump that the outcomes lack", leads_to=_ERRORS),
    _cause_in_model("wrong-direction", "An effect the wrong way round", leads_to=(*_ERRORS, "weak-segment")),
    _cause_in_model("changed-relation", "A relation that has changed", leads_to=(*_ERRORS, "overfit", "weak-segment")),
    _of_model("overfit", "Noise learnt as signal", leads_to=(*_ERRORS, "jagged", "weak-segment")),
    _cause_in_model("jagged", "An effect that zigzags", leads_to=_ERRORS),
    _of_model("weak-segment", "A segment that is predicted badly", follows_features=True, leads_to=_ERRORS[1:]),
    _of_model(
        "worse-than-constant",
        "Worse than a constant",
        _worse_than_constant,
        _worse_than_constant_obstacle,
        for_the_author=True,
        leads_to=_ERRORS[1:],
    ),
    _of_model(
        "performance-drop",
        "Worse on a later sample",
        _performance_drop,
        _performance_drop_obstacle,
        leads_to=["miscalibrated"],
    ),
    _of_model("miscalibrated", "Predictions too high or too low", _miscalibrated, _miscalibrated_obstacle),
    _of_model("group-gap", "A gap between groups", _group_gap, _group_gap_obstacle),
    Rule("drift", "A shift between samples", _drift, _drift_obstacle, about="data"),
    _of_model("assumption", "An assumption to confirm", _open_assumption, for_the_author=True),
    _of_model(
        "version-mismatch", "Saved with another library version", _version_mismatch, factual=True, for_the_author=True
    ),
    Rule(
        "unseen-level",
        "Levels that the model never saw",
        _unseen_level,
        _unseen_level_obstacle,
        about="data",
        factual=True,
        for_the_author=True,
        follows_features=True,
    ),
    Rule(
        "constraint-violated",
        "A constraint is broken",
        _constraint_violated,
        about="data",
        factual=True,
    ),
    _of_model("needless-complexity", "More features than it needs"),
    _of_model("own-finding", "A finding of the author’s", _authors_finding, factual=True),
]

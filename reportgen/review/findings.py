"""Every kind of finding, with the rules for those that the results alone show.

A cause stands before its consequences: the data, then one feature, then overfit, then segments, then the mean error.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from reportgen.core.numbers import agreeing, counted, listing, number, percent, told_apart
from reportgen.review import gaps
from reportgen.review.performance import aim_text, rows_text
from reportgen.review.rules import Rule, caveat, rule_in
from reportgen.review.wording import Phrasing, Precision, isolated, rate
from reportgen.schema.base import picked
from reportgen.schema.gaps import DisparityResult, DriftResult
from reportgen.schema.performance import Measurement, PerformanceResult
from reportgen.schema.records import Caveat, Proof
from reportgen.schema.results import Results
from reportgen.stats.metrics import METRICS

_ROUNDING = 1e-6
# A model is held to a constant by the first of these that both have.
_DECIDING = ("Pinball loss", "Expectile loss", "Poisson deviance", "RMSE", "Brier score", "AUC")
_ERRORS = ("worse-than-constant", "performance-drop", "miscalibrated")
_OF_CHANGED_DATA = (*_ERRORS, "overfit", "weak-segment", "drift")

FINDINGS: list[Rule] = []
_of_model = partial(rule_in, FINDINGS, about="model")
_of_data = partial(rule_in, FINDINGS, about="data")
_flaw = partial(Rule, about="model")
_cause_in_data = partial(Rule, about="data", blames_features=True, follows_features=True)
_cause_in_model = partial(Rule, about="model", blames_features=True, follows_features=True)


def _table(title: str, figure: str, values: Mapping[str, float]) -> Proof:
    return Proof(title=title, at=list(values), value_label=figure, series={figure: list(values.values())})


def _the(model: str, say: Phrasing, alone: str = "The model") -> str:
    return say.model(model) if len(say.results.models) > 1 else alone


@_of_model("nondeterministic-model", "The model does not repeat itself", factual=True, for_the_author=True)
def _nondeterministic_model(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for model in results.models:
        if gap := model.repeat_gap:
            yield caveat(
                "serious",
                f"Called twice on the same rows, it gave predictions up to {number(gap)} apart.",
                "No number about it is exact or can be reproduced. Fix its random seed and build again.",
                model=model.name,
                headline=f"{_the(model.name, say)} gives other predictions each time that it is called",
                stake=f"A row’s prediction can move by {number(gap)} through chance alone.",
                numbers={"gap": gap},
                proof=_table("Two calls on the same rows", "Prediction", {"Largest difference": gap}),
            )


FINDINGS += [
    _cause_in_model("identifier", "An identifier as a feature", leads_to=("overfit", "performance-drop")),
    _cause_in_data("leak", "A feature gives the target away"),
    Rule("shared-rows", "Later rows that the model has seen", about="data"),
    _cause_in_data("swapped-columns", "Two columns changed places", leads_to=_OF_CHANGED_DATA),
    _cause_in_data("broken-feed", "A column broke", leads_to=_OF_CHANGED_DATA),
    _cause_in_data("placeholder-value", "A code among the amounts"),
    _flaw("protected-input", "A protected column as a feature"),
    _flaw("proxy", "A stand-in for a protected column"),
    _cause_in_model("cliff", "A jump that the outcomes lack", leads_to=_ERRORS),
    _cause_in_model("wrong-direction", "An effect the wrong way round", leads_to=(*_ERRORS, "weak-segment")),
    _cause_in_model("changed-relation", "A relation that has changed", leads_to=(*_ERRORS, "overfit", "weak-segment")),
    _flaw("overfit", "Noise learnt as signal", leads_to=(*_ERRORS, "jagged", "weak-segment")),
    _cause_in_model("jagged", "An effect that zigzags", leads_to=_ERRORS),
    _flaw("weak-segment", "A segment that is predicted badly", follows_features=True, leads_to=_ERRORS[1:]),
]


@_of_model("worse-than-constant", "Worse than a constant", for_the_author=True, leads_to=_ERRORS[1:])
def _worse_than_constant(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for model, performance in ((model.name, model.performance) for model in results.models if model.performance):
        metrics: Mapping[str, Any] = performance.metrics
        of_constant: Mapping[str, Any] = performance.constant
        name = next((name for name in _DECIDING if name in metrics and name in of_constant), "")
        own, constant = metrics.get(name, 0), of_constant.get(name, 0)
        excess = constant - own if name == "AUC" else own - constant
        if not constant or excess <= _ROUNDING * constant:
            continue
        label = name.lower() if name.endswith("loss") else name
        target = say.feature(results.data.target_label or "")
        figures = f"{', against '.join(told_apart(own, constant))}, on {counted(performance.rows, 'row')}"
        message = f"It predicts {target} worse than one value for every row would: its {label} is {figures}."
        advice = "Check that it is the right model, with the right inputs, classes and scale, before reading on."
        if (auc := metrics.get("AUC", 0)) > 0.5:
            message += f" It ranks the rows better than chance (AUC {number(auc)}), so its probabilities are off."
            advice = "Do not read its outputs as probabilities until it is calibrated on such rows."
        elif name in ("Poisson deviance", "RMSE"):
            advice += f" If it predicts a quantile, not a mean, set models.{model}.quantile."
        yield caveat(
            "serious",
            message,
            advice,
            model=model,
            headline=f"{_the(model, say)} does worse than one value for every row would",
            stake=f"Its {label} is {percent(excess / constant)} worse than with no model at all.",
            numbers={"model": own, "constant": constant},
            proof=_table("The model against a constant", name, {"The model": own, "The best constant": constant}),
        )


@_of_model("performance-drop", "Worse on a later sample", leads_to=["miscalibrated"])
def _performance_drop(results: Results, say: Phrasing) -> Iterator[Caveat]:
    told = set()
    for result in results.comparisons_of(PerformanceResult):
        for change in (change for change in result.sample_changes if change.dropped):
            model, samples = change.model, (change.against, change.sample)
            earlier, entry = (result.measurement(model, sample) for sample in samples)
            if (model, samples) in told:
                continue
            # Every model scores better on the rows that it learnt from, so that alone is only a note.
            is_optimism = earlier.trained_rows != 0 and results.built_on in (None, change.against)
            is_optimism &= not any(band.miscalibrated for band in (entry.overall, *entry.bands))
            told.add((model, samples))
            before, after = (result.metrics_of(model, sample)[change.metric] for sample in samples)
            precision, label = Precision.of([before, after]), METRICS[change.metric].label
            first, later = (isolated(sample or "") for sample in samples)
            advice = f"That is usual if it was built on {first}" if is_optimism else "Look for what has changed"
            yield caveat(
                "note" if is_optimism else "warning",
                f"The {label} of {say.model(model)} falls from {precision.text(before.value)} on {first} to "
                f"{precision.text(after.value)} on {later}.",
                f"{advice}. Judge the model by {later}.",
                **picked(change, "model", "sample"),
                comparison=results.place_of(result),
                headline=f"{_the(model, say)} predicts worse on {later} than on {first}",
                stake=f"Its {label} changes by {precision.with_interval(change, signed=True)}.",
                numbers={"before": before.value, "after": after.value},
            )


def on_new_rows(results: Results) -> list[tuple[PerformanceResult, Measurement]]:
    """One for each model and sample. On its training rows a sound model looks too cautious, so those are left out.

    A saved model does not tell its training rows, so the first of several samples is taken to hold them.
    """
    sections = results.comparisons_of(PerformanceResult)
    doubtful = {sample for result in sections if result.samples[1:] for sample in (result.samples[0], None)}
    judged: dict[tuple[str, str | None], tuple[PerformanceResult, Measurement]] = {}
    for result in sections:
        for entry in result.measurements:
            if entry.trained_rows == 0 or (entry.trained_rows is None and entry.sample not in doubtful):
                judged.setdefault((entry.model, entry.sample), (result, entry))
    return list(judged.values())


@_of_model("miscalibrated", "Predictions too high or too low")
def _miscalibrated(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for result, entry in on_new_rows(results):
        band, where, rows = entry.overall, "", ""
        if not band.miscalibrated:
            if not (bands := [band for band in entry.bands if band.miscalibrated]):
                continue
            band, rows = max(bands, key=lambda band: abs(band.actual.value - band.predicted)), " for some rows"
            where = f" in band {entry.bands.index(band) + 1} of {len(entry.bands)}, counted from its lowest"
        precision, error = Precision.of([band.predicted, band.actual]), band.predicted - band.actual.value
        aim, side = aim_text(results.model_named[entry.model]), "high" if error > 0 else "low"
        actual = "an actual" if aim == "mean" else f"an actual {aim} of"
        yield caveat(
            "warning",
            f"On {rows_text(entry)}, {say.model(entry.model)} predicts too {side}{where}: "
            f"{precision.text(band.predicted)} on average, against {actual} {precision.with_interval(band.actual)}.",
            "It may still rank the rows well, but recalibrate it before taking its predictions at face value.",
            **picked(entry, "model", "sample"),
            comparison=results.place_of(result),
            headline=f"{_the(entry.model, say)} predicts too {side}{rows} in {isolated(entry.sample or 'the data')}",
            stake=f"It is off by {precision.text(abs(error))} on average, over {counted(band.rows, 'row')}.",
            numbers={"predicted": band.predicted, "actual": band.actual.value},
        )


@_of_model("group-gap", "A gap between groups")
def _group_gap(results: Results, say: Phrasing) -> Iterator[Caveat]:
    level, sections = gaps.significance_level(results), results.comparisons_of(DisparityResult)
    found = [(result, group) for result in sections for group in gaps.standing_out(result, level)[:1]]
    # The first page tells only the first, which is the audited model's clearest.
    for result, group in sorted(found, key=lambda gap: (gap[0].model != results.models[0].name, -gap[1].least_gap)):
        sentence = gaps.gap_sentence(result, group, say)
        yield caveat(
            "warning",
            f"{sentence} That is in the sample {isolated(result.sample)}." if result.sample else sentence,
            "Ask whether the features that make the gap are acceptable grounds for it.",
            **picked(result, "model", "sample"),
            features=result.by_columns,
            comparison=results.place_of(result),
            headline=f"{_the(result.model, say)} treats rows differently by {isolated(result.by_label)}",
            stake=sentence,
            numbers={"gap": group.gap},
        )


@_of_data("drift", "A shift between samples")
def _drift(results: Results, say: Phrasing) -> Iterator[Caveat]:
    level = gaps.significance_level(results)
    for result in results.comparisons_of(DriftResult):
        moved, segments = gaps.moved_features(result, say, "large"), gaps.moved_segments(result).get(None)
        has_moved = gaps.prediction_has_moved(result, level)
        if not (gaps.is_first_of_its_samples(result, results) if has_moved or moved else segments):
            continue
        earlier, later, names = isolated(result.from_), isolated(result.to), say.features(moved, 3)
        if has_moved:
            what = f"The predictions, and {names}, have" if moved else "The predictions have"
            message, stake = gaps.shift_sentence(result, say), f"The {_cost_of_shift(result, say)}"
        elif moved:
            what, stake = f"{names} {agreeing(moved, 'has', 'have')}", gaps.pushes_sentence(result, moved, say)
            message = f"From {earlier} to {later}, {names} moved enough to affect the predictions, though as a whole "
            message += "they show no large and clear shift."
        else:
            what, stake = "Some of the predictions have", f"In all of {later}, the {_cost_of_shift(result, say)}"
            message = "As a whole they show no large and clear shift."
        yield caveat(
            "warning",
            f"{message} They moved {gaps.when_moved(result, segments)}." if segments else message,
            f"Check the data, and that the model still performs in {later}.",
            model=result.model,
            features=moved,
            sample=result.to,
            comparison=results.place_of(result),
            headline=f"{what} shifted from {earlier} to {later}",
            stake=stake,
            numbers={"gap": result.gap},
        )


def _cost_of_shift(result: DriftResult, say: Phrasing) -> str:
    """To follow "the"."""
    earlier, later, decision = result.earlier, result.later, say.results.decision
    rows = counted(later.rows, "row")
    if decision and later.adverse_rate is not None and earlier.adverse_rate is not None:
        return f"share {say.adverse} is {rate(later.adverse_rate)} over {rows}, against {rate(earlier.adverse_rate)}."
    return f"mean prediction differs by {number(abs((later.mean or 0) - (earlier.mean or 0)), 2)}, over {rows}."


@_of_model("assumption", "An assumption to confirm", for_the_author=True)
def _assumption(results: Results, say: Phrasing) -> Iterator[Caveat]:
    stake = "If the reading is wrong, so are the numbers that rest on it."
    owners = [(None, results.data.assumptions), *((model.name, model.assumptions) for model in results.models)]
    for model, assumptions in owners:
        headline = f"{say.model(model) if model else 'The data'} could be read in more than one way"
        for assumption in assumptions:
            yield caveat("warning", assumption.message, assumption.advice, model=model, headline=headline, stake=stake)


@_of_model("version-mismatch", "Saved with another library version", factual=True, for_the_author=True)
def _version_mismatch(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for model in results.models:
        for package, (saved, installed) in model.version_mismatches.items():
            message = f"It was saved with {package} {saved} and is run here with {installed}."
            fields = {"model": model.name, "headline": f"{_the(model.name, say)} was saved with another {package}"}
            if any(record.model == model.name for record in results.reconciliations):
                yield caveat("note", message, "It gives the recorded scores all the same.", **fields)
            else:
                stake = "Its predictions here may differ from those in use."
                yield caveat("warning", message, f"Build with {package} {saved}.", stake=stake, **fields)


@_of_data("unseen-level", "Levels that the model never saw", factual=True, for_the_author=True, follows_features=True)
def _unseen_level(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for model in results.models:
        if unseen := model.unseen_levels:
            counts = {name: model.unseen_counts.get(name, len(levels)) for name, levels in unseen.items()}
            listed = "; ".join(f"{say.feature(name)}: {_some_of(unseen[name], counts[name])}" for name in unseen)
            subject = f"{say.features(unseen, 3)} {agreeing(unseen, 'has', 'have')}"
            yield caveat(
                "warning",
                f"These levels occur here but were not in its training data. {listed}.",
                "Check their spelling. The model has learned nothing about them.",
                model=model.name,
                features=list(unseen),
                headline=f"{subject} levels that {_the(model.name, say, 'the model')} never saw",
                stake="For those rows, the prediction rests on whatever the model does with an unknown level.",
                numbers=counts,
                proof=_table("Unseen levels", "Levels", {say.feature(name): count for name, count in counts.items()}),
            )


def _some_of(levels: list[str], count: int) -> str:
    if not levels:
        return counted(count, "rare level")
    return listing(levels) if count == len(levels) else f"{', '.join(levels[:5])} and {count - len(levels[:5]):,} more"


@_of_data("constraint-violated", "A constraint is broken", factual=True)
def _constraint_violated(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for constraint in results.constraints:
        rule, count, total = constraint.expression, constraint.violations, results.data.rows
        features, rows = [name for name in constraint.features if name in results.feature_named], counted(count, "row")
        if count:
            yield caveat(
                "warning",
                f"The data break “{rule}” in {rows} of {total:,}, first in row {constraint.first_row}.",
                "Either those rows or the constraint are wrong. Find out which.",
                features=features,
                headline=f"The data break the constraint “{rule}”",
                stake=f"It touches {percent(count / total)} of the rows.",
                numbers={"rows": count, "first_row": constraint.first_row or 0},
                proof=_table(rule, "Rows", {"Break it": count, "All": total}),
            )
        message = f"It breaks “{rule}”, as {rows} of the data {'does' if count == 1 else 'do'}."
        advice = "Check its values before relying on the prediction."
        for name in (instance.name for instance in results.instances if rule in instance.broken_constraints):
            yield caveat("warning", message, advice, instance=name, features=features, numbers={"rows": count})


FINDINGS.append(_flaw("needless-complexity", "More features than it needs"))


@_of_model("own-finding", "A finding of the author’s", factual=True)
def _own_finding(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for own in results.audit.findings:
        duties = [f"Owner: {isolated(own.owner)}." if own.owner else "", f"Due by {own.due}." if own.due else ""]
        yield caveat(own.severity, own.text or "", " ".join(filter(None, duties)), headline=own.title)

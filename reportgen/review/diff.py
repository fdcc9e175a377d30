"""Whether two reports are the same, and if not what changed. `diff` and the `baseline` check both ask here."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import Any, Literal

from reportgen.core.numbers import counted, listing, told_apart
from reportgen.review.caveats import RULES
from reportgen.review.quantities import Quantity, Step, Tolerance, differing, named, value_text
from reportgen.review.rules import RowFiles
from reportgen.review.wording import Phrasing
from reportgen.schema.base import Comparison, Unit
from reportgen.schema.explanations import DEFAULT_REFERENCE
from reportgen.schema.records import Caveat, InstanceRecord, Overview
from reportgen.schema.results import DISTRIBUTION, Results
from reportgen.schema.store import outcomes_by_row
from reportgen.stats.metrics import METRICS

# A diff makes hundreds of comparisons, so the usual 2 standard errors would raise false alarms.
_NOISE_ERRORS = 4.0

# Every figure of the results counts unless it is listed here. The patterns are of `Quantity.fields`.
# Compared by functions of their own below, or no result at all:
_SET_APART = "title verdict audit* layout* grades* provenance* references* decision* output* groups instances* checks* "
_SET_APART += "known_caveats reason_wordings absences* models features explanations.decision explanations.reasons"
# Listed only beside a difference. They describe the data, follow from other figures, or jump at the least change:
_DETAILS = (
    "data.* features.* derived* constraints* associations* evidence* reconciliations* caveats* flips* counterfactual* "
    "monotonicity* column_uses* every_row* agreements* models.sp* models.sh* models.repeat_gap *.constant.* "
    "*.constant *.edges overview.shares profiles.sensitivity profiles.implausible* explanations.*response* "
    "*[._]low *[._]high *.error *.ordering_error *.baseline_error *half_width *.residual *p_value *.critical "
    "*.numbers *.members *.swarms* *.bands* *.double_lift* *.contrasts* *.histograms* *.proxies* *.h2 *_interval.value "
    "*.joint.* *.dependence.* *.dependence_rows *.curves.size *.chance *.detectable *.changes.margin"
)
# No random draw enters these, so they count even inside their intervals, and with another seed:
_NOT_DRAWN = (
    "overview* explanations.prediction profiles.predictions comparisons.metrics* comparisons.grades* "
    "comparisons.*psi comparisons.*psi.value comparisons.surface.predictions comparisons.swaps.* comparisons.gap "
    "comparisons.groups comparisons.groups.mean comparisons.groups.gap *.adverse_rate *.ratio.value"
)
# On the prediction scale, while the tolerance is on the explained one:
_RESPONSES = (
    "overview.* models.performance.metrics comparisons.metrics.value *.mean *.predicted *.actual *.actual.value "
    "*.observed.value *.mean_absolute_error *.outcome.first *.outcome.challenger"
)
_ON_REQUEST = (
    "profiles.* *.curves.* *.surface.* *.interactions.* *.baseline explanations.contributions.* "
    "*.measurements.* *.sample_changes.* *.groups.contributions.* *.drivers.* comparisons.contributions.* "
    "*.changes.value *.changes.old *.changes.new *.groups.tests.* *.groups.explained_mean"
)

_SECTIONS = (
    *("Findings", "Checks", "Whole table", "Set-up", "Decisions", "Instances", "Performance", "Comparisons"),
    *("Predictions", "Other results", "Contributions", "Curves", "Caveats", "Details", "Inputs"),
)
_SECTION_OF = {
    "overview": "Whole table",
    "models": "Performance",
    "comparisons": "Comparisons",
    "explanations": "Predictions",
    "profiles": "Curves",
}
_PARTS_OF_THE_DATA = {"sample", "segment", "group", "grade", "period"}
_UNSPOKEN = {*_SECTION_OF, "value", "predictions", "contributions", "curves", "metrics", "groups", "performance"}
_UNSPOKEN |= {"changes", "errors", "sizes"}


@dataclass(frozen=True)
class Change:
    section: str
    text: str
    # An obstacle keeps something from being compared. A cause, such as another input, is no difference in itself.
    role: Literal["difference", "obstacle", "detail", "cause"] = "difference"
    on_request: bool = False
    is_serious: bool = False  # a new finding of that severity, with no answer

    @property
    def counts(self) -> bool:
        return self.role in ("difference", "obstacle")


@dataclass(frozen=True)
class ReportPair:
    old: Results
    new: Results
    tolerance: float = 0.0  # changes up to this size are ignored
    only_models: list[str] | None = None
    row_files: RowFiles = (None, None)
    is_baseline_check: bool = False

    @cached_property
    def say(self) -> Phrasing:
        return Phrasing(self.new)

    @cached_property
    def models(self) -> list[str]:
        """Those to compare."""
        return [name for name in self.only_models or self.new.model_named if name in self.old.model_named]

    @cached_property
    def random_models(self) -> list[str]:
        return [name for name in self.models if any(side.model_named[name].repeat_gap for side in self.sides)]

    @property
    def sides(self) -> tuple[Results, Results]:
        return self.old, self.new

    @property
    def same_output(self) -> bool:
        return len({(side.output.scale, side.output.explained) for side in self.sides}) == 1

    @cached_property
    def same_file(self) -> bool:
        """Whether the data are the same to the byte. For data from memory, only the features' values are known."""
        before, after = (_digest(side, "data") for side in self.sides)
        digests = {record.data_sha256 for side in self.sides for record in side.overview}
        return before == after and self.old.data.rows == self.new.data.rows and (bool(after) or len(digests) < 2)

    @cached_property
    def same_rows(self) -> bool:
        """The same file has the same rows, even to models that read other columns of it."""
        before, after = ({record.data_sha256 for record in side.overview} for side in self.sides)
        return (self.same_file and self.old.data.id == self.new.data.id) or bool(before & after)

    @cached_property
    def same_seed(self) -> bool:
        """Another release may draw otherwise from the same seed."""
        return len({(side.provenance.seed, side.provenance.packages.get(DISTRIBUTION)) for side in self.sides}) == 1

    @property
    def only_reseeded(self) -> bool:
        return self.same_file and not self.same_seed

    @cached_property
    def same_draws(self) -> bool:
        """Whether both builds drew the same random rows, so that the noise is the same in both and cancels."""
        before, after = (side.references[DEFAULT_REFERENCE] for side in self.sides)
        efforts = ((self.old.main.get(key, later), later) for key, later in self.new.main.items())
        same_effort = all((old.method, old.model_rows) == (new.method, new.model_rows) for old, new in efforts)
        same_reference = (before.background, before.whole_for) == (after.background, after.whole_for)
        return self.same_seed and self.same_file and same_reference and same_effort

    def model_changed(self, name: str) -> bool | None:
        """None where the reports cannot tell, as for an object in memory or a model that the build fitted."""
        before, after = (_digest(side, f"model {name}") for side in self.sides)
        if before is None or after is None:
            return None
        sources = {side.model_named[name].source for side in self.sides}
        first, second = ([column.formula.split() for column in side.derived] for side in self.sides)
        return before != after or len(sources) > 1 or first != second

    def was_audited(self, name: str) -> bool:
        """Whether this model of the new report is, as far as they can tell, the one that the old report audited."""
        audited = self.old.models[0].name
        before, after = _digest(self.old, f"model {audited}"), _digest(self.new, f"model {name}")
        return before == after if before and after else name == audited

    @cached_property
    def instances(self) -> list[tuple[InstanceRecord, InstanceRecord]]:
        """Matched by id, or else by row. A name only tells apart several versions of one row."""
        pairs, unmatched = {}, list(self.new.instances)
        for same_name in (True, False):
            for before in self.old.instances:
                alike = (after for after in unmatched if _identity(after) == _identity(before))
                after = next((after for after in alike if after.name == before.name or not same_name), None)
                if after and before.name not in pairs:
                    pairs[before.name] = before, after
                    unmatched.remove(after)
        return list(pairs.values())


def _digest(results: Results, role: str) -> str | None:
    return " ".join(file.sha256 or "" for file in results.provenance.inputs if file.role == role).strip() or None


def _identity(instance: InstanceRecord) -> object:
    if instance.row is None:
        return instance.name
    return instance.id or (instance.path, instance.row), tuple(instance.changed)


def diff(old: Results, new: Results, tolerance: float = 0.0) -> list[Change]:
    return changes_in(ReportPair(old, new, tolerance))


def changes_in(pair: ReportPair) -> list[Change]:
    """In the order in which a reviewer should read them."""
    changes = [*_caveat_changes(pair), *_check_changes(pair), *_setup_changes(pair), *_instance_changes(pair)]
    if pair.same_output:
        changes += [*_decision_changes(pair), *_figure_changes(pair)]
    if not any(change.counts for change in changes):
        changes = []
    changes += [Change("Inputs", text, "cause") for text in _input_changes(*pair.sides)]
    return sorted(changes, key=lambda change: _SECTIONS.index(change.section))


# Figures


@cache
def _matches(fields: str, patterns: str) -> bool:
    return any(fnmatchcase(fields, pattern) for pattern in patterns.split())


def _figure_changes(pair: ReportPair) -> Iterator[Change]:
    """A line for each record at the top of the results, with its largest moves."""
    names = {before.name: after.name for before, after in pair.instances}
    old, new = _comparable(pair.old, names, pair), _comparable(pair.new, {name: name for name in names.values()}, pair)
    left_out = set(pair.new.model_named) - set(pair.models) | set(pair.random_models)
    comparisons = named(new.comparisons)
    moves: dict[Change, list[tuple[float, str]]] = {}
    for before, after in differing(old, new, Tolerance.of(*pair.sides)):
        names_in_key = [part for step in after.key for part in step.name]
        models = {text for field, text in names_in_key if field == "model" or after.fields.startswith("models")}
        is_whole_comparison = after.fields == "comparisons"  # one that came or went follows from the spec
        if not before.recorded or models & left_out or is_whole_comparison:
            continue
        if after.unit is not Unit.WORDING and not _matches(after.fields, _SET_APART):
            size = _size_of_difference(before, after, pair)
            line, inner = _line_for(after, size is not None, comparisons, pair.say)
            text = f"{_words(inner, pair.say, after.fields)} {_move_text(before, after, pair.say)}"
            moves.setdefault(line, []).append((size or 0.0, text.strip()))
    for line, sized in moves.items():
        texts = listing((text for _, text in sorted(sized, key=lambda move: -move[0])), 3)
        in_log_odds = pair.say.in_log_odds and line.section in ("Predictions", "Contributions", "Curves")
        yield replace(line, text=f"{line.text}: {texts}{', in log-odds' if in_log_odds else ''}")


def _line_for(
    quantity: Quantity, counts: bool, comparisons: Mapping[Step, Comparison], say: Phrasing
) -> tuple[Change, Sequence[Step]]:
    """The line that a quantity belongs in, with its subject as the text, and the rest of the quantity's key."""
    key, top = quantity.key, quantity.key[0].field
    depth = 2 if key[1:] and key[1].name else 1
    section, subject = _SECTION_OF.get(top, "Other results"), _words(key[:depth], say)
    if top == "comparisons" and depth == 2:
        comparison = comparisons[key[1]]
        subject = ", ".join([comparison.title or comparison.compare.capitalize(), *say.subject(comparison)])
    if not counts:
        return Change("Details", subject, "detail", on_request=True), key[depth:]
    if quantity.fields == "comparisons.metrics.value":
        name = dict(key[3].name)
        model, sample = say.model(name.pop("model")), name.pop("sample", "all the data")
        return Change("Performance", f"Performance of {model} on {sample}"), [Step(name=tuple(name.items()))]
    on_request = _matches(quantity.fields, _ON_REQUEST)
    if quantity.fields.startswith("comparisons.splits"):  # an instance's contributions, or else the importances
        on_request = comparisons[key[1]].instance is not None
    if top == "models":  # rows that a model may have learnt from can show a gain where a test sample shows none
        on_request = any(comparison.compare == "performance" for comparison in comparisons.values())
    section = "Contributions" if section == "Predictions" and on_request else section
    return Change(section, subject, on_request=on_request), key[depth:]


def _comparable(results: Results, names: dict[str, str], pair: ReportPair) -> Results:
    """Without the records of instances that are not in `names`, and with the others under their new names."""
    lists = {
        field: [
            item.model_copy(update={"instance": names[instance]}) if instance else item
            for item in items
            if (instance := getattr(item, "instance", None)) is None or instance in names
        ]
        for field, items in results
        if isinstance(items, list) and field in results.model_fields_set
    }
    steady = [name for name in pair.models if name not in pair.random_models]
    comparisons = [*lists["comparisons"], *filter(None, [results.performance])]
    lists["comparisons"] = [comparison for comparison in comparisons if comparison.is_comparable(steady)]
    return results.model_copy(update={**lists, "performance": None})


def _size_of_difference(before: Quantity, after: Quantity, pair: ReportPair) -> float | None:
    """How far a quantity moved; None where that does not make the reports differ."""
    fields, old, new = after.fields, before.value, after.value
    is_drawn = not _matches(fields, _NOT_DRAWN)
    if not (isinstance(old, float) and isinstance(new, float)):
        is_part = any(field in _PARTS_OF_THE_DATA for field, _ in after.key[-1].name)
        return math.inf if fields.endswith(".obstacle") or (is_part and not is_drawn and not pair.same_rows) else None
    if after.unit not in (Unit.PREDICTION, Unit.UNITLESS, Unit.QUOTED) or _matches(fields, _DETAILS):
        return None
    if fields == "overview.class_shares" and len(pair.new.models[0].outputs) <= 2:
        return None  # of two classes, the predictions say it all
    if fields == "overview.quantiles" and not pair.same_rows and str(after.key[-1]) in ("[0]", "[20]"):
        return None  # the least and the greatest prediction are one row's
    is_unnamed = any(step.name[0][0] == "position" for step in after.key if step.name)
    if is_unnamed and pair.tolerance and fields != "overview.quantiles":
        return None  # the least change can move the points of a list that has no grid
    noise = 0.0
    if is_drawn and not pair.same_draws:
        if after.error is None and pair.only_reseeded:
            return None
        noise = _NOISE_ERRORS * math.hypot(before.error or 0.0, after.error or 0.0)
    is_response = after.unit is Unit.PREDICTION and _matches(fields, _RESPONSES)
    size = abs(_explained(new, pair.new) - _explained(old, pair.new) if is_response else new - old)
    return size if size > pair.tolerance and abs(new - old) > noise else None


def _explained(response: float, results: Results) -> float:
    scale, clip = results.output.scale, results.output.clip
    if scale == "log-odds" and 0 <= response <= 1:
        held = min(max(response, clip), 1 - clip)
        return math.log(held / (1 - held))
    return math.log(response) if scale == "log" and response > 0 else response


def _words(steps: Sequence[Step], say: Phrasing, fields: str = "") -> str:
    """A part of a quantity's key, in the report's labels."""
    words, is_quantile = [], fields == "overview.quantiles"
    for step in steps:
        if step.field and step.field not in _UNSPOKEN and not is_quantile:
            words.append(step.field.replace("_", " ").replace("psi", "PSI"))
        for field, text in step.name:
            if field in ("model", "name") and text in say.results.model_named:
                words += [say.model(text)] if len(say.results.models) > 1 or "instance" not in dict(step.name) else []
            elif field == "metric" and text in METRICS:
                words.append(METRICS[text].label)
            elif field == "position":
                words.append(f"percentile {5 * int(text)}" if is_quantile else f"no. {int(text) + 1}")
            elif field != "output" and (field, text) != ("reference", DEFAULT_REFERENCE):
                words.append(f"at {text}" if field == "at" else say.feature(text) if "feature" in field else text)
    return " ".join(words)


def _move_text(before: Quantity, after: Quantity, say: Phrasing) -> str:
    old, new = before.value, after.value
    if old is None or new is None:
        return "is new" if old is None else "is gone"
    if not (isinstance(old, float) and isinstance(new, float)):
        return "changed" if isinstance(new, list) else f"{value_text(old)} → {value_text(new)}"
    is_contribution = after.fields.endswith("contributions.value")
    if say.in_factors and (is_contribution or after.fields.endswith((".prediction", ".predictions", ".baseline"))):
        return " → ".join("× " * is_contribution + text for text in told_apart(math.exp(old), math.exp(new)))
    return " → ".join(told_apart(old, new, signed=is_contribution))


# Facts, which count whatever the tolerance


def _decision_changes(pair: ReportPair) -> Iterator[Change]:
    before, after = ({record.model: record for record in side.overview} for side in pair.sides)
    for name in pair.models:
        label, old, new, changed = pair.say.model(name), before.get(name), after.get(name), pair.model_changed(name)
        if name in pair.random_models:
            yield Change("Whole table", f"{label} does not repeat itself, so its numbers were not compared", "obstacle")
        elif old and new and not pair.same_rows:
            rows = f"other data ({old.rows:,} → {counted(new.rows, 'row')})"
            # Only ids tell which rows of other data are the same cases.
            swaps = _swaps(name, pair) if pair.old.data.id and pair.new.data.id else None
            if swaps:
                yield Change("Whole table", f"{label}: {swaps}, on {rows}")
            elif swaps is None and changed is not False:
                text = f"{label} {'changed' if changed else 'may have changed'}, and on {rows}"
                yield Change("Whole table", f"{text} it cannot be compared row by row", "obstacle")
        elif old and new and (old.decisions_sha256 or not new.decisions_sha256):
            differs = new.decisions_sha256 and old.decisions_sha256 != new.decisions_sha256
            if differs and (swaps := _swaps(name, pair) or _some_swaps(old, new, pair)):
                yield Change("Whole table", f"{label}: {swaps}")
        elif new and changed:
            text = f"{label} changed, and the older report does not record what it did with each row"
            yield Change("Whole table", text, "obstacle")


def _swaps(model: str, pair: ReportPair) -> str | None:
    """From both predictions.parquet. Empty if no outcome changed, and None if they do not share most of their rows."""
    before, after = (outcomes_by_row(file, side, model) for file, side in zip(pair.row_files, pair.sides, strict=True))
    if before is None or after is None:
        return None
    shared = [key for key in after if key in before]
    changed = [key for key in shared if before[key] != after[key]]
    if not changed:
        return "" if 2 * len(shared) > len(after) else None
    text = f"{len(changed):,} of {counted(len(shared), 'decision' if pair.new.decision else 'prediction')} changed"
    if pair.new.decision:
        outcome = pair.new.decision.adverse_outcome
        adverse = sum(after[key] == outcome for key in changed)
        text += f", {adverse:,} to {outcome} and {len(changed) - adverse:,} from it"
    else:
        text += " class"
    return f"{text} ({listing(str(key) if pair.new.data.id else f'row {key}' for key in changed)})"


def _some_swaps(old: Overview, new: Overview, pair: ReportPair) -> str:
    if len({side.decision and side.decision.adverse for side in pair.sides}) > 1:
        return ""  # the digests are of which rows are adverse, so they differ anyway
    rows = f"changed among the same {counted(new.rows, 'row')}"
    if pair.new.decision is None or old.adverse_rows is None:
        return f"some predicted classes {rows}"
    counts = f"{old.adverse_rows:,} → {new.adverse_rows:,} {pair.new.decision.adverse_outcome}"
    balance = ", but not the same ones" if old.adverse_rows == new.adverse_rows else " on balance"
    return f"some decisions {rows}, {counts}{balance} (report.predictions would count them)"


def _setup_changes(pair: ReportPair) -> Iterator[Change]:
    obstacles, old, new = ["scale", "explained class", "adverse side"], pair.old.decision, pair.new.decision
    if old and new and (old.above == new.below or old.below == new.above):
        obstacles += ["outcome at or above the cutoff", "outcome below the cutoff"]
    for name, move in _moved(*map(_settings, pair.sides)).items():
        yield Change("Set-up", f"{name}: {move}", "obstacle" if name in obstacles else "difference")
    for noun, field in (("model", "model_named"), ("feature", "feature_named"), ("group", "groups")):
        earlier, later = (getattr(side, field) for side in pair.sides)
        for verb, these, those in (("dropped", earlier, later), ("added", later, earlier)):
            if names := [name for name in these if name not in those]:
                yield Change("Set-up", f"{counted(len(names), noun)} {verb}: {listing(names)}")


def _settings(results: Results) -> dict[str, object]:
    decision = results.decision
    return {
        "model under audit": results.models[0].name,
        "scale": results.output.scale,
        "explained class": results.output.explained,
        "grades": [f"{grade.name} from {value_text(grade.start)}" for grade in results.grades] or None,
        "cutoff": decision and decision.cutoff,
        "outcome at or above the cutoff": decision and decision.above,
        "outcome below the cutoff": decision and decision.below,
        "adverse side": decision and decision.adverse,
        "number of reasons": decision and decision.reasons,
    }


def _instance_changes(pair: ReportPair) -> Iterator[Change]:
    for side, (results, verb) in enumerate(zip(pair.sides, ("dropped", "added"), strict=True)):
        matched = {both[side].name for both in pair.instances}
        others = [one for one in results.instances if one.name not in matched]
        names = [f"{one.name} ({one.id})" if one.id and one.id not in one.name else one.name for one in others]
        if names:
            yield Change("Instances", f"{listing(names)} {'were' if names[1:] else 'was'} {verb}")
    for before, after in pair.instances:
        moves = [f"{pair.say.feature(name)} {move}" for name, move in _moved(before.values, after.values).items()]
        if before.output != after.output and pair.same_output:
            moves.append(f"explained class {before.output} → {after.output}")
        if moves:
            yield Change("Instances", f"{after.name}: {'; '.join(moves)}")
        for model in pair.models:
            old, new = pair.old.main.get((model, before.name)), pair.new.main.get((model, after.name))
            if old is None or new is None or not (old.decision and new.decision) or model in pair.random_models:
                continue
            subject = after.name + (f" ({pair.say.model(model)})" if model != pair.new.models[0].name else "")
            if old.decision != new.decision:
                yield Change("Decisions", f"{subject}: {old.decision} → {new.decision}")
            elif old.reasons != new.reasons:  # another seed can swap two that are nearly tied
                first, second = (", ".join(map(pair.say.feature, side.reasons)) or "none" for side in (old, new))
                yield Change("Predictions", f"{subject}: the reasons were {first}, and are now {second}", "detail")


def _check_changes(pair: ReportPair) -> Iterator[Change]:
    # A baseline check compares with some third report, so its status says nothing of these two.
    before, after = (
        {check.check if check.check == "baseline" else check.key: check for check in side.checks} for side in pair.sides
    )
    for key, check in after.items():
        status = before[key].status if key in before else "new"
        if key != "baseline" and check.status != ("passed" if status == "new" else status):
            yield Change("Checks", f"{check.name}: {status} → {check.status}")
    for key, check in before.items():
        # Within a baseline check, that check itself has no record yet.
        if key not in after and check.check != "present" and not (key == "baseline" and pair.is_baseline_check):
            yield Change("Checks", f"the check “{check.name}” was dropped or changed")


def _caveat_changes(pair: ReportPair) -> Iterator[Change]:
    before = _warnings(pair.old, pair.new, {old.name: new.name for old, new in pair.instances})
    after = _warnings(pair.new, pair.old, {new.name: new.name for _, new in pair.instances})
    for key, caveat in (after | before).items():
        if key in before and key in after:
            continue
        is_new_finding = key in after and caveat.is_finding
        # Those that state no fact cross a threshold, which another seed can tip.
        counts = getattr(RULES.get(caveat.code), "factual", False) or (is_new_finding and not pair.only_reseeded)
        if caveat.model in pair.random_models and caveat.code != "nondeterministic-model":
            counts = False  # it comes and goes with the model's own dice
        name = ", ".join(filter(None, (caveat.code, caveat.instance, caveat.model)))
        text = f"{'new' if key in after else 'gone'}: {name}. {caveat.headline or caveat.message}"
        section = "Findings" if is_new_finding else "Caveats"
        is_serious = counts and key in after and caveat.is_open and caveat.severity == "serious"
        yield Change(section, text, "difference" if counts else "detail", not (counts or caveat.is_finding), is_serious)


def _warnings(results: Results, other: Results, new_names: dict[str, str]) -> dict[tuple[Any, ...], Caveat]:
    """The warnings that the other report could have too, by what they are about."""
    same_release = len({side.provenance.packages.get(DISTRIBUTION) for side in (results, other)}) == 1
    warnings = {}
    for caveat in results.caveats:
        if caveat.severity != "note" and caveat.code in other.known_caveats and caveat.instance in (None, *new_names):
            # Releases differ in which columns a finding names.
            is_fact = getattr(RULES.get(caveat.code), "factual", False) and not caveat.is_finding
            features = sorted(caveat.features) if is_fact or (caveat.is_finding and same_release) else []
            warnings[caveat.code, caveat.model, new_names.get(caveat.instance or ""), *features] = caveat
    return warnings


def _input_changes(old: Results, new: Results) -> Iterator[str]:
    before, after = ({f"{one.path} ({one.role})": one.sha256 for one in side.provenance.inputs} for side in (old, new))
    for name in before | after:
        if name not in before or name not in after:
            yield f"{name} is {'new' if name in after else 'no longer used'}"
        elif before[name] != after[name]:
            yield f"{name} changed"
    earlier, later = (
        {
            **side.provenance.packages,
            "seed": side.provenance.seed,
            "reference rows": side.references[DEFAULT_REFERENCE].rows,
            "recorded scores": ", ".join(record.column for record in side.reconciliations) or "none",
            **{f"the formula of {column.label}": " ".join(column.formula.split()) for column in side.derived},
        }
        for side in (old, new)
    )
    yield from (f"{name} {move}" for name, move in _moved(earlier, later).items())


def _moved(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, str]:
    """Of the entries that both have."""
    changed = (name for name in after if before.get(name, after[name]) != after[name])
    return {name: f"{value_text(before[name])} → {value_text(after[name])}" for name in changed}

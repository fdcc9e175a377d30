"""What changed between two reports, beyond the tolerance and the sampling noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product, zip_longest

from reportgen.results.numbers import listing, number
from reportgen.results.records import DEFAULT_REFERENCE, Caveat, Explanation, InstanceRecord, Profile, Results, Value

# A diff makes hundreds of comparisons, so the usual 2 standard errors would raise false alarms.
NOISE_ERRORS = 4.0
# These state facts. The others cross a threshold, which any small change or another seed can tip.
_FACTUAL_CAVEATS = (
    "nondeterministic-model", "version-mismatch", "unseen-level", "out-of-range", "constraint-violated",
    "small-reference", "clipped",
)  # fmt: skip
SECTIONS = (
    "Decisions",
    "Set-up",
    "Instances",
    "Predictions",
    "Contributions",
    "Curves",
    "Flips",
    "Caveats",
    "Checks",
    "Inputs",
)


@dataclass(frozen=True)
class Change:
    section: str
    text: str

    @property
    def counts(self) -> bool:
        """Another input is a cause, and only a difference if something follows from it."""
        return self.section != "Inputs"


def diff(old: Results, new: Results, tolerance: float = 0.0, models: list[str] | None = None) -> list[Change]:
    """`models` limits the numbers that are compared to those models'."""
    pairs = _matched(old, new)
    changes = [*_inputs(old, new), *_setup(old, new), *_instances(old, new, pairs), *_checks(old, new)]
    for before, after in pairs:
        for model in models or new.model_named:
            if model in old.model_named and before.output == after.output:
                changes += _Pair(old, new, model, before, after, tolerance).changes()
    any_real = any(change.counts for change in changes)
    changes += _flips(old, new, pairs, models) if any_real else []
    changes += [change for code, change in _caveats(old, new, pairs) if any_real or code in _FACTUAL_CAVEATS]
    return sorted(changes, key=lambda change: SECTIONS.index(change.section))


def _matched(old: Results, new: Results) -> list[tuple[InstanceRecord, InstanceRecord]]:
    """By id, or else by row. A name only tells apart several versions of one row."""

    def identity(one: InstanceRecord) -> object:
        return (one.id or (one.path, one.row), tuple(one.changed)) if one.row is not None else one.name

    pairs: list[tuple[InstanceRecord, InstanceRecord]] = []
    left = list(new.instances)
    for same_name in (True, False):
        for before in old.instances:
            twins = [
                one for one in left if identity(one) == identity(before) and (one.name == before.name or not same_name)
            ]
            if twins and all(before is not taken for taken, _ in pairs):
                pairs.append((before, twins[0]))
                left.remove(twins[0])
    return pairs


def _inputs(old: Results, new: Results) -> Iterator[Change]:
    before, after = ({(one.role, one.path): one.sha256 for one in results.provenance.inputs} for results in (old, new))
    for role, path in dict.fromkeys([*before, *after]):
        if (role, path) not in before or (role, path) not in after:
            yield Change("Inputs", f"{path} ({role}) is {'new' if (role, path) in after else 'no longer used'}")
        elif before[role, path] != after[role, path]:
            yield Change("Inputs", f"{path} ({role}) changed")
    for package, version in new.provenance.packages.items():
        if old.provenance.packages.get(package, version) != version:
            yield Change("Inputs", f"{package} {old.provenance.packages[package]} → {version}")
    if old.provenance.seed != new.provenance.seed:
        yield Change("Inputs", f"seed {old.provenance.seed} → {new.provenance.seed}")


def _setup(old: Results, new: Results) -> Iterator[Change]:
    def facts(results: Results) -> dict[str, object]:
        decision = results.decision
        return {
            "model under audit": results.models[0].name,
            "scale": results.output.scale,
            "cutoff": decision and decision.cutoff,
            "adverse side": decision and decision.adverse,
            "number of reasons": decision and decision.reasons,
        }

    before, after = facts(old), facts(new)
    for name, value in after.items():
        if before[name] != value:
            yield Change("Set-up", f"{name}: {before[name] or 'none'} → {value or 'none'}")
    for noun, was, now in (
        ("model", old.model_named, new.model_named),
        ("feature", old.feature_named, new.feature_named),
        ("group", old.groups, new.groups),
    ):
        yield from (Change("Set-up", f"the {noun} {name} was dropped") for name in was if name not in now)
        yield from (Change("Set-up", f"the {noun} {name} was added") for name in now if name not in was)
    first, second = (results.references[DEFAULT_REFERENCE] for results in (old, new))
    if (first.description, first.rows) != (second.description, second.rows):
        yield Change(
            "Inputs", f"reference: {first.description} ({first.rows:,}) → {second.description} ({second.rows:,})"
        )


def _instances(old: Results, new: Results, pairs: list[tuple[InstanceRecord, InstanceRecord]]) -> Iterator[Change]:
    for side, (results, verb) in enumerate(((old, "dropped"), (new, "added"))):
        kept = {pair[side].name for pair in pairs}
        for one in results.instances:
            if one.name not in kept:
                known_as = f" ({one.id})" if one.id and one.id not in one.name else ""
                yield Change("Instances", f"{one.name}{known_as} was {verb}")
    for before, after in pairs:
        moved = [
            f"{name} {_shown(before.values[name])} → {_shown(value)}"
            for name, value in after.values.items()
            if before.values.get(name, value) != value
        ]
        moved += [f"explained class {before.output} → {after.output}"] if before.output != after.output else []
        if moved:
            yield Change("Instances", f"{after.name}: {'; '.join(moved)}")


def _shown(value: Value) -> str:
    return "missing" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def _move(before: float, after: float, *, signed: bool = False) -> str:
    """With enough digits to tell the two apart."""
    digits = next((digits for digits in range(3, 17) if number(before, digits) != number(after, digits)), 17)
    return f"{number(before, digits, signed=signed)} → {number(after, digits, signed=signed)}"


@dataclass(frozen=True)
class _Pair:
    """One model and one instance, in both reports."""

    old: Results
    new: Results
    model: str
    before: InstanceRecord
    after: InstanceRecord
    tolerance: float

    @property
    def subject(self) -> str:
        return _subject(self.new, self.model, self.after)

    def changes(self) -> Iterator[Change]:
        was, now = (
            self.old.by_reference[self.model, self.before.name],
            self.new.by_reference[self.model, self.after.name],
        )
        first, second = was[DEFAULT_REFERENCE], now[DEFAULT_REFERENCE]
        allowed = max(self.tolerance, self.old.rounding(first), self.new.rounding(second))
        comparable = self.old.output.scale == self.new.output.scale
        moved = {name: self._moved(was[name], now[name], allowed) for name in now if name in was and comparable}
        verdict = (
            [f"{first.decision} → {second.decision}"]
            if first.decision and second.decision not in (None, first.decision)
            else []
        )
        verdict += _reasons(first, second, moved.get(DEFAULT_REFERENCE, {}))
        if verdict:
            yield Change("Decisions", f"{self.subject}: {'; '.join(verdict)}")
        if not comparable:
            return
        unit = ", in log-odds" if self.new.output.scale == "log-odds" else ""
        if abs(second.prediction - first.prediction) > allowed:
            yield Change("Predictions", f"{self.subject}: {_move(first.prediction, second.prediction)}{unit}")
        for name, moves in moved.items():
            if moves:
                against = "" if name == DEFAULT_REFERENCE else f", against {name}"
                yield Change("Contributions", f"{self.subject}{against}: {listing(moves.values(), 4)}{unit}")
        curves, earlier = (
            self.new.profiles_of[self.model, self.after.name],
            self.old.profiles_of[self.model, self.before.name],
        )
        gaps = [_widest_gap(earlier[name], curves[name]) for name in curves if name in earlier]
        if texts := [text for gap, text in sorted(gaps, reverse=True) if gap > allowed]:
            yield Change("Curves", f"{self.subject}: {listing(texts, 3)}{unit}")

    def _moved(self, first: Explanation, second: Explanation, allowed: float) -> dict[str | None, str]:
        """By feature, largest first; None stands for the baseline."""
        was, now = self.old.references[first.reference], self.new.references[second.reference]
        # The same rows make the same error in both builds, so it cancels and only the orderings' is left.
        shared = (was.rows, was.background) == (now.rows, now.background)
        earlier = {part.feature: part for part in first.contributions}
        moves: list[tuple[float, str | None, str]] = []
        for part in second.contributions:
            if before := earlier.get(part.feature):
                errors = (before.ordering_error, part.ordering_error) if shared else (before.error, part.error)
                if (gap := abs(part.value - before.value)) > max(allowed, NOISE_ERRORS * math.hypot(*errors)):
                    moves.append((gap, part.feature, f"{part.feature} {_move(before.value, part.value, signed=True)}"))
        noise = 0 if shared else NOISE_ERRORS * math.hypot(first.baseline_error, second.baseline_error)
        if (gap := abs(second.baseline - first.baseline)) > max(allowed, noise):
            moves.append((gap, None, f"the baseline {_move(first.baseline, second.baseline)}"))
        return {feature: text for _, feature, text in sorted(moves, key=lambda move: -move[0])}


def _reasons(first: Explanation, second: Explanation, moved: dict[str | None, str]) -> list[str]:
    """Another order is news only where a contribution behind it really moved."""
    if not (first.decision and second.decision):
        return []
    known = {part.feature for part in first.contributions} & {part.feature for part in second.contributions}
    for place, (was, now) in enumerate(zip_longest(first.reasons, second.reasons)):
        if was != now and any(name in moved or name not in known for name in (was, now) if name):
            if place == 0:
                return [f"top reason was {was or 'none'}, is now {now or 'none'}"]
            return [f"reasons were {', '.join(first.reasons)}, are now {', '.join(second.reasons)}"]
    return []


def _widest_gap(before: Profile, after: Profile) -> tuple[float, str]:
    earlier = dict(zip(before.grid, before.predictions, strict=True))
    shared = [
        (value, earlier[value], now)
        for value, now in zip(after.grid, after.predictions, strict=True)
        if value in earlier
    ]
    if not shared:
        return 0, ""
    value, was, now = max(shared, key=lambda point: abs(point[2] - point[1]))
    return abs(now - was), f"{after.feature} at {_shown(value)} ({_move(was, now)})"


def _flips(
    old: Results, new: Results, pairs: list[tuple[InstanceRecord, InstanceRecord]], models: list[str] | None
) -> Iterator[Change]:
    was, now = ({(one.model, one.instance, one.feature): one.value for one in results.flips} for results in (old, new))
    for (before, after), model in product(pairs, models or new.model_named):
        gained, lost = [], []
        for name in new.feature_named:
            first, second = (model, before.name, name), (model, after.name, name)
            if first in was and second in now and (was[first] is None) != (now[second] is None):
                gained += [f"{name} at {_shown(now[second])}"] if was[first] is None else []
                lost += [name] if now[second] is None else []
        clauses = [
            f"{verb} with {listing(names, 4, 'or')}"
            for verb, names in (("now flips", gained), ("no longer flips", lost))
            if names
        ]
        if clauses:
            yield Change("Flips", f"{_subject(new, model, after)}: {'; '.join(clauses)}")


def _subject(results: Results, model: str, instance: InstanceRecord) -> str:
    return instance.name + (f" ({model})" if model != results.models[0].name else "")


def _caveats(
    old: Results, new: Results, pairs: list[tuple[InstanceRecord, InstanceRecord]]
) -> Iterator[tuple[str, Change]]:
    def index(results: Results, names: dict[str, str]) -> dict[tuple[str | None, ...], Caveat]:
        return {
            (
                one.code,
                one.model,
                names.get(one.instance or ""),
                *(one.features if one.code in _FACTUAL_CAVEATS else ()),
            ): one
            for one in results.caveats
            if one.severity != "note" and (one.instance is None or one.instance in names)
        }

    before = index(old, {was.name: now.name for was, now in pairs})
    after = index(new, {now.name: now.name for _, now in pairs})
    for these, those, state in ((after, before, "new"), (before, after, "gone")):
        for key, one in these.items():
            if key not in those:
                about = "".join(f", {name}" for name in (one.instance, one.model) if name)
                yield (
                    one.code,
                    Change("Caveats", f"{state}: {one.code}{about}" + (f". {one.message}" if state == "new" else "")),
                )


def _checks(old: Results, new: Results) -> Iterator[Change]:
    # A baseline check compares with some third report, and says nothing of these two.
    before = {check.name: check.status for check in old.checks}
    for check in new.checks:
        if check.check != "baseline" and before.get(check.name, "passed") != check.status:
            yield Change("Checks", f"{check.name}: {before.get(check.name, 'new')} → {check.status}")
    kept = {check.name for check in new.checks}
    yield from (Change("Inputs", f"the check “{name}” was dropped") for name in before if name not in kept)

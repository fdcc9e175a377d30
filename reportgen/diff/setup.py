"""Changes in what the reports are about: inputs, settings and instances."""

from collections.abc import Iterator

from reportgen.diff.changes import Change, ReportPair, value_text
from reportgen.results.base import Value
from reportgen.results.data import InstanceRecord
from reportgen.results.explanations import DEFAULT_REFERENCE
from reportgen.results.report import Results


def input_changes(pair: ReportPair) -> Iterator[Change]:
    return (Change("Inputs", text, role="cause") for text in _input_texts(pair.old, pair.new))


def _input_texts(old: Results, new: Results) -> Iterator[str]:
    before = {(file.role, file.path): file.sha256 for file in old.provenance.inputs}
    after = {(file.role, file.path): file.sha256 for file in new.provenance.inputs}
    for key in before | after:
        role, path = key
        if key not in before:
            yield f"{path} ({role}) is new"
        elif key not in after:
            yield f"{path} ({role}) is no longer used"
        elif before[key] != after[key]:
            yield f"{path} ({role}) changed"
    for package, version in new.provenance.packages.items():
        if old.provenance.packages.get(package, version) != version:
            yield f"{package} {old.provenance.packages[package]} → {version}"
    if old.provenance.seed != new.provenance.seed:
        yield f"seed {old.provenance.seed} → {new.provenance.seed}"
    first, second = old.references[DEFAULT_REFERENCE], new.references[DEFAULT_REFERENCE]
    if first.description != second.description or first.rows != second.rows:
        yield f"reference: {first.description} ({first.rows:,}) → {second.description} ({second.rows:,})"


def setup_changes(pair: ReportPair) -> Iterator[Change]:
    old, new = pair.old, pair.new
    before, after = _settings(old), _settings(new)
    for name, value in after.items():
        if before[name] != value:
            yield Change("Set-up", f"{name}: {_setting_text(before[name])} → {_setting_text(value)}")
    for noun, earlier, later in (
        ("model", old.model_named, new.model_named),
        ("feature", old.feature_named, new.feature_named),
        ("group", old.groups, new.groups),
    ):
        yield from (Change("Set-up", f"the {noun} {name} was dropped") for name in earlier if name not in later)
        yield from (Change("Set-up", f"the {noun} {name} was added") for name in later if name not in earlier)


def _settings(results: Results) -> dict[str, Value]:
    decision = results.decision
    return {
        "model under audit": results.models[0].name,
        "scale": results.output.scale,
        "cutoff": decision.cutoff if decision else None,
        "adverse side": decision.adverse if decision else None,
        "number of reasons": decision.reasons if decision else None,
    }


def _setting_text(value: Value) -> str:
    return "none" if value is None else str(value).removesuffix(".0")


def instance_changes(pair: ReportPair) -> Iterator[Change]:
    yield from _unmatched(pair.old, [before for before, _ in pair.instances], "dropped")
    yield from _unmatched(pair.new, [after for _, after in pair.instances], "added")
    for before, after in pair.instances:
        moves = [
            f"{pair.say.feature(name)} {value_text(before.values[name])} → {value_text(value)}"
            for name, value in after.values.items()
            if before.values.get(name, value) != value
        ]
        if before.output != after.output:
            moves.append(f"explained class {before.output} → {after.output}")
        if moves:
            yield Change("Instances", f"{after.name}: {'; '.join(moves)}")


def _unmatched(results: Results, matched: list[InstanceRecord], verb: str) -> Iterator[Change]:
    kept = {instance.name for instance in matched}
    for instance in results.instances:
        if instance.name not in kept:
            known_as = f" ({instance.id})" if instance.id and instance.id not in instance.name else ""
            yield Change("Instances", f"{instance.name}{known_as} was {verb}")

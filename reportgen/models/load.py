"""Opens a model of any format, binds it to the data, and asks its library's reader for its structure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from reportgen.core.errors import InputError, ModelError
from reportgen.data.table import Table
from reportgen.models import files, fit, inputs, readings, spelling
from reportgen.models.formats import sklearn
from reportgen.models.formats.callable import open_callable, open_column
from reportgen.models.formats.table import ENDINGS, RUNS_CODE, format_name, open_object, reader, reader_for
from reportgen.models.model import Binding, Model, Opened, blamed, private_copy
from reportgen.models.structure import MarginModel, Stages
from reportgen.schema.spec import ModelSpec, Spec


def refuse_code(name: str, spec: ModelSpec, folder: Path) -> None:
    """Raise if opening the model could run code. Nothing is loaded or imported to find out."""
    with _about(name, *_source_key(spec)):
        culprit = "a callable" if spec.callable is not None else None
        if spec.fit is not None:
            culprit = next(fit.code_in(spec.fit, spec.params), None)
        elif spec.path is not None and (kind := format_name(spec, folder / spec.path)) in RUNS_CODE:
            culprit = f"the {kind} format"
        if culprit:
            safe = ", ".join(kind for kind in ENDINGS if kind not in RUNS_CODE)
            raise InputError(
                f"--no-code refuses {culprit}, because it can run code. Use one of the formats {safe}; or, "
                "if you trust its source, leave out --no-code."
            )


def open_model(name: str, spec: ModelSpec, folder: Path, given: object | None = None) -> Opened:
    """`given` is a fitted object or a function that stands in for whatever the spec names."""
    with _about(name, *_source_key(spec)):
        if given is None:
            opened = _open(name, spec, folder)
        elif spec.sha256 is not None:
            raise InputError("An object in memory cannot match a sha256. Remove the pin, or use the file.")
        else:
            with blamed("It could not be read as a model"):
                opened = replace(open_object(given, shared=True), in_memory=True)
    with _about(name, "features"):
        return replace(opened, name=name, spec=spec, columns=_columns(opened, spec))


def _open(name: str, spec: ModelSpec, folder: Path) -> Opened:
    if spec.scores is not None and not _source_key(spec):
        return open_column(spec)
    file = files.model_file(spec)
    if file is None and spec.sha256 is not None:
        message = "sha256 pins a file. Name the callable as file.py:name, or remove the pin."
        raise InputError(message, ("models", name, "sha256"))
    sha256 = files.verified(folder, file, spec.sha256, ("models", name)) if file else None
    if spec.callable is not None:
        return replace(open_callable(spec.callable, file and folder / file, folder), sha256=sha256)
    if spec.fit is not None:
        return fit.open_class(spec.fit, spec.params, folder)
    if file is None:
        raise InputError("Say where it comes from: give path, callable, fit or scores.")
    kind = format_name(spec, folder / file)
    with blamed(f"{file.name} could not be read in the {kind} format", "If it is in another, set format."):
        opened: Opened = reader(kind).read(folder / file, folder)
    if spec.sha256 and kind == "onnx" and not opened.self_contained and not files.is_onnx(file):
        raise InputError("A pin covers its external weights only if the file's name ends in .onnx. Rename it.")
    return replace(opened, sha256=sha256)


def _columns(opened: Opened, spec: ModelSpec) -> tuple[str, ...] | None:
    if spec.features is None:
        return opened.columns
    if repeated := [name for name in spec.features if spec.features.count(name) > 1]:
        raise InputError(f"features lists '{repeated[0]}' twice.")
    if opened.columns is None:
        return tuple(spec.features)
    # Columns go by name: a list in another order must not shuffle them.
    meant = [inputs.closest(name, opened.columns) for name in spec.features]
    if any(len(found) != 1 for found in meant) or set(opened.columns).difference(opened.ignored, *meant):
        raise InputError(
            f"It names its own columns ({', '.join(opened.columns)}), and features lists others. Remove "
            "features, and give the data's columns those names."
        )
    return opened.columns


def _source_key(spec: ModelSpec) -> list[str]:
    return [key for key in ("path", "callable", "fit") if getattr(spec, key) is not None]


@contextmanager
def _about(name: str, *key: str) -> Iterator[None]:
    """Put the model's name and place in the spec on any error from the block."""
    try:
        yield
    except (ModelError, spelling.TakesText):
        raise
    except InputError as error:
        raise InputError(f"Model '{name}': {error}", error.key or ("models", name, *key)) from error


def bind(
    opened: Opened, table: Table, report: Spec, features: Sequence[str], training: Table, explained_class: str | None
) -> Model:
    """`features` are the columns, in order, of a model that names none; `training` is the rows for `fit`."""

    def bind_as(keys: dict[str, Any]) -> tuple[Model, Binding]:
        binding = replace(blank, spec=spec.model_copy(update=keys))
        if is_unnamed:
            binding.notes.append(f"It does not name its columns and is given, in order: {', '.join(names)}.")
        with spelling.advising_text(binding):
            model = opened.adapt(binding)
        blank.is_checked = binding.is_checked = True
        if spec.fit is None:  # else it was trained on the values as they were read
            if spelling.find_placeholders(model, binding, only_text="onnxruntime" in opened.modules):
                model = opened.adapt(binding)
            spelling.check_spellings(model, binding, declared)
            spelling.check_missing_words(model, binding, report.data.missing or ())
        return model, binding

    name, spec = opened.name, opened.spec
    declared = [column for column, feature in report.features.items() if feature.levels or feature.type]
    with_levels = [column for column in declared if report.features[column].levels]
    with _about(name):
        names = {opened.column: opened.column} if opened.column else inputs.match_columns(opened, table, features)
        spelled = tuple(names), tuple(names.values())
        blank = Binding(name, spec, table, training, *spelled, report.seed, explained_class, with_levels)
        if opened.column:
            return replace(opened.adapt(blank), notes=tuple(blank.notes))
        is_unnamed = opened.columns is None and opened.width is not None and len(names) > 1
        model, binding = bind_as({})
        if spec.missing is not None and sklearn.bare_xgboost(model.estimator) is None:
            message = "missing is for an XGBoost model that takes the data's columns directly. Remove it."
            raise binding.fault("missing", message)
        if binding.doubts and spec.fit is None:
            # A wrong reading must be there to lose, and not be refused for the order of its classes.
            classes = {"classes": list(model.outputs)} if model.classifier else {}
            keys, notes = readings.settle(binding, lambda keys: bind_as(keys | classes)[0])
            model, binding = bind_as(keys)
            binding.notes.extend(notes)
        if is_unnamed and spec.scores is None:
            readings.check_column_order(model, binding)
    return replace(
        model,
        fingerprint=readings.fingerprint(opened, binding, model),
        notes=tuple(dict.fromkeys(binding.notes)),
        assumptions=tuple(dict.fromkeys(binding.assumptions)),
        packages=readings.packages(opened.modules),
        version_mismatches=dict(opened.version_mismatches),
        known_levels=binding.known_levels,
        categories=frozenset(column for column, need in binding.needs.items() if need.is_category),
    )


def read_stages(model: Model, rows: pd.DataFrame) -> Stages:
    """An estimator that is neither a formula nor a pipeline is a single stage. The model must accept `rows`."""
    prepared = model.prepare(private_copy(rows[list(model.columns)]))
    read = getattr(reader_for(model.estimator), "read_stages", sklearn.read_stages)
    return read(model, prepared) or sklearn.read_stages(model, prepared)


def read_margins(stages: Stages) -> MarginModel | None:
    """None if the model is no link of sums over the features. Raises `Unusable` if it is one that cannot be read."""
    read = getattr(reader_for(stages.estimator), "read_margins", None)
    margins: MarginModel | None = read(stages) if read and not stages.middle else None
    for transformer in stages.target_transformers:
        link = margins and sklearn.undo_target_transformer(margins.link, transformer)
        margins = MarginModel(margins.terms, link) if margins and link else None
    return margins

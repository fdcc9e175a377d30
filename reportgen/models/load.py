"""From a model's entry in the spec to a Model: refuse it, open it, bind it to the data."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from reportgen.data.table import Table
from reportgen.errors import InputError, ModelError
from reportgen.models.doubts import check_column_order, settle
from reportgen.models.formats.callable import open_callable
from reportgen.models.formats.sklearn.estimator_class import code_in
from reportgen.models.formats.sklearn.fit import open_class
from reportgen.models.formats.sklearn.pipelines import bare_xgboost
from reportgen.models.formats.table import FORMATS, format_name, open_object
from reportgen.models.guard import blamed
from reportgen.models.identity.digest import is_onnx, model_file, verified
from reportgen.models.identity.fingerprint import fingerprint, is_released, packages
from reportgen.models.inputs.columns import column_meant, match_columns
from reportgen.models.inputs.misread import TakesText, advising_text, check_spellings
from reportgen.models.inputs.missing_levels import check_missing_words, find_placeholders
from reportgen.models.model import Model
from reportgen.models.opened import Binding, Opened
from reportgen.models.outputs.rates import check_offset
from reportgen.models.outputs.target import with_aim
from reportgen.spec import schema


def refuse_code(name: str, spec: schema.ModelSpec, folder: Path) -> None:
    """Raise if opening the model could run code. Nothing is loaded or imported to find out."""
    with _about(name, *_source_key(spec)):
        if spec.callable is not None:
            culprit: str | None = "a callable"
        elif spec.fit is not None:
            culprit = next(code_in(spec.fit, spec.params), None)
        elif spec.path is not None:
            kind = format_name(spec, folder / spec.path)
            culprit = f"the {kind} format" if FORMATS[kind].runs_code else None
        else:
            return
        if culprit:
            safe = ", ".join(kind for kind, entry in FORMATS.items() if not entry.runs_code)
            raise InputError(
                f"--no-code refuses {culprit}, because it can run code. Use one of the formats {safe}; or, "
                "if you trust its source, leave out --no-code."
            )


def open_model(name: str, spec: schema.ModelSpec, folder: Path, given: object | None = None) -> Opened:
    """`given` is a fitted object or a function that stands in for whatever the spec names."""
    with _about(name, *_source_key(spec)):
        sha256 = None
        if given is not None:
            if spec.sha256 is not None:
                raise InputError("An object in memory cannot match a sha256. Remove the pin, or use the file.")
            with blamed("It could not be read as a model"):
                opened = open_object(given, shared=True)
        else:
            if file := model_file(spec):
                sha256 = verified(folder, file, spec.sha256, ("models", name))
            elif spec.sha256 is not None:
                message = "sha256 pins a file. Name the callable as file.py:name, or remove the pin."
                raise InputError(message, ("models", name, "sha256"))
            opened = _open(spec, folder / file if file else None, folder)
            if spec.sha256 and spec.format == "onnx" and not opened.self_contained and not is_onnx(spec.path or ""):
                raise InputError("A pin covers its external weights only if the file's name ends in .onnx. Rename it.")
    with _about(name, "features"):
        columns = _columns(opened, spec)
    return replace(opened, name=name, spec=spec, columns=columns, sha256=sha256, in_memory=given is not None)


def bind(
    opened: Opened,
    table: Table,
    *,
    features: Sequence[str],
    seed: int,
    explained_class: str | None,
    training: Table | None = None,
    declared_levels: Collection[str] = (),
    declared_types: Collection[str] = (),
    declared_missing: Collection[str] = (),
) -> Model:
    """`features` are the columns, in order, of a model that names none; `training` is the rows for `fit`."""

    def bind_as(keys: dict[str, Any]) -> tuple[Model, Binding]:
        binding = Binding(
            name=opened.name,
            spec=opened.spec.model_copy(update=keys),
            table=table,
            training=training or table,
            columns=tuple(names),
            names=tuple(names.values()),
            seed=seed,
            explained_class=explained_class,
            declared_levels=declared_levels,
            settled=opened.self_contained and all(map(is_released, opened.modules)),
        )
        if is_unnamed:
            binding.notes.append(f"It does not name its columns and is given, in order: {', '.join(names)}.")
        with advising_text(binding):
            model = opened.adapt(binding)
        if opened.spec.fit is None:  # else it was trained on the values as they were read
            if placeholders := find_placeholders(model, binding, only_text="onnxruntime" in opened.modules):
                binding.placeholders.update(placeholders)
                model = opened.adapt(binding)
            check_spellings(model, binding, declared={*declared_levels, *declared_types})
            check_missing_words(model, binding, declared_missing)
        return with_aim(check_offset(model, binding), binding), binding

    with _about(opened.name):
        names = match_columns(opened, table, features)
        is_unnamed = opened.columns is None and opened.width is not None and len(names) > 1
        model, binding = bind_as({})
        if opened.spec.missing is not None and bare_xgboost(model.estimator) is None:
            message = "missing is for an XGBoost model that takes the data's columns directly. Remove it."
            raise InputError(message, ("models", opened.name, "missing"))
        if binding.doubts and opened.spec.fit is None:
            # A wrong reading must be there to lose, and not be refused for the order of its classes.
            classes = {"classes": list(model.outputs)} if model.classifier else {}
            keys, notes = settle(binding, lambda keys: bind_as(keys | classes)[0])
            model, binding = bind_as(keys)
            binding.notes.extend(notes)
        if is_unnamed and opened.spec.scores is None:
            check_column_order(model, binding)
    return replace(
        model,
        fingerprint=fingerprint(replace(opened, spec=binding.spec), binding, model),
        notes=tuple(dict.fromkeys(binding.notes)),
        assumptions=tuple(dict.fromkeys(binding.assumptions)),
        packages=packages(opened.modules),
        version_mismatches=dict(opened.version_mismatches),
        known_levels=binding.known_levels,
        unseen_levels=binding.unseen_levels,
        categories=frozenset(column for column, need in binding.needs.items() if need.is_category),
    )


@contextmanager
def _about(name: str, *key: str) -> Iterator[None]:
    """Put the model's name and place in the spec on any error from the block."""
    try:
        yield
    except (ModelError, TakesText):
        raise
    except InputError as error:
        raise InputError(f"Model '{name}': {error}", error.key or ("models", name, *key)) from error


def _source_key(spec: schema.ModelSpec) -> list[str]:
    return [key for key in ("path", "callable", "fit") if getattr(spec, key) is not None]


def _open(spec: schema.ModelSpec, path: Path | None, folder: Path) -> Opened:
    if spec.callable is not None:
        return open_callable(spec.callable, path, folder)
    if spec.fit is not None:
        return open_class(spec.fit, spec.params, folder)
    if path is None:
        raise InputError("Say where it comes from: give path, callable or fit.")
    kind = format_name(spec, path)
    with blamed(f"{path.name} could not be read in the {kind} format", "If it is in another, set format."):
        opened: Opened = FORMATS[kind].reader().read(path, folder)
    return opened


def _columns(opened: Opened, spec: schema.ModelSpec) -> tuple[str, ...] | None:
    if spec.features is None:
        return opened.columns
    if repeated := [name for name in spec.features if spec.features.count(name) > 1]:
        raise InputError(f"features lists '{repeated[0]}' twice.")
    if opened.columns is None:
        return tuple(spec.features)
    # Columns go by name: a list in another order must not shuffle them.
    listed = {column_meant(name, opened.columns) for name in spec.features}
    if None in listed or set(opened.columns) - opened.ignored - listed:
        raise InputError(
            f"It names its own columns ({', '.join(opened.columns)}), and features lists others. Remove "
            "features, and give the data's columns those names."
        )
    return opened.columns

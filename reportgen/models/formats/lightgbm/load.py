"""LightGBM: native text files, Boosters and the scikit-learn wrappers."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from reportgen.errors import InputError, require
from reportgen.models.formats.rounds import choose_rounds
from reportgen.models.inputs.converters import inputs_for
from reportgen.models.inputs.spelling import meaning
from reportgen.models.model import Link, Model
from reportgen.models.opened import AS_IS, NUMBER, Binding, Need, Opened
from reportgen.models.outputs.assemble import Returns, assemble
from reportgen.models.outputs.own_labels import OwnLabels

_LINKS: dict[str, Link] = {
    "binary": "logit",
    "cross_entropy": "logit",
    "fair": "identity",
    "gamma": "log",
    "huber": "identity",
    "mape": "identity",
    "poisson": "log",
    "quantile": "identity",
    "regression": "identity",
    "regression_l1": "identity",
    "tweedie": "log",
}


def read(path: Path, folder: Path) -> Opened:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    # LightGBM ends the whole process on some damaged files, so it is given only ones that look whole.
    if not text.startswith("tree\n") or "\nend of trees" not in text:
        raise InputError(f"{path.name} is not a whole LightGBM model. Save it again with Booster.save_model.")
    return wrap(_from_text(re.sub(r"(?m)^tree_sizes=.*\n", "", text, count=1)))


def _from_text(text: str) -> Any:
    return require("lightgbm", "lightgbm", "A LightGBM model").Booster(model_str=text)


def wrap(fitted: Any) -> Opened:
    whole = _booster(fitted)
    classes = getattr(fitted, "classes_", None)
    returns = _returns(_objective(fitted)[0], is_classifier=classes is not None)
    description = "LightGBM booster" if fitted is whole else type(fitted).__name__

    def adapt(binding: Binding) -> Model:
        booster = _cut(whole, binding)
        own_labels = None
        if classes is not None:
            own_labels = OwnLabels(partial(fitted.predict, num_iteration=booster.current_iteration(), num_threads=1))
        model = assemble(
            binding,
            description,
            inputs_for(binding, _needs(fitted, binding), "float64"),
            partial(booster.predict, num_threads=1),
            returns,
            classes,
            own_labels=own_labels,
            link=link(fitted),
            has_rounds=True,
            off_target=off_target_reason(fitted),
        )
        return replace(model, estimator=booster)

    return Opened(adapt, column_names(fitted), whole.num_feature(), modules=frozenset({"lightgbm"}))


def keep_rounds(wrapper: Any, binding: Binding) -> None:
    """Cut a pipeline's last step, in place, to the rounds that the spec asks for."""
    wrapper._Booster = _cut(wrapper.booster_, binding)


def _cut(whole: Any, binding: Binding) -> Any:
    """A copy that holds only the rounds that predict."""
    total = whole.current_iteration()
    best = whole.best_iteration if whole.best_iteration > 0 else None
    if best is None and _field(whole.model_to_string(num_iteration=1), "early_stopping_round") not in ("", "0"):
        best = total  # it was cut when it was saved
    used = choose_rounds(binding, total=total, best=best, default="best")
    return _from_text(whole.model_to_string(num_iteration=used))


def _objective(fitted: Any) -> list[str]:
    """Its name, and then its options."""
    return _field(_booster(fitted).model_to_string(num_iteration=1), "objective").split(" ")


def link(fitted: Any) -> Link | None:
    name, *options = _objective(fitted)
    return None if "sqrt" in options else _LINKS.get(name)


def off_target_reason(fitted: Any) -> str | None:
    return "it gives scores for ranking" if _objective(fitted)[0] in ("lambdarank", "rank_xendcg") else None


def _returns(objective: str, is_classifier: bool) -> Returns:
    if objective in ("binary", "multiclass", "multiclassova"):
        return "probabilities"
    if objective == "cross_entropy":
        return "probabilities" if is_classifier else "unknown"
    return "scores" if is_classifier else "values"


def _booster(fitted: Any) -> Any:
    return fitted.booster_ if hasattr(type(fitted), "booster_") else fitted


def _field(text: str, name: str) -> str:
    match = re.search(rf"(?m)^(?:{name}=(.*)|\[{name}: (.*)\])$", text)
    if match is None:
        return ""
    return match[1] or match[2] or ""


def column_names(fitted: Any) -> tuple[str, ...] | None:
    names = tuple(_booster(fitted).feature_name())
    numbered = [tuple(f"{prefix}{i}" for i in range(len(names))) for prefix in ("", "Column_")]
    return None if names in numbered else names


def needs(fitted: Any) -> list[Need]:
    """For a step of a pipeline, where LightGBM itself turns pandas categories into its codes."""
    booster = _booster(fitted)
    places = _categorical(booster)
    if len(places) != len(booster.pandas_categorical or ()):
        return [AS_IS] * int(booster.num_feature()) if booster.pandas_categorical else _with_levels(booster, [])
    return _with_levels(booster, places)


def _needs(fitted: Any, binding: Binding) -> list[Need]:
    """LightGBM stores the levels of each pandas category, in order, but not the columns that had them."""
    booster = _booster(fitted)
    stored, flagged = booster.pandas_categorical or [], _categorical(booster)
    if not stored:
        return _with_levels(booster, [])
    # An ordered category is not flagged, and a column of plain codes may be: the values must bear it out.
    first = binding.table.frame.head(10_000)
    values = [set(map(meaning, first[column].dropna().unique()[:1000])) for column in binding.columns]
    fits = [[i for i, held in enumerate(values) if held & set(map(meaning, levels))] for levels in stored]
    textual = {i for i, column in enumerate(binding.columns) if binding.table.kinds[column] == "categorical"}
    for places in (sorted({*textual, *flagged}), flagged, sorted(textual)):
        if len(places) == len(stored) and all(i in fit or not fit for i, fit in zip(places, fits, strict=True)):
            return _with_levels(booster, places)
    raise InputError(
        f"It was trained on {len(stored)} pandas category columns and does not record which. Give exactly "
        "those columns type: categorical under features."
    )


def _categorical(booster: Any) -> list[int]:
    text = booster.model_to_string(num_iteration=1)
    listed = {int(i) for i in _field(text, "categorical_feature").split(",") if i.isdecimal()}
    infos = _field(text, "feature_infos").split(" ")
    return [i for i, info in enumerate(infos) if i in listed or not info.startswith(("[", "none"))]


def _with_levels(booster: Any, places: list[int]) -> list[Need]:
    levels = dict(zip(places, booster.pandas_categorical or (), strict=True))
    # A category of plain codes takes them as they are. Its rarest are not listed, so the list is no record of levels.
    plain = dict.fromkeys(_categorical(booster), Need("number", ()))
    return [
        Need("code", tuple(levels[i])) if i in levels else plain.get(i, NUMBER) for i in range(booster.num_feature())
    ]

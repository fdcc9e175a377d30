"""XGBoost's boosters and wrappers."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import InputError, require
from reportgen.data.table import label
from reportgen.models import structure
from reportgen.models.files import Mismatches, mismatch
from reportgen.models.inputs import inputs_for
from reportgen.models.model import FLOAT32, Binding, Doubt, Link, Model, Need, Opened, Traits
from reportgen.models.outputs import SEVERAL_LABELS, OwnLabels, Returns, assemble
from reportgen.models.structure import MarginModel, Matrix, Stages, Unusable

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "logit"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:aft", "survival:cox"), "log"),
    **dict.fromkeys(("reg:absoluteerror", "reg:pseudohubererror", "reg:quantileerror", "reg:squarederror"), "identity"),
    "binary:logitraw": "identity",
}
_OFF_TARGET = {"survival:cox": "it predicts hazard ratios"}

_MOST_MARKERS = 3
_TELLING_SPLITS = 10  # that all send a missing value one way, to show that there was none


def read(path: Path, folder: Path, usual_rounds: Literal["best", "all"] | None = None) -> Opened:
    content = path.read_bytes()
    if not content.lstrip().startswith(b"{"):
        raise InputError(f"{path.name} is not an XGBoost model in JSON or UBJSON. Save it with save_model.")
    mismatches = _check_file(content)
    booster = _library().Booster(model_file=bytearray(content.strip() if _is_json(content) else content))
    if usual_rounds is None and booster.attr("scikit_learn"):
        usual_rounds = "best"
    return replace(wrap(booster, usual_rounds), version_mismatches=mismatches)


def wrap(fitted: Any, usual_rounds: Literal["best", "all"] | None = "all") -> Opened:
    """`usual_rounds` is what predicts where the model is in use, if that is known: a Booster takes them all."""
    whole, own = _booster(fitted), traits(fitted)
    saved_as, description = json.loads(whole.attr("scikit_learn") or "{}").get("_estimator_type"), "XGBoost booster"
    if fitted is not whole:
        saved_as = "classifier" if hasattr(fitted, "predict_proba") else "regressor"
        usual_rounds, description = "best", type(fitted).__name__
    if own.loss.startswith("binary:") and int(_config(whole)["learner_model_param"].get("num_target", 1)) > 1:
        raise InputError(SEVERAL_LABELS)
    returns = _returns(own.loss, saved_as)

    def adapt(binding: Binding) -> Model:
        booster, labels = _cut(whole, binding, usual_rounds), None
        if hasattr(fitted, "predict_proba"):
            rounds = (0, 0) if _is_linear(whole) else (0, booster.num_boosted_rounds())
            labels = OwnLabels(partial(fitted.predict, validate_features=False, iteration_range=rounds))
        prepare = inputs_for(binding, needs(fitted, missing_marker(fitted, binding)), "float32")
        predict = partial(_predict, booster, is_linear=_is_linear(whole), is_softmax=own.loss == "multi:softmax")
        return assemble(binding, description, prepare, predict, returns, own, None, booster, labels)

    return Opened(adapt, column_names(fitted), whole.num_features(), modules=frozenset({"xgboost"}))


def _predict(booster: Any, inputs: Any, *, is_linear: bool, is_softmax: bool) -> Any:
    """multi:softmax predicts labels, so its probabilities come from the margins."""
    if is_linear:
        raw = booster.predict(_library().DMatrix(inputs, nthread=1), output_margin=is_softmax, validate_features=False)
    else:
        raw = booster.inplace_predict(inputs, predict_type="margin" if is_softmax else "value", validate_features=False)
    return structure.SOFTMAX.apply(raw.astype(np.float64).T).T if is_softmax else raw


def _returns(objective: str, saved_as: str | None) -> Returns:
    if objective in ("binary:logitraw", "binary:hinge"):
        return "scores"
    if objective == "binary:logistic" and saved_as == "regressor":
        return "probabilities or values"
    if objective.startswith(("binary:", "multi:")):
        return "probabilities"
    if objective == "reg:logistic" and saved_as != "regressor":
        return "probabilities" if saved_as == "classifier" else "unknown"
    return "values"


def column_names(fitted: Any) -> tuple[str, ...] | None:
    booster = _booster(fitted)
    names = tuple(booster.feature_names or ())
    numbered = [tuple(f"{prefix}{i}" for i in range(booster.num_features())) for prefix in ("", "f")]
    return None if not names or names in numbered else names


def traits(fitted: Any) -> Traits:
    objective = _config(_booster(fitted))["objective"]
    name, level = objective["name"], re.search(r"ile_alpha\W+([\d.e-]+)", json.dumps(objective), re.IGNORECASE)
    link = None if callable(getattr(fitted, "objective", None)) else _LINKS.get(name)
    off_target = "it gives scores for ranking" if name.startswith("rank:") else _OFF_TARGET.get(name)
    return Traits("xgboost", link, off_target, name, level and level[1], FLOAT32)


def keep_rounds(wrapper: Any, binding: Binding) -> None:
    """Cut a pipeline's last step, in place, to the rounds and the offset that the spec asks for."""
    wrapper._Booster = _cut(wrapper.get_booster(), binding, "best")


def _cut(whole: Any, binding: Binding, usual_rounds: Literal["best", "all"] | None) -> Any:
    """A copy that holds only the rounds that predict, on one thread."""
    used = total = whole.num_boosted_rounds()
    best = None if whole.attr("best_iteration") is None else int(whole.attr("best_iteration")) + 1
    if not _is_linear(whole):
        used = binding.choose_rounds(total=total, best=best, default=usual_rounds or "best")
        if best is not None and best < total and usual_rounds != "best":
            question = (
                f"It holds {total} rounds and records round {best} as the best. XGBoost's scikit-learn classes stop "
                "there and a Booster predicts with all, and the file does not say which is in use."
            )
            binding.doubt(Doubt("rounds", ("all", "best"), question, bool(usual_rounds), target_tells=False))
    elif binding.spec.rounds not in (None, "all"):
        raise binding.fault("rounds", "A linear booster keeps only the sum of all its rounds. Remove rounds.")
    booster = whole[:used] if used < total else whole.copy()
    booster.set_attr(best_iteration=None, best_score=None)  # or whatever reads it would cut it again
    if binding.spec.offset and traits(whole).link == "log":
        # A base margin replaces the base score. Under a log link, a base score of 1 is a base margin of 0.
        saved = json.loads(booster.save_raw("json"))
        saved["learner"]["learner_model_param"]["base_score"] = "[1E0]"
        booster = type(booster)(model_file=bytearray(json.dumps(saved), "ascii"))
    booster.set_param({"nthread": 1, "device": "cpu"})
    return booster


def _library() -> Any:
    return require("xgboost", "xgboost", "An XGBoost model")


def _booster(fitted: Any) -> Any:
    return fitted.get_booster() if hasattr(fitted, "get_booster") else fitted


def _config(booster: Any) -> Any:
    return json.loads(booster.save_config())["learner"]


def _is_linear(booster: Any) -> bool:
    return bool(_config(booster)["gradient_booster"]["name"] == "gblinear")


def _forest(booster: Any) -> Any:
    saved = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    return saved.get("gbtree", saved)["model"]


# The columns that it takes


def needs(fitted: Any, marker: float | None = None) -> list[Need]:
    """The form in which it takes each column. `marker` is the number that it reads as missing."""
    booster = _booster(fitted)
    marker = _own_marker(fitted) if marker is None else marker
    number = Need("number", missing=None if np.isnan(marker) else marker)
    types = booster.feature_types or ["float"] * booster.num_features()
    if "c" not in types:
        return [number] * len(types)
    forest = _forest(booster)
    stored = forest.get("cats", {}).get("enc") or [{}] * len(types)
    codes = _split_codes(forest.get("trees", ()))
    wanted = []
    for position, (kind, entry) in enumerate(zip(types, stored, strict=True)):
        levels = _levels(entry)
        # XGBoost 3.1 and 3.2 cut UTF-8 bytes at character offsets, which garbles levels from the first non-ASCII one.
        garbled = any(isinstance(level, str) and not level.isascii() for level in levels or ())
        category = Need("code", levels, number.missing, codes=frozenset(codes[position]), maybe_garbled=garbled)
        wanted.append(category if kind == "c" else number)
    return wanted


def _split_codes(trees: Sequence[Any]) -> dict[int, set[frozenset[int]]]:
    """By column, the codes that each of its splits sends to the right."""
    codes = defaultdict(set)
    for tree in trees:
        spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
        for node, start, size in spans:
            codes[tree["split_indices"][node]].add(frozenset(tree["categories"][start : start + size]))
    return codes


def _levels(stored: dict[str, Any]) -> tuple[Any, ...] | None:
    values = stored.get("values")
    if not values or "offsets" not in stored:
        return tuple(values) if values else None
    content = bytes(byte % 256 for byte in values)
    try:
        return tuple(content[start:end].decode() for start, end in pairwise(stored["offsets"]))
    except UnicodeDecodeError:
        return None


# Which number it may have read as missing: its file does not say, but its splits hint at it


def missing_marker(fitted: Any, binding: Binding) -> float:
    """The number that it reads as missing, or NaN."""
    own = _own_marker(fitted)
    if binding.spec.missing is None:
        if np.isnan(own):
            _doubt_marker(binding, _forest(_booster(fitted)).get("trees", ()), only_zero=hasattr(fitted, "missing"))
        return own
    marker = float(binding.spec.missing)
    if not np.isnan(own) and marker != own:
        raise binding.fault("missing", f"It records {label(own)} as its missing value. Remove missing.")
    if not np.isnan(marker):
        binding.notes.append(f"It reads {label(marker)} as a missing value.")
    return marker


def _own_marker(fitted: Any) -> float:
    marker = getattr(fitted, "missing", None)
    return np.nan if marker is None else float(marker)


@dataclass(frozen=True)
class _SplitColumn:
    name: str
    values: Floats  # the data's distinct ones, ascending
    has_gaps: bool
    thresholds: Floats  # of its splits: a lower value goes left
    missing_left: Bools

    def markers(self) -> Iterator[float]:
        """Zero, and an end of its values that stands apart as -1, -999 and 9999 do."""
        if 0 in self.values:
            yield 0.0
        for end, rest in ((self.values[0], self.values[1:]), (self.values[-1], self.values[:-1])):
            apart = len(rest) > 1 and np.abs(rest - end).min() > np.ptp(rest) and end % 1 == 0
            if apart or _is_nines(end) or (end < 0 and (rest >= 0).all()):
                yield float(end)

    def depends_on(self, marker: float) -> bool:
        return marker in self.values and bool(((marker < self.thresholds) != self.missing_left).any())

    def took_as_value(self, marker: float) -> bool:
        """Whether a threshold is the marker itself, or parts it from all the other values and the missing ones."""
        is_lowest = len(self.values) > 1 and self.values[0] == marker
        return marker in self.thresholds or (is_lowest and self.values[1] in self.thresholds[~self.missing_left])

    def suggests(self, marker: float) -> bool:
        """Whether the marker is the likely source of the missing values that it was trained with."""
        if _is_nines(marker) and len(self.thresholds) < _TELLING_SPLITS:
            return True
        others = self.values[self.values != marker]
        if not len(others) or (self.has_gaps and not _is_nines(marker)):
            return False
        # A split of the missing values from all others lies just past twice the largest, or below the least.
        beyond = np.unique(self.thresholds[self.thresholds > others[-1]])
        above = len(beyond) == 1 and beyond[0] > others[-1] + abs(others[-1])
        below = (self.thresholds[self.missing_left] < others[0] - abs(others[0])).any()
        return bool(above or below or len(np.unique(self.missing_left)) == 2)


def _is_nines(value: float) -> bool:
    return re.fullmatch("-99+|9999*", label(value)) is not None


def _doubt_marker(binding: Binding, trees: Sequence[Any], *, only_zero: bool) -> None:
    """Leave `missing` open where the splits hint at a marker. A wrapper records its own, which leaves `only_zero` open.

    A column that had no missing values in training sends them the same way at every split, and its thresholds are
    values of that column. A sparse matrix makes every absent zero a missing value. `trees` are as in its JSON.
    """
    columns = list(_columns(binding, trees))
    suggested, possible = {}, {}
    for marker in sorted({marker for column in columns for marker in column.markers()}, key=abs, reverse=True):
        affected = [column for column in columns if column.depends_on(marker)]
        if not affected or (only_zero and marker != 0):
            continue
        signs = [column for column in columns if marker in column.values and column.suggests(marker)]
        was_value = any(column.took_as_value(marker) for column in columns)
        if signs and not was_value:
            suggested[marker] = affected[0].name
        elif signs or not was_value:
            possible[marker] = affected[0].name
    if markers := list((suggested | possible).items())[:_MOST_MARKERS]:
        marker, name = markers[0]
        cause = "on a sparse matrix" if marker == 0 else f"with missing={label(marker)}"
        question = (
            f"If it was trained {cause}, it reads {label(marker)} in '{name}' as a missing value and predicts "
            "otherwise. XGBoost does not record that."
        )
        binding.doubt(Doubt("missing", ("nan", *dict(markers)), question, has_default=not suggested))


def _columns(binding: Binding, trees: Sequence[Any]) -> Iterator[_SplitColumn]:
    splits = defaultdict(list)
    for tree in trees:
        fields = ("left_children", "split_type", "split_indices", "split_conditions", "default_left")
        for child, by_category, position, threshold, missing_left in zip(*map(tree.get, fields), strict=False):
            if child >= 0 and not by_category:
                splits[position].append((threshold, missing_left))
    for position, found in sorted(splits.items()):
        name = binding.columns[position]
        cells = binding.table.frame[name]
        if binding.table.kinds[name] in ("numeric", "whole", "boolean") and cells.notna().any():
            values = np.unique(np.asarray(cells.dropna().unique(), dtype=np.float32)).astype(np.float64)
            thresholds, missing_left = np.array(found, dtype=np.float32).astype(np.float64).T
            yield _SplitColumn(name, values, cells.hasnans, thresholds, missing_left.astype(bool))


# The version that saved it


def check_serialized(load: Callable[[], object]) -> Mismatches:
    """For the Boosters inside a pickle or a skops file, which `load` reads once more.

    A loaded Booster has forgotten which version saved it, so its state is looked at on the way in.
    """
    booster_class = _library().Booster
    restore = booster_class.__setstate__
    contents: list[bytes] = []

    def recording(booster: Any, state: dict[str, Any]) -> None:
        contents.append(bytes(state["handle"] or b""))
        restore(booster, state)

    booster_class.__setstate__ = recording
    try:
        load()
    finally:
        booster_class.__setstate__ = restore
    return {package: versions for content in contents for package, versions in _check_file(content).items()}


def _check_file(content: bytes) -> Mismatches:
    """For a model in JSON or UBJSON."""
    # The last entry of a UBJSON model is an array of three integers, each a type marker and one byte.
    in_ubjson = content[-64:].partition(b"version[#L" + (3).to_bytes(8))[2][1:6:2]
    saved = list(json.loads(content).get("version", ()) if _is_json(content) else in_ubjson)
    installed, saved_text = ".".join(_library().__version__.split(".")[:3]), ".".join(map(str, saved))
    if saved[:2] > [int(number) for number in installed.split(".")[:2]]:
        raise InputError(
            f"It was saved by XGBoost {saved_text}, and the installed {installed} is older and can misread it "
            f"without warning. Install XGBoost {saved[0]}.{saved[1]} or later."
        )
    return mismatch("xgboost", saved_text, installed)


def _is_json(content: bytes) -> bool:
    return bool(re.match(rb'\s*{\s*"', content))


# Its trees, for the shortcuts


def read_margins(stages: Stages) -> MarginModel:
    treelite, booster = structure.import_treelite(), _booster(stages.estimator)
    if _is_linear(booster):
        raise Unusable("it is a linear booster")
    # Where it records no levels, or not as whole characters, the columns' own codes count.
    levels = [need.levels for need in needs(booster) if need.form == "code"]
    encode = partial(_encode, levels if all(levels) else None, float(np.float32(_own_marker(stages.estimator))))
    if (best_iteration := booster.attr("best_iteration")) is not None:  # treelite would use the later rounds too
        booster = booster[: int(best_iteration) + 1]
    saved = json.loads(booster.save_raw("json"))
    gradient_booster, objective = saved["learner"]["gradient_booster"], saved["learner"]["objective"]
    gradient_booster.get("gbtree", gradient_booster)["model"].pop("cats", None)  # which treelite refuses
    if objective["name"] == "multi:softmax":  # whose predict_proba is that of softprob
        objective["name"] = "multi:softprob"
    trees = treelite.frontend.from_xgboost_json(json.dumps(saved), allow_unknown_field=True)
    return structure.read_trees(trees, encode)


def _encode(training_levels: Sequence[Any] | None, missing_marker: float, features: Matrix, used: Ints) -> Floats:
    columns = structure.float32_columns(structure.with_category_codes(features, training_levels), used, absent=np.nan)
    columns[columns == missing_marker] = np.nan
    return columns

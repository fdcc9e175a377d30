"""Settles which columns are features, and which are offered to a model that names none."""

from collections.abc import Iterable, Sequence

from reportgen.data.table import Table
from reportgen.errors import Problems
from reportgen.models.inputs.computed import features_behind
from reportgen.models.model import Model
from reportgen.spec import schema


def choose_features(spec: schema.Spec, table: Table, named: Sequence[Model], problems: Problems) -> list[str]:
    """`named` are the models that name their columns. Neither a derived column nor the exposure is a feature."""
    for model in named:
        _check_leaks(table, model.columns, ("models", model.name), problems)
    _check_leaks(table, spec.data.features or (), ("data", "features"), problems)
    used = {name for model in named for name in features_behind(model.columns, table)}
    if spec.data.features:
        features = list(features_behind(spec.data.features, table))
    elif used:
        features = [name for name in table.frame if name in used]
    else:
        others = [*spec.bookkeeping_columns(), *spec.derived]
        behind_exposure = table.derivation.sources([table.exposure]) if table.exposure else []
        if len(behind_exposure) == 1:  # the exposure in other units
            others += behind_exposure
        features = [name for name in table.frame if name not in others]
    for model in named:
        if left_out := [name for name in features_behind(model.columns, table) if name not in features]:
            message = f"the model '{model.name}' also uses {', '.join(left_out)}; add that here."
            problems.add(message, ("data", "features"))
    if not features:
        problems.add("the data has no columns to explain besides the id and the target.", ("data",))
    return features


def offered_columns(spec: schema.Spec, table: Table, features: Sequence[str], width: int | None) -> list[str]:
    """The features and what is derived from them, unless the model's `width` leaves no room for that."""
    listed = list(dict.fromkeys(spec.data.features or features))
    if width == len(listed):
        return listed
    derived = [name for name in table.derivation.computable_from(listed) if name not in spec.bookkeeping_columns()]
    if spec.data.features:
        return list(dict.fromkeys([*listed, *derived]))
    return [name for name in table.frame if name in (*listed, *derived)]


def _check_leaks(table: Table, columns: Iterable[str], key: tuple[str, str], problems: Problems) -> None:
    for name in columns:
        if name in table.derivation and {table.id, table.target} & set(features_behind([name], table)):
            message = f"{table.derivation.explain(name)}, and a model may read neither the target nor the id."
            problems.add(message, key)

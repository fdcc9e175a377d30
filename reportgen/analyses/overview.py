"""Each model's predictions over the whole table."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints
from reportgen.data.table import label
from reportgen.methods.column import numbers
from reportgen.models.model import Model
from reportgen.planner.context import Addition, Context
from reportgen.planner.study import Study
from reportgen.schema.base import is_ordered
from reportgen.schema.records import PREDICTIONS_FILE, Overview
from reportgen.schema.results import Results
from reportgen.schema.store import write_predictions
from reportgen.stats import means
from reportgen.stats.bins import codes_of, grade_codes, shares_of

_QUANTILES = np.linspace(0, 1, 21)
_BINS = 40
_TAIL = 0.005  # of the predictions at each end, which may not stretch the histogram
_HASHED_BITS = 32  # of a number's 53
_HASH_MULTIPLIER = np.uint64(1_000_003)


def plan_overview(context: Context) -> Addition:
    study = context.study
    predictions = {name: context.table_predictions(name) for name in study.models}

    def add(results: Results) -> Results:
        order, data_digest = _identify_rows(study)
        records = []
        for name, values in predictions.items():
            record = _summarise(study, study.models[name], values, order, data_digest)
            if record is not None:
                is_random = results.model_named[name].repeat_gap > 0
                records.append(record.revised(decisions_sha256=None) if is_random else record)
        return results.revised(overview=records)

    def predictions_file(results: Results) -> bytes:
        return write_predictions(_predictions_frame(study, predictions), results)

    if study.spec.report.predictions:
        context.files[PREDICTIONS_FILE] = predictions_file
    return add


def _summarise(study: Study, model: Model, predictions: Floats, order: Ints, data_digest: str) -> Overview | None:
    """Of predictions, rows × outputs. None if no row that counts has one."""
    known = ~np.isnan(predictions[:, 0])
    weights = None if study.table.weights is None else study.table.weights[known]
    if not known.any() or (weights is not None and not weights.any()):
        return None
    class_shares = {}
    if model.classifier and not model.ranking:
        leading = predictions[known].argmax(axis=1)
        totals = np.bincount(leading, weights, minlength=len(model.outputs))
        class_shares = dict(zip(model.outputs, (totals / totals.sum()).tolist(), strict=True))
    record = Overview(
        model=model.name,
        output=study.output,
        rows=int(known.sum()),
        mean=None,
        adverse_rate=None,
        adverse_rows=None,
        quantiles=[],
        edges=[],
        shares=[],
        class_shares=class_shares,
        data_sha256=data_digest,
        decisions_sha256=None,
    )
    if len(model.outputs) > 2:
        names = np.array(model.outputs)[predictions[order].argmax(axis=1)]
        record = record.revised(decisions_sha256=hashlib.sha256("\0".join(names).encode()).hexdigest())
    if study.output is None:
        return record

    responses = predictions[:, model.outputs.index(study.output)]
    values = responses[known]
    edges, shares = _histogram(values, weights, logarithmic=study.spec.output.scale == "log")
    record = record.revised(
        mean=float(means.mean(values, weights)),
        quantiles=means.quantiles(values, _QUANTILES, weights).tolist(),
        edges=edges.tolist(),
        shares=shares.tolist(),
    )
    if (decision := study.decision_of(model.name)) is None:
        return record
    adverse = decision.is_adverse(responses)
    return record.revised(
        adverse_rate=float(means.mean(adverse[known].astype(float), weights)),
        adverse_rows=int(adverse.sum()),
        decisions_sha256=hashlib.sha256(adverse[order].tobytes()).hexdigest(),
    )


def _histogram(values: Floats, weights: Floats | None, *, logarithmic: bool) -> tuple[Floats, Floats]:
    low, high = means.quantiles(values, [_TAIL, 1 - _TAIL], weights)
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        return np.array([]), np.array([])
    edges = np.geomspace(low, high, _BINS + 1) if logarithmic and low > 0 else np.linspace(low, high, _BINS + 1)
    return edges, shares_of(codes_of(values, edges[1:-1], cut_starts_bin=True), weights, _BINS)[:-1]


def _identify_rows(study: Study) -> tuple[Ints, str]:
    """An order of the rows that their ids fix, if they have any, and a digest of the rows in that order."""
    table = study.table
    hashes = np.zeros(len(table.frame), dtype=np.uint64)
    order = np.arange(len(hashes))
    if table.id:
        hashes = pd.util.hash_array(table.frame[table.id].to_numpy(dtype=object), categorize=False)
        order = np.argsort(hashes, kind="stable")
    for name in sorted(study.features):
        hashes = hashes * _HASH_MULTIPLIER + _cell_hashes(table.frame[name], is_ordered(table.kinds[name]))
    return order, hashlib.sha256(hashes[order].astype("<u8").tobytes()).hexdigest()


def _cell_hashes(column: pd.Series, ordered: bool) -> np.ndarray:
    """The same for the same values in any dtype, and after a trip through a text file has moved their last digits."""
    if ordered:
        points = numbers(column)
        mantissas, exponents = np.frexp(np.where(np.isnan(points), np.inf, points))
        rounded = np.ldexp(np.round(mantissas * 2**_HASHED_BITS), exponents - _HASHED_BITS) + 0.0
        return np.asarray(pd.util.hash_array(rounded))
    codes, levels = pd.factorize(column)
    texts = np.array([*map(label, levels), "\0"], dtype=object)
    return np.asarray(pd.util.hash_array(texts, categorize=False)[codes])


def _predictions_frame(study: Study, predictions: Mapping[str, Floats]) -> pd.DataFrame:
    table = study.table
    columns: dict[str, Any] = (
        {"id": table.frame[table.id].to_numpy(dtype=object)} if table.id else {"row": np.arange(len(table.frame))}
    )
    for name, values in predictions.items():
        outputs = np.array(study.models[name].outputs, dtype=object)
        known = ~np.isnan(values[:, 0])
        if study.output is None:
            columns[f"prediction_{name}"] = values.max(axis=1)
            columns[f"class_{name}"] = pd.Series(outputs[values.argmax(axis=1)]).where(known, None).to_numpy()
            continue
        responses = values[:, study.models[name].outputs.index(study.output)]
        columns[f"prediction_{name}"] = responses
        if decision := study.decision_of(name):
            outcomes = np.where(responses >= decision.cutoff, decision.above, decision.below)
            columns[f"outcome_{name}"] = pd.Series(outcomes, dtype=object).where(known, None).to_numpy()
        if grades := study.grades_of(name):
            names = np.array([*(grade.name for grade in grades), None], dtype=object)  # the last is for no prediction
            columns[f"grade_{name}"] = names[grade_codes(responses, [grade.start for grade in grades])]
    return pd.DataFrame(columns)

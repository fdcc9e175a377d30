"""Chooses the rows that the audited model was built on and the later ones, and runs every search on them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reportgen.analyses.evaluation import target_of
from reportgen.analyses.flaws import in_data, in_model  # noqa: F401 (each registers its searches)
from reportgen.analyses.flaws.case import LEAST_SEARCHED, SEARCHES, Caller, Case, Rows, Subject, Unsearchable, enough
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import InputError
from reportgen.data.cells import matches, parse_cell
from reportgen.engine.tasks import Cost
from reportgen.methods.column import numbers, quantities
from reportgen.models.model import observed, why_not_comparable
from reportgen.planner.context import Addition, Context
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.schema.base import Record, is_ordered
from reportgen.schema.checks import CheckDisparity, CheckUnused
from reportgen.schema.expression import names_in
from reportgen.schema.fields import Selector
from reportgen.schema.gaps import CompareDisparity
from reportgen.schema.records import Caveat, Search
from reportgen.stats.sampling import draw

_MOST_ROWS = 20_000  # of a sample
_MOST_CLASSES = 5


class Found(Record):
    caveats: list[Caveat]
    searches: list[Search]


def plan_search(context: Context) -> Addition:
    study, model = context.study, context.study.audited
    built_sample, samples = _samples(study)
    subject = _subject(study)
    copies = _copies(study, subject, [selected for _, _, selected in samples])
    rows = [_drawn(study, subject, *sample, is_copy) for sample, is_copy in zip(samples, copies, strict=True)]
    cost = Cost("predict", min(sum(map(len, rows)), subject.budget))
    task = context.tasks.add("flaws", model.name, cost, partial(search, subject, rows))
    labels = {name: feature.label for name, feature in study.spec.features.items()}
    return lambda results: results.revised(built_on=built_sample, **_labelled(task.result().model_dump(), labels))


def _labelled(content: Any, labels: Mapping[str, str | None]) -> Any:
    """With each mark of `Case.label` filled in."""
    if isinstance(content, dict):
        return {_labelled(key, labels): _labelled(value, labels) for key, value in content.items()}
    if isinstance(content, list):
        return [_labelled(item, labels) for item in content]
    if isinstance(content, str):
        return re.sub("\x02([^\x03]*)\x03", lambda mark: labels.get(mark[1]) or mark[1], content)
    return content


def _samples(study: Study) -> tuple[str | None, list[tuple[str | None, str, Selected]]]:
    """The sample that the model was built on, if it is one, and those rows and the later ones with their names."""
    spec, model = study.spec, study.audited
    named = {name: study.rows.select(Selector(sample=name), ("samples", name)) for name in spec.samples}
    everything, train = study.rows.select(Selector(), ("data",)), spec.models[model.name].train
    if train is not None and model.trained_on is None:
        trained = study.rows.select(train, ("models", model.name, "train"))
    elif model.trained_on is not None:
        trained = replace(everything, positions=model.trained_on)
    elif len(named) > 1:
        first = spec.built_sample()
        return first, [(name, name, named[name]) for name in dict.fromkeys([first, *named])]
    else:
        return None, [(None, "the data", everything)]

    def untrained(rows: Selected) -> Selected:
        return rows.at(~np.isin(rows.positions, trained.positions)) if rows.path == trained.path else rows

    source = train.sample if train else None
    later: list[tuple[str | None, str, Selected]] = [
        (name, name if len(rest.positions) == len(rows.positions) else f"the held-out part of {name}", rest)
        for name, rows in named.items()
        if len((rest := untrained(rows)).positions) >= LEAST_SEARCHED
    ]
    if not later and len(untrained(everything).positions):
        later = [(None, "the held-out data", untrained(everything))]
    return source, [(source, source or "the training data", trained), *later]


def _subject(study: Study) -> Subject:
    spec, table, model = study.spec, study.table, study.audited
    features = [name for name in study.features if name in model.columns or not model.can_be_called]
    named = []
    cuts: dict[str, list[float]] = {}
    for entry, _ in spec.entries():
        named += entry.features if isinstance(entry, CheckUnused) else []
        if not isinstance(entry, CompareDisparity | CheckDisparity):
            continue
        named += entry.bookkeeping_columns()
        for name in entry.by or ():
            with suppress(InputError, KeyError):  # the comparison tells what is wrong with them
                if is_ordered(table.kinds[name]) and (texts := entry.cuts_of(name)):
                    cuts[name] = numbers(pd.Series([parse_cell(table, name, text) for text in texts])).tolist()
    columns = [column for name in named for column in matches(name, table.frame.columns)]
    protected = [name for name in dict.fromkeys(columns) if name not in (table.target, table.id)]
    selectors = [*spec.samples.values(), spec.models[model.name].train or Selector()]
    read = [name for selector in selectors if selector.where for name in names_in(selector.where)]
    names = [*features, *protected]
    without_target = None if table.target else "no target is named"
    if table.target and why_not_comparable(model, table.frame[table.target]):
        without_target = "the model cannot be scored against the target"
    return Subject(
        model=model,
        form=study.form_of(model),
        decision=study.decision_of(model.name),
        features=features,
        protected=protected,
        cuts=cuts,
        splitting=table.derivation.sources(column for name in read for column in matches(name, table.frame.columns)),
        kinds={name: study.kinds.get(name, table.kinds[name]) for name in names},
        special={name: list(table.special[name]) for name in names if name in table.special},
        without_target=without_target,
        share_of="rows" if table.weights is None else "the weight" if table.total_weight else "the exposure",
        budget=spec.shapley.budget,
        seed=spec.seed,
    )


def _copies(study: Study, subject: Subject, samples: list[Selected]) -> list[Bools]:
    """For each sample's rows, whether another row of the first has the same features and target."""
    if len(samples) == 1 or not subject.features:
        return [np.zeros(len(rows.positions), dtype=bool) for rows in samples]
    names = [*subject.features, *([] if subject.model.can_be_called else subject.model.columns), study.table.target]
    names = [name for name in names if name and all(name in rows.table.kinds for rows in samples)]
    # A whole number in one file may be a float in another.
    floats = {name: float for name in names if name and study.table.kinds[name] in ("numeric", "whole")}
    built, *later = (
        pd.util.hash_pandas_object(rows.table.frame[names].iloc[rows.positions].astype(floats), index=False)
        for rows in samples
    )
    return [built.duplicated(keep=False).to_numpy(), *(hashes.isin(built).to_numpy() for hashes in later)]


def _drawn(study: Study, subject: Subject, sample: str | None, name: str, selected: Selected, is_copy: Bools) -> Rows:
    weights = np.ones(len(is_copy)) if selected.weights is None else selected.weights
    counted = np.flatnonzero(weights > 0)
    drawn: Ints = counted[draw(len(counted), _MOST_ROWS, subject.seed, "flaws")]
    selected = selected.at(drawn)
    frame, target, exposure = selected.frame, target_of(study, selected), study.table.exposure
    is_scored = target is not None and not subject.without_target and not why_not_comparable(subject.model, target)
    return Rows(
        sample=sample,
        name=name,
        total=len(counted),
        frame=frame.reindex(columns=list(dict.fromkeys([*subject.model.columns, *subject.kinds]))),
        weights=weights[drawn] / weights.max(initial=0),
        exposures=numbers(frame[exposure]) if exposure in frame else np.ones(len(drawn)),
        truth=observed(subject.model, target) if is_scored and target is not None else None,
        is_copy=is_copy[drawn],
    )


def search(subject: Subject, samples: list[Rows]) -> Found:
    """The first of the samples is the one that the model was built on."""
    samples, levels = _encoded(subject, samples)
    built, *later = samples
    # The explained output, or else the commonest classes, each against the rest.
    counts = np.zeros(len(subject.form.classes)) if built.truth is None else np.nansum(built.truth, axis=0)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES].tolist()
    caller, columns = Caller(subject, samples), commonest if subject.form.column is None else [subject.form.column]
    followers: list[Rows | None] = [*later] or [None]
    cases = [Case(subject, caller, levels, built, rows, column) for rows in followers for column in columns]
    scopes = {"once": cases[:1], "samples": cases[:: len(columns)], "classes": cases}
    caveats: list[Caveat] = []
    searches = []
    for code, (find, scope) in SEARCHES.items():
        found: list[Caveat] = []
        obstacles = []
        for case in scopes[scope]:
            try:
                enough(built)
                found += (caveat.revised(code=code) for caveat in find(case))
            except Unsearchable as obstacle:
                obstacles.append(Search(code=code, obstacle=obstacle.reason, spec_advice=obstacle.hint))
        is_unsearched = len(obstacles) == len(scopes[scope]) and not found
        searches.append(obstacles[0] if is_unsearched else Search(code=code))
        # A flaw that shows in several samples or classes is told where it costs most.
        worst: dict[tuple[str, ...], Caveat] = {}
        for caveat in sorted(found, key=lambda caveat: -caveat.numbers["stake"]):
            worst.setdefault(() if caveat.segment else tuple(caveat.features), caveat)
        caveats += worst.values()
    return Found(caveats=caveats, searches=searches)


def _encoded(subject: Subject, samples: list[Rows]) -> tuple[list[Rows], dict[str, list[Any]]]:
    """With every column as numbers. A special code is no quantity, and a level has one position in all samples."""
    columns: dict[str, Floats] = {}
    levels = {}
    for name, kind in subject.kinds.items():
        parts = [rows.frame[name] for rows in samples]
        if is_ordered(kind):
            points = np.concatenate([quantities(part, subject.special.get(name, ())) for part in parts])
            columns[name] = np.where(np.isinf(points), np.nan, points)
        else:
            codes, distinct = pd.factorize(np.concatenate([part.to_numpy(dtype=object) for part in parts]), sort=True)
            columns[name], levels[name] = np.where(codes < 0, np.nan, codes), list(distinct)
    ends = np.cumsum([len(rows) for rows in samples])
    return [
        replace(rows, points={name: points[end - len(rows) : end] for name, points in columns.items()})
        for rows, end in zip(samples, ends, strict=True)
    ], levels

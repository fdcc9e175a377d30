"""Proposes the further lines of a first spec that the data and the models allow."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import pandas as pd

from reportgen.errors import InputError
from reportgen.starter import columns
from reportgen.starter.draft import Draft, Keys, plan_trial
from reportgen.starter.quoting import scalar

_MOST_LISTED_CLASSES = 12
_LEAST_ROWS = 30  # with fewer, ALE gives only a note and pairs say little


@dataclass(frozen=True)
class Proposal:
    section: str  # a top-level key of the spec
    key: str | None  # within the section; None for an item of a list, or for the whole section
    value: Any
    remark: str = ""
    needs: tuple[str, ...] = ()  # the sections or keys of other proposals, without which it does not build

    @property
    def is_item(self) -> bool:
        return self.section in ("comparisons", "checks")


@dataclass(frozen=True)
class _Roles:
    """The columns that seem to have a role, where the draft gives them none."""

    target: str | None
    weight: str | None
    exposure: str | None
    split: columns.Split | None
    group: str | None


def workable_proposals(draft: Draft, no_code: bool) -> list[Proposal]:
    """Those with which the spec can still be planned."""
    try:
        predictions = columns.first_predictions(draft.study)
    except InputError:
        return []  # the build names the row on which the model fails
    proposals = list(_proposals(draft, predictions))
    if _plans(draft, proposals, no_code):
        return proposals
    kept: list[Proposal] = []
    for proposal in proposals:
        if _plans(draft, [*kept, proposal], no_code):
            kept.append(proposal)
    return kept


def _plans(draft: Draft, proposals: Sequence[Proposal], no_code: bool) -> bool:
    keys = deepcopy(draft.keys())
    for proposal in proposals:
        if proposal.is_item:
            keys.setdefault(proposal.section, []).append(proposal.value)
        elif proposal.key is None:
            keys[proposal.section] = proposal.value
        else:
            keys.setdefault(proposal.section, {})[proposal.key] = proposal.value
    try:
        plan_trial(keys, no_code)
    except InputError:
        return False
    return True


def _proposals(draft: Draft, predictions: pd.DataFrame) -> Iterator[Proposal]:
    """Each comes after those that it needs."""
    roles = _roles(draft, predictions)
    if roles.target:
        yield Proposal("data", "target", roles.target, "the unused column that follows the predictions most closely")
    if roles.weight:
        yield Proposal("data", "weight", roles.weight, "if each row stands for that many cases")
    if roles.exposure:
        yield Proposal(
            "data", "exposure", roles.exposure, "if the target is a total over it, and predictions are rates"
        )
    has_target = bool(draft.data["target"] or roles.target)
    has_benchmark = has_target and len(draft.models) == 1 and "benchmark" not in draft.models
    yield from _decision(draft, predictions)
    if roles.split:
        for name, condition in roles.split.conditions.items():
            yield Proposal("samples", name, {"where": condition})
    if has_benchmark:
        yield _benchmark(draft, roles)
    yield from _audits(draft, roles, has_target, has_benchmark)
    study = draft.study
    yield Proposal("comparisons", None, {"compare": "population"}, "which features matter most")
    if len(study.features) > 1 and len(study.table.frame) >= _LEAST_ROWS:
        yield Proposal("comparisons", None, {"compare": "ale"}, "each feature's effect within the data")
        yield Proposal("comparisons", None, {"compare": "pairs"}, "which features act together")
    labelled = study.features[0]
    yield Proposal("features", labelled, {"label": labelled}, "also unit, reason, fixed: true")


def _roles(draft: Draft, predictions: pd.DataFrame) -> _Roles:
    study, table = draft.study, draft.study.table
    spoken_for = [draft.data["id"], draft.data["target"], *(entry.get("scores") for entry in draft.models.values())]

    def free(*others: str | None) -> list[str]:
        return [name for name in table.frame if name not in (*spoken_for, *others)]

    not_inputs = [name for name in free() if not draft.is_model_column(name)]
    weight = columns.weight_column(table, not_inputs)
    exposure = None
    if not study.audited.classifier:
        exposure = columns.exposure_column(table, [name for name in not_inputs if name != weight])
    target = None if draft.data["target"] else columns.target_column(study, predictions, free(weight, exposure))
    split = columns.split(table, free(target))
    unused = [name for name in table.frame if name not in study.features]
    group = columns.group_column(table, free(target, weight, exposure, split.column if split else None), unused)
    return _Roles(target, weight, exposure, split, group)


def _benchmark(draft: Draft, roles: _Roles) -> Proposal:
    if draft.study.audited.classifier:
        estimator = "LogisticRegression"
    else:
        estimator = "PoissonRegressor" if roles.exposure else "LinearRegression"
    # It must not learn from the sample on which the models are compared.
    rows: Keys = {"train": {"sample": next(iter(roles.split.conditions))}} if roles.split else {"holdout": 0.25}
    entry = {"fit": f"sklearn.linear_model.{estimator}"} | rows
    return Proposal("models", "benchmark", entry, needs=("target", "samples"))


def _decision(draft: Draft, predictions: pd.DataFrame) -> Iterator[Proposal]:
    model = draft.study.audited
    output = draft.scored_class or str(predictions.mean().idxmin())
    if model.classifier and not draft.scored_class:
        listed = ", ".join(map(scalar, model.outputs[:_MOST_LISTED_CLASSES]))
        default = draft.study.output
        otherwise = scalar(default) if default else "each row's predicted class"
        yield Proposal("output", None, {"class": output}, f"the least likely of {listed}; without it, {otherwise}")
    if model.probabilities:
        cutoff, question = 0.5, f"is a high probability of {scalar(output)} the adverse outcome?"
    else:
        cutoff = float(f"{predictions[output].median():.3g}")
        question = "about the median; is a high prediction the adverse outcome?"
    yield Proposal("decision", None, {"cutoff": cutoff, "adverse": "above"}, question, ("output",))


def _audits(draft: Draft, roles: _Roles, has_target: bool, has_benchmark: bool) -> Iterator[Proposal]:
    """The comparisons of the whole table, each with its check."""
    model = draft.study.audited
    samples = list(roles.split.conditions) if roles.split else []
    later: Keys = {"sample": samples[1]} if samples else {}
    audited: Keys = {"models": [model.name]} if has_benchmark or len(draft.models) > 1 else {}
    one_class = ("output",) if draft.study.output is None else ()

    def comparison(kind: str, keys: Keys, *needs: str, remark: str = "") -> Proposal:
        return Proposal("comparisons", None, {"compare": kind} | keys, remark, needs)

    def check(kind: str, keys: Keys, *needs: str) -> Proposal:
        return Proposal("checks", None, {"check": kind} | keys, needs=needs)

    if has_target:
        limit = {"metric": "auc", "min": 0.7} if model.classifier else {"metric": "r2", "min": 0.5}
        if roles.exposure:
            limit = {"metric": "actual-over-expected", "min": 0.9, "max": 1.1}
        exposure = ("exposure",) if roles.exposure else ()
        yield comparison("performance", {"samples": samples} if samples else {}, "target", "samples")
        yield check("performance", limit | later | audited, "target", *exposure, "samples")
    if samples:
        periods = {"from": samples[0], "to": samples[1]}
        yield comparison("drift", periods, *one_class, "samples")
        yield check("drift", periods | {"max": 0.25} | audited, *one_class, "samples")
    if roles.group:
        is_withheld = roles.group in draft.study.features and not draft.is_model_column(roles.group)
        remark = "the model then no longer gets this column" if is_withheld else ""
        yield comparison("disparity", {"by": roles.group} | later, *one_class, "samples", remark=remark)
        limit = {"by": roles.group, "min": 0.8} | later
        needs = ("output", "decision", "samples")
        yield Proposal("checks", None, {"check": "disparity"} | limit | audited, remark, needs)
    if has_benchmark or len(draft.models) > 1:
        benchmark = ("target", "benchmark") if has_benchmark else ()
        yield comparison("challenger", later, *benchmark, *one_class, "samples")
    if len(draft.models) > 1:
        yield check("swaps", {"max": 0.05}, "output", "decision")

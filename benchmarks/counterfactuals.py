"""Counterfactuals beside dice-ml and NICE, for 60 declined rows of the credit data. CPU time on one thread.

Every answer is held to the same rules: the model approves it, it keeps the fixed features and the constraint, and
each changed value is plausible by reportgen's own plausibility model, which the peers do not know of.

NICEx pins an old NumPy and pandas, so this part stands alone. In the benchmark's environment:

    pip install dice-ml && pip install --no-deps NICEx
    python -m benchmarks.counterfactuals
"""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from typing import Any

import dice_ml
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from nice import NICE
from raiutils.exceptions import UserConfigValidationException
from threadpoolctl import threadpool_limits

from benchmarks.table import Row, show
from benchmarks.workloads import BOOSTING, dataset, timed
from reportgen.analyses.plan import make_plan
from reportgen.methods.counterfactual import ChangedRows
from reportgen.schema.document import load

ROWS = 60
FIXED = ["Age", "Marital", "Records"]
CATEGORIES = ["Home", "Marital", "Records", "Job"]
Changes = dict[str, float]


class Credit:
    def __init__(self) -> None:
        self.frame, status = dataset("credit_data", "Status")
        self.bad = (status == 0).astype(int)
        self.estimator = LGBMClassifier(**BOOSTING).fit(self.frame.to_numpy(), self.bad)
        declined = self.frame[self.predict_proba(self.frame)[:, 1] >= 0.5]
        self.declined = declined.sample(ROWS, random_state=0).index.tolist()
        spec = {
            "features": {
                name: {"fixed": name in FIXED, "type": "categorical" if name in CATEGORIES else "numeric"}
                for name in self.frame
            },
            "constraints": ["Amount <= Price"],
            "decision": {"cutoff": 0.5},
            "instances": [{"row": row} for row in self.declined],
            "comparisons": [],
        }
        models = {"risk": lambda rows: self.predict_proba(rows)[:, 1]}
        plan = make_plan(load(spec, given_models=list(models)), self.frame, models)
        self.table = plan.study.table.frame
        # Every report fits these, with or without counterfactuals.
        for task in plan.tasks:
            if task.kind == "plausibility":
                task.result_now()
        self.searches = [task.call for task in plan.tasks if task.kind == "counterfactuals"]
        self.rules = self.searches[0].args[-1]

    def predict_proba(self, rows: Any) -> Any:
        values = rows[list(self.frame)] if isinstance(rows, pd.DataFrame) else rows
        risk = self.estimator.booster_.predict(np.asarray(values, dtype=float), num_threads=1)
        return np.column_stack([1 - risk, risk])

    def changes(self, row: int, final: Any) -> Changes:
        values = dict(zip(self.frame, np.asarray(final, dtype=float).tolist(), strict=True))
        return {name: value for name, value in values.items() if value != self.frame.loc[row, name]}

    def is_valid(self, row: int, changes: Changes) -> bool:
        final = self.frame.loc[[row]].assign(**changes)
        breaks = bool({"Amount", "Price"} & set(changes)) and final["Amount"].item() > final["Price"].item()
        return bool(self.predict_proba(final)[0, 1] < 0.5 and not breaks and not set(FIXED) & set(changes))

    def is_plausible(self, row: int, changes: Changes) -> bool:
        options = {}
        for name, value in changes.items():
            cell = self.table[name][self.frame[name] == value].head(1) if name in CATEGORIES else pd.Series([value])
            options[name] = cell.reset_index(drop=True), np.ones(1)
        rows = ChangedRows(self.table.loc[[row]].reset_index(drop=True), options)
        return bool(rows.plausible(np.ones((1, len(changes)), dtype=int), self.rules.model, self.rules.rule)[0])


def ours(credit: Credit) -> Iterator[tuple[list[Changes], float]]:
    for search in credit.searches:
        (outcome,), seconds = timed(search)
        yield [{name: float(value) for name, value in answer.changes.items()} for answer in outcome.answers], seconds


def with_dice(credit: Credit) -> Iterator[tuple[list[Changes], float]]:
    """Its default method, asked for three answers."""
    frame = credit.frame.astype(int).astype(dict.fromkeys(CATEGORIES, str))
    numbers = [name for name in frame if name not in CATEGORIES]
    data = dice_ml.Data(dataframe=frame.assign(bad=credit.bad), continuous_features=numbers, outcome_name="bad")
    explainer = dice_ml.Dice(data, dice_ml.Model(model=credit, backend="sklearn"), method="random")
    free = [name for name in frame if name not in FIXED]

    def explain(row: int) -> list[Changes]:
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                result = explainer.generate_counterfactuals(frame.loc[[row]], 3, features_to_vary=free, random_seed=0)
        except UserConfigValidationException:  # how it says that it has no answer
            return []
        examples = result.cf_examples_list[0]
        finals = examples.final_cfs_df if examples.final_cfs_df_sparse is None else examples.final_cfs_df_sparse
        return [credit.changes(row, final) for final in finals[list(frame)].to_numpy()]

    return (timed(partial(explain, row)) for row in credit.declined)


def with_nice(credit: Credit) -> Iterator[tuple[list[Changes], float]]:
    """It cannot fix features, so its neighbours are given the row's own values of those."""
    categories = [credit.frame.columns.get_loc(name) for name in CATEGORIES]
    for row in credit.declined:
        neighbours = credit.frame.assign(**credit.frame.loc[row, FIXED]).to_numpy(copy=True)
        explainer = NICE(credit.predict_proba, neighbours, categories, y_train=credit.bad.to_numpy())
        final, seconds = timed(partial(explainer.explain, credit.frame.loc[[row]].to_numpy(copy=True)))
        yield [credit.changes(row, final[0])], seconds


def against_peers() -> Iterator[Row]:
    credit = Credit()
    work = f"counterfactuals for {ROWS} declined credit rows"

    def fewest_changes(runs: list[tuple[list[Changes], float]], *, plausible: bool) -> dict[int, int]:
        fewest = {}
        for row, (answers, _) in zip(credit.declined, runs, strict=True):
            valid = [changes for changes in answers if credit.is_valid(row, changes)]
            kept = [changes for changes in valid if not plausible or credit.is_plausible(row, changes)]
            if kept:
                fewest[row] = min(map(len, kept))
        return fewest

    runs = list(ours(credit))
    own, times = fewest_changes(runs, plausible=True), [seconds for _, seconds in runs]
    checks = [
        credit.is_valid(row, changes)
        for row, (answers, _) in zip(credit.declined, runs, strict=True)
        for changes in answers
    ]
    yield Row(work, "the model", "every answer valid", f"{sum(checks)} of {len(checks)}", all(checks))
    measured = f"{np.mean(times):.2f} s on average, {max(times):.2f} s at most"
    yield Row(work, "", "1 s a row", measured, max(times) <= 1)
    for name, peer in {"NICE": with_nice, "dice-ml": with_dice}.items():
        runs = list(peer(credit))
        valid, plausible = fewest_changes(runs, plausible=False), fewest_changes(runs, plausible=True)
        seconds = np.mean([seconds for _, seconds in runs])
        measured = f"{len(own)} against {len(plausible)}; it has {len(valid)} valid, in {seconds:.2f} s a row"
        yield Row(work, name, "as many rows answered plausibly", measured, len(own) >= len(plausible))
        for kind, theirs in {"plausible": plausible, "valid": valid}.items():
            shared = [row for row in own if row in theirs]
            our_mean, their_mean = (np.mean([counts[row] for row in shared]) for counts in (own, theirs))
            measured = f"{our_mean:.2f} against {their_mean:.2f}, on the {len(shared)} rows that both answer"
            yield Row(work, f"{name}, {kind} answers", "no more changes", measured, bool(our_mean <= their_mean))


if __name__ == "__main__":
    with threadpool_limits(1):
        show(against_peers())

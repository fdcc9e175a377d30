"""Runs the full suite of deepchecks on the cases that flaws.py wrote. It needs an environment of its own."""

import json
import logging
import os
import sys
import warnings
from pathlib import Path

os.environ["DISABLE_LATEST_VERSION_CHECK"] = os.environ["DISABLE_DEEPCHECKS_ANONYMOUS_TELEMETRY"] = "True"

import deepchecks
import numpy as np
import pandas as pd
from deepchecks.tabular import Dataset
from deepchecks.tabular.suites import full_suite


def alarms(case):
    datasets, arguments = [], {}
    for part, (columns, predictions) in zip(("train", "test"), case["samples"], strict=True):
        rows, predictions = pd.DataFrame(columns), np.array(predictions)
        rows.index += sum(map(len, datasets))
        levels = list(rows[case["features"]].select_dtypes(exclude="number"))
        kind = "regression" if not case["is_class"] else "binary" if predictions.shape[1] == 2 else "multiclass"
        datasets.append(Dataset(rows, case["target"], case["features"], levels, label_type=kind))
        if case["is_class"]:
            classes = np.array(sorted(set(case["samples"][0][0][case["target"]])))
            arguments[f"y_proba_{part}"], predictions = predictions, classes[predictions.argmax(axis=1)]
        arguments[f"y_pred_{part}"] = predictions
    result = full_suite().run(*datasets, with_display=False, **arguments)
    return [
        (check.get_header(), condition.details)
        for check in result.get_not_passed_checks()
        for condition in check.conditions_results
        if not condition.is_pass()
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    deepchecks.set_verbosity(logging.ERROR)
    path = Path(sys.argv[1])
    answers = [alarms(case) for case in json.loads(path.read_text())]
    path.with_suffix(".answers").write_text(json.dumps(answers))

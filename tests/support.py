"""Small data and models whose right answers are known in closed form."""

import html
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import reportgen

ROOT = Path(__file__).parents[1]


def independent(rows=120, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.uniform(0, 10, (rows, 3)).round(2), columns=["a", "b", "c"])


def linear(rows):
    return 3 * rows["a"] - 2 * rows["b"] + 0.5 * rows["c"]


def build(data=None, model=linear, target=None, **spec):
    """Explains one function, or a dict of them, at the first row unless the spec says otherwise."""
    data = independent() if data is None else data
    models = model if isinstance(model, dict) else {"m": model}
    return reportgen.build(
        {"data": {"target": target}, "instances": [{"row": 0}], "comparisons": [], **spec}, data=data, models=models
    )


def caveats(report, code):
    return [caveat for caveat in report.caveats if caveat.code == code]


def page_text(report):
    body = report.to_html().partition("<body")[2]
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", body)).split())


def says(text, *terms):
    """Whether one sentence holds these whole words, names and numbers in this order, whatever stands between them."""
    pattern = ".*".join(rf"(?<![\w.−]){re.escape(str(term))}(?!\w|[.,]\d)" for term in terms)
    return any(re.search(pattern, sentence) for sentence in re.split(r"(?<=\.) |\n", text))


def numbers_in(text):
    """As they are written, in order."""
    return re.findall(r"(?<![\w.])[+−]?\d+(?:[,.]\d+)*%?", text)


def parts(explanation):
    return {part.feature: part.value for part in explanation.contributions}


def predictions_of(study):
    return study.models["m"].predict(study.table.frame)


def tool(name):
    """A program's path. Its absence skips the test on a user's machine, and fails it in CI."""
    return required(shutil.which(name), name)


def required(found, name):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


def needs_pango():
    from reportgen.present import pdf

    try:
        pdf.engine()
    except reportgen.InputError:
        required(None, "Pango")


class Loans:
    """A-0 has income 20, amount 600 and age 30; its risk is 0.4 - 0.004 * 20 + 0.0005 * 600 = 0.62."""

    def __init__(self, folder):
        self.folder = folder
        random = np.random.default_rng(1)
        rows = 150
        self.data = pd.DataFrame(
            {
                "application": [f"A-{row}" for row in range(rows)],
                "income": [20, *random.integers(10, 100, rows - 1)],
                "amount": [600, *random.integers(100, 900, rows - 1)],
                "age": [30, *random.integers(20, 70, rows - 1)],
                "home": ["rent", *random.choice(["rent", "owner"], rows - 1)],
                "status": random.choice(["bad", "good"], rows),
            }
        )
        self.data.to_csv(folder / "loans.csv", index=False)
        self.rules()

    def rules(self, income=0.004, amount=0.0005, base=0.4):
        formula = f"{base} - {income} * rows['income'] + {amount} * rows['amount']"
        (self.folder / "rules.py").write_text(f"def risk(rows):\n    return ({formula}).clip(0, 1)\n")

    def spec(self, name="spec.yaml", **keys):
        spec = {
            "data": {"path": "loans.csv", "id": "application", "target": "status"},
            "models": {"policy": {"callable": "rules.py:risk"}},
            "output": {"class": "bad"},
            "decision": {"cutoff": 0.5, "above": "declined", "below": "approved"},
            "instances": [{"id": "A-0"}],
            "comparisons": [],
        } | keys
        kept = {key: value for key, value in spec.items() if value is not None}
        (self.folder / name).write_text(yaml.safe_dump(kept, sort_keys=False, allow_unicode=True), encoding="utf-8")
        return name

    def results(self, out="out"):
        return json.loads((self.folder / out / "results.json").read_text(encoding="utf-8"))

    def files(self, out="out"):
        return {path.name: path.read_bytes() for path in (self.folder / out).iterdir()}

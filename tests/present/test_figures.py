"""Figures hold their text as outlines, but matplotlib notes each text in a comment beside it."""

import base64
import html
import re

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from support import build, independent


def texts_by_figure(page):
    page = page[page.index('id="comparison-1"') :]
    figures = [base64.b64decode(source).decode() for source in re.findall(r'<img src="[^,]*,([^"]*)"', page)]
    return [[html.unescape(text) for text in re.findall(r"<!-- (.*?) -->", figure)] for figure in figures]


def test_a_forest_and_a_booster_are_drawn_on_one_named_scale():
    data = independent()
    status = np.where(data.a > data.b, "bad", "good")
    models = {
        "forest": RandomForestClassifier(5, random_state=0),
        "booster": HistGradientBoostingClassifier(max_iter=9),
    }
    fitted = {name: model.fit(data, status) for name, model in models.items()}
    spec = {"output": {"class": "bad"}, "comparisons": [{"compare": "models"}], "shapley": {"shortcuts": False}}
    report = build(data, fitted, **spec)
    for explanation in report.explanations:
        assert explanation.prediction == fitted[explanation.model].predict_proba(data[:1])[0, 0]
    *panels, _ = texts_by_figure(report.to_html())
    assert ["Probability of bad" in texts for texts in panels] == [True] * 3


def test_levels_are_literal_in_plots_or_stand_in_full_beneath_them():
    drawable, others = (
        ["$5-$20", "_other", "<b>R&D</b>", "{{ 7*7 }}", "Доход"],
        ["收入", "y" * 119 + "A", "y" * 119 + "B"],
    )
    data = independent(80).assign(kind=(drawable + others) * 10)
    page = build(data, lambda rows: rows["a"], comparisons=[{"compare": "features", "features": ["kind"]}]).to_html()
    (texts,) = texts_by_figure(page)
    assert {*drawable, "#1", "#2", "#3"} <= set(texts)
    assert all(re.search(rf"<b>#\d</b> <bdi>{level}</bdi>", page) for level in others)

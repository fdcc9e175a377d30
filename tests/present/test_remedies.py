import re

import pytest
from support import build, independent, linear

from reportgen.present import outline
from reportgen.present.files import render
from reportgen.present.outline import remedies
from reportgen.review.wording import Phrasing
from reportgen.schema.records import Caveat


@pytest.fixture(scope="module")
def results():
    data = independent()
    data["b"] = data["a"] + data["b"] / 10
    return build(
        data,
        {"m": linear, "other": lambda rows: rows["a"]},
        instances=[{"row": 0, "name": "first"}, {"row": 1, "name": "second"}],
        comparisons=[{"compare": "features", "models": [name], "features": ["a"]} for name in ("other", "m")],
    ).results


@pytest.fixture(autouse=True)
def answering(monkeypatch):
    def remedy(result, caveat, say):
        return f"<{result.models[0]}, {result.instance}>" if caveat.code == "correlated" else None

    monkeypatch.setattr(outline, "remedy", remedy)


@pytest.mark.parametrize(
    ("about", "expected"),
    [
        ({}, [("<m, first>", "comparison-3")]),
        ({"instance": "second"}, [("<m, second>", "comparison-4")]),
        ({"model": "other"}, [("<other, first>", "comparison-1")]),
        ({"quoted_model": "other"}, [("<other, first>", "comparison-1")]),
        ({"code": "clipped"}, []),
    ],
)
def test_a_caveat_gets_the_first_answer_for_its_model_and_instance(results, about, expected):
    caveat = Caveat(**{"code": "correlated", "severity": "warning", "message": "", "advice": ""} | about)
    assert [(remedy.sentence, remedy.anchor) for remedy in remedies(caveat, Phrasing(results))] == expected


def test_the_caveat_quotes_the_answer_and_links_to_it(results):
    page = render(results, ["html"], None).files["report.html"].decode()
    quoted = re.findall(r'class="remedy"><a class="paged" href="#(.*?)">.*?</a>: (.*?)</span>', page)
    assert quoted == [("comparison-3", "&lt;m, first&gt;")]
    assert 'id="comparison-3"' in page

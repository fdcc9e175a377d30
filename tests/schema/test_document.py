import re

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import says

from reportgen import InputError
from reportgen.core import limits
from reportgen.schema.document import load
from reportgen.schema.spec import Spec

LEAST = "data: {path: d.csv}\nmodels:\n  m: {path: m.joblib}\ninstances:\n  - {row: 0}\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(text):
        (tmp_path / "s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load("s.yaml").spec

    return call


def test_every_error_comes_at_once_with_its_line_key_and_a_spelling(read):
    text = LEAST + (
        "titel: x\n"
        "shapley:\n"
        "  method: exakt\n"
        "  budgett: 5\n"
        "features:\n"
        "  a: {lable: A}\n"
        "comparisons:\n"
        "  - {compare: modles}\n"
        "  - {compare: subsets, by: a, binz: 2}\n"
        "  - {compare: references, references: {r: {wher: a > 1}}}\n"
        "seed: 1\n"
        "seed: 2\n"
    )
    with pytest.raises(InputError) as raised:
        read(text)
    *misspelt, repeated = (line.split(": ", 2) for line in str(raised.value).splitlines())
    assert [(place, key, re.findall(r"'(\w+)'", message)) for place, key, message in misspelt] == [
        ("s.yaml:6", "titel", ["titel", "title"]),
        ("s.yaml:8", "shapley.method", ["exakt", "exact"]),
        ("s.yaml:9", "shapley.budgett", ["budgett", "budget"]),
        ("s.yaml:11", "features.a.lable", ["lable", "label"]),
        ("s.yaml:13", "comparisons[0]", ["modles", "models"]),
        ("s.yaml:14", "comparisons[1].binz", ["binz", "bins"]),
        ("s.yaml:15", "comparisons[2].references.r.wher", ["wher", "where"]),
    ]
    kinds = [re.search(r"unknown (\w+)", message)[1] for _, _, message in misspelt]
    assert kinds == ["key", "value", "key", "key", "value", "key", "key"]
    assert repeated[:2] == ["s.yaml:17", "seed"]
    assert says(repeated[2], "repeated", 16)


def test_scalars_stay_text_except_in_params(read):
    spec = read(
        "models:\n  m: {fit: a.B, params: {C: 1e3, n: 010, flag: true, word: "
        "no, none: null, sizes: [1, 2.5], q: '7'}}\n"
        "output: {class: yes}\ninstances: [{id: 007, set: {a: null}}]\nfeatures: {country: {levels: [NO, 1.10]}}\n"
    )
    assert spec.models["m"].params == {
        "C": 1000.0, "n": 10, "flag": True, "word": "no", "none": None, "sizes": [1, 2.5], "q": "7",
    }  # fmt: skip
    assert (spec.output.class_, spec.instances[0].id, spec.instances[0].set) == ("yes", "007", {"a": None})
    assert spec.features["country"].levels == ["NO", "1.10"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LEAST,
        LEAST.replace("\n", "\r\n"),
        f"---\n{LEAST}...\n",
        LEAST + "features:\nchecks:\nshapley: {method: AUTO}\nreport: {paper: A4}\n",
        LEAST.replace("{row: 0}", "{<<: &first {row: 0}}"),
    ],
)
def test_a_spec_as_people_save_it_reads_like_a_clean_one(read, text):
    assert read(text).model_dump() == read(LEAST).model_dump()


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a spec is a mapping"),
        ("instances: [{row: 0}]", "models: this key is required"),
        (LEAST + "version: 2", "reads spec version 1, not 2"),
        (LEAST + "seed: many", "seed: expected a whole number, not 'many'"),
        (LEAST + "decision: {cutoff: '0,5'}", "a number with a decimal point"),
        (LEAST + "audit: {date: 03/04/2026}", "a date as YYYY-MM-DD"),
        (LEAST + "  - {row: 1, id: x}", "give only one of id and row"),
        (LEAST + "  - {where: a = 1}", "write == to compare"),
        (LEAST + "  - {where: \"__import__('os')\"}", "is not a function"),
        (LEAST + "  - where: `a b` > 1", 'put it in quotes: "`a b` > 1"'),
        (LEAST + "  - {where: a in [1, 2], pick: first}", 'put it in quotes: "a in [1, 2]"'),
        (LEAST + "constraints:\n  - `a b` <= c", 'put it in quotes: "`a b` <= c"'),
        (LEAST + "shapley:\n\tmethod: auto", "indent with spaces"),
        (LEAST + "title: !!python/object/apply:os.getcwd []", "YAML tags"),
        (LEAST + "---\ntitle: x", "one YAML document"),
        (LEAST.encode() + b"title: caf\xe9", "s.yaml:6: the spec is not UTF-8"),
        ("a: &a [*a]", "no finished anchor"),
        (BOMB, "limit of 50,000 values"),
        ("a: " + "[" * 100_000, "nesting limit of 30"),
        ("#" * (limits.SPEC_BYTES + 1), "size limit"),
        (LEAST + f"constraints: ['{'(' * 500}a{')' * 500} > 1']", "depth limit of 50"),
        (LEAST + "profiles: {points: 1001}", "past the limit of 1,000"),
        (LEAST + "  - {row: 0}\n" * limits.INSTANCES, "past the limit of 2,000"),
    ],
    ids=lambda value: value[-30:] if len(value) < 60 else "",
)
def test_bad_specs_get_a_message_that_names_the_cause(read, text, message):
    with pytest.raises(InputError) as raised:
        read(text)
    assert message in str(raised.value)


WORDS = [*Spec.model_fields, "compare", "check", "references", "params", "where", "row", "set", "m", "0", "null"]
TREES = st.recursive(
    st.sampled_from([*WORDS, 1, -1, 0.5, None, True]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=4),
)
NOISE = st.lists(st.sampled_from([*WORDS, *"{}[]:,-&*!|>'\"#?\n\t\x00 é", ": ", "\n  ", "<<"]), max_size=25).map(
    "".join
)


@settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(text=TREES.map(yaml.safe_dump) | NOISE | NOISE.map(LEAST.__add__))
def test_any_text_gives_a_spec_or_a_located_error(read, text):
    try:
        assert read(text).instances
    except InputError as error:
        assert str(error).startswith("s.yaml:")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("features: {a: {grid: [500, 1,500, 2,500]}}", "features.a.grid: YAML reads 1,500 as the two values 1 and 500"),
        ("features: {a: {grid: [500,1,500,2,500]}}", "reads 1,500 as"),
        ("features: {a: {grid: [0, 1,500]}}", "reads 1,500 as"),
        ("features: {a: {grid: [-1,250.5, 0]}}", "reads -1,250.5 as"),
        ("features: {a: {grid: [0,5, 1,5, 2,5]}}", "reads 0,5 as"),
        ("features: {a: {range: [1,000]}}", "reads 1,000 as"),
        ("features: {a: {range: [0, 100,000]}}", "reads 100,000 as"),
        ("features: {a: {levels: [under $1,000, more]}}", "reads under $1,000 as"),
        ("constraints: [a < 1,500]", "reads a < 1,500 as"),
        ("decision: {cutoff: 0,5}", "decision: YAML ends the value 0 at the comma before 5"),
        ("decision: {cutoff: 1,500, above: high}", "ends the value 1 at the comma before 500"),
        ("  - {row: 1, set: {a: 1,500}}", "instances[1].set: YAML ends the value 1"),
        ("features: {a: {label: Income, net}}", "ends the value Income at the comma before net"),
    ],
)
def test_a_comma_inside_a_value_gets_a_message(read, line, message):
    with pytest.raises(InputError) as raised:
        read(LEAST + line)
    assert str(raised.value).startswith("s.yaml:6: ")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "values",
    [
        *["1,2,3", "100,200,500", "50,100,50", "1,500", "1,10,100,2,20", "110,020", "100,200,\n  300,400"],
        *["1, 500", "1,2, 3", "64,32, 16", "a,b, c"],
    ],
)
def test_commas_that_separate_values_still_do(read, values):
    spec = read(LEAST + f"features: {{a: {{levels: [{values}], label: x, unit: }}, b, c}}")
    assert spec.features["a"].levels == [value.strip() for value in values.split(",")]


def test_quotes_keep_a_comma_and_an_anchor_may_be_defined_again(read):
    spec = read(LEAST + "features: {a: {levels: ['1,500', &x 2]}, b: {levels: [&x 3, *x, !!str null]}}")
    assert (spec.features["a"].levels, spec.features["b"].levels) == (["1,500", "2"], ["3", "3", "null"])


def test_the_nesting_limit_counts_aliases(read):
    def nested(levels):
        return f"models: {{m: {{fit: a.B, params: {{a: &a [[x]], b: {'[' * levels}*a{']' * levels}}}}}}}\n"

    # The spec, models, m and params are four levels, and the alias brings three.
    assert read(nested(limits.SPEC_DEPTH - 7) + "instances: [{row: 0}]")
    with pytest.raises(InputError, match="nesting limit"):
        read(nested(limits.SPEC_DEPTH - 6) + "instances: [{row: 0}]")

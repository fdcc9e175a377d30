import json

import jsonschema
import pytest
from json_schema_plugin import schema_errors, validator
from support import ROOT

from reportgen import InputError
from reportgen.schema.document import load

LEAST = "models: {m: {path: m.joblib}}\ninstances: [{row: 0}]\n"


def with_least(text):
    return text + "\n" + "".join(line for line in LEAST.splitlines(True) if f"\n{line.split()[0]}" not in f"\n{text}")


def test_the_command_prints_a_valid_schema(run):
    schema = json.loads(run("schema").out)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert schema["$defs"] == validator().schema["$defs"]


def test_both_schemas_describe_own_inherited_and_renamed_fields(run):
    spec, results = (json.loads(run("schema", *flags).out)["$defs"] for flags in ([], ["--results"]))
    drift = spec["CheckDrift"]["properties"]
    assert drift["from"]["description"] == "The earlier sample."
    assert drift["by"]["description"] == spec["CompareDrift"]["properties"]["by"]["description"]
    assert "Null" in results["AleResult"]["properties"]["output"]["description"]
    assert "description" not in results["ConditionalResult"]["properties"]["output"]  # which is never null


@pytest.mark.parametrize("path", sorted((ROOT / "specs").rglob("*.yaml")), ids=lambda path: path.name)
def test_the_samples_pass(path):
    assert schema_errors(path.read_bytes()) == []


@pytest.mark.parametrize(
    "text",
    [
        "checks: [{check: caveats, forbid: correlated, models: m}]",
        "groups: {g: a}\nconstraints: a > 1\ndata: {missing: -999, features: a}\naudit: {signoff: Owner}",
        "report: {formats: PDF, paper: a4}",
        "report: {formats: [Html, json], paper: LETTER}",
        "title:\nseed:\ndata:\nfeatures:\nchecks:\nshapley: {method: , reference: }",
        "features: {a: , b: {fixed: 'Yes', type: Numeric}}\nmodels: {m: }",
        "comparisons: [{compare: references, references: {all: }}]",
        "shapley: {method: Exact, background: ALL, budget: '1000'}\ndecision: {cutoff: 1e3}",
        f"models: {{m: {{path: m.json, rounds: Best, format: XGBoost, sha256: {'AB' * 32}}}}}",
    ],
)
def test_whatever_way_a_spec_may_be_written_passes(tmp_path, text):
    (tmp_path / "s.yaml").write_text(with_least(text))
    load(tmp_path / "s.yaml")
    assert schema_errors(with_least(text)) == []


@pytest.mark.parametrize(
    "text",
    [
        "titel: x",
        "seed: many",
        "seed: -1",
        "models:",
        "shapley: {method: exactly}",
        "checks: [{check: caveats, forbid: []}]",
        "checks: [{check: unused, features: }]",
        "report: {formats: odt}",
        "features: {a: {fixed: maybe}}",
    ],
)
def test_what_a_spec_may_not_say_fails(tmp_path, text):
    (tmp_path / "s.yaml").write_text(with_least(text))
    with pytest.raises(InputError):
        load(tmp_path / "s.yaml")
    assert schema_errors(with_least(text))

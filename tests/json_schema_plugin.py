"""A pytest plugin: every spec that validates in any test, the manual's included, must pass the JSON Schema too."""

import json
from functools import cache

import jsonschema
import pytest
import yaml

from reportgen.schema import document
from reportgen.schema.json_schema import json_schema


@cache
def validator():
    return jsonschema.Draft202012Validator(json_schema())


def schema_errors(text, defaults=None):
    """What an editor would say of this YAML."""
    content = json.loads(json.dumps(yaml.safe_load(text), default=str))
    errors = validator().iter_errors((defaults or {}) | content)
    return [f"{error.json_path}: {error.message}" for error in errors if not _is_about_empty_unknown_keys(error)]


def _is_about_empty_unknown_keys(error):
    """A build drops an empty key before it looks at its name. An editor should still point out the misspelling."""
    if error.validator == "anyOf":
        return any(map(_is_about_empty_unknown_keys, error.context))
    return error.validator == "additionalProperties" and all(
        value is None for key, value in error.instance.items() if key not in error.schema["properties"]
    )


@pytest.fixture(autouse=True)
def _valid_specs_pass_the_json_schema():
    validate, valid = document._validate, []

    def recording(content, source, given_models, problems):
        validated = validate(content, source, given_models, problems)
        valid.append((source.content, tuple(given_models)))
        return validated

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(document, "_validate", recording)
        yield
    for text, given_models in set(valid):
        try:
            errors = schema_errors(text, {"models": dict.fromkeys(given_models)} if given_models else None)
        except yaml.composer.ComposerError:
            continue  # PyYAML's loader refuses some YAML, such as an anchor that is defined twice
        assert errors == []

"""Writes the tables of keys in spec.md from the docstrings in reportgen/schema/."""

import inspect
from copy import copy
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from reportgen.schema.fields import CheckSpec, ComparisonSpec, Segmented, Selector, SpecSection
from reportgen.schema.json_schema import descriptions
from reportgen.schema.spec import Spec

PAGE = Path(__file__).with_name("spec.md")
MARK = "<!-- docs/keys.py writes the rest of this page. -->\n"
SHARED = (Selector, Segmented, ComparisonSpec, CheckSpec)  # their keys are listed once
TAGS = {ComparisonSpec: "compare", CheckSpec: "check"}
MOST_CHOICES = 8  # the metrics are more, and have a table of their own


def sections_in(annotation: Any) -> list[type[SpecSection]]:
    if isinstance(annotation, type) and issubclass(annotation, SpecSection):
        return [] if annotation in SHARED else [annotation]
    return [section for part in get_args(annotation) for section in sections_in(part)]


def choices_in(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in choices_in(part)]


def own_keys(section: type[SpecSection]) -> dict[str, FieldInfo]:
    """Without those that it only inherits from a shared section."""
    bases = [base for base in section.__mro__ if base is section or base not in SHARED]
    own = {name for base in bases for name in inspect.get_annotations(base)} - set(TAGS.values())
    keys = {field.alias or name: copy(field) for name, field in section.model_fields.items() if name in own}
    for key, field in keys.items():
        field.description = descriptions(section)[key]
    return keys


def heading(key: str, field: FieldInfo) -> str:
    if field.is_required():
        return f"**`{key}`**"
    if isinstance(field.default, bool):
        return f"`{key}: {str(field.default).lower()}`"
    return f"`{key}: {field.default}`" if isinstance(field.default, str | int | float) else f"`{key}`"


def meaning(field: FieldInfo) -> str:
    text = (field.description or "").replace("\n", " ")
    others = [f"`{choice}`" for choice in choices_in(field.annotation) if choice != field.default]
    if len(others) <= MOST_CHOICES and not all(choice in text for choice in others):
        text += f" {'Or' if isinstance(field.default, str) else 'It takes'} {', '.join(others)}."
    return text


def inner_keys(sections: list[type[SpecSection]]) -> str:
    keys = [pair for section in sections for pair in own_keys(section).items()]
    return "".join(f"<br>{heading(key, field)}: {meaning(field)}" for key, field in keys)


def key_table(keys: dict[str, FieldInfo]) -> str:
    rows = [
        f"| {heading(key, field)} | {meaning(field)}{inner_keys(sections_in(field.annotation))} |"
        for key, field in keys.items()
    ]
    return "\n".join(["| Key | Meaning |", "| --- | --- |", *rows])


def kind_table(kinds: list[type[SpecSection]], tag: str) -> str:
    rows = [
        f"| `{choices_in(kind.model_fields[tag].annotation)[0]}` | {kind.__doc__}{inner_keys([kind])} |"
        for kind in kinds
    ]
    return "\n".join(["| Kind | Meaning and further keys |", "| --- | --- |", *rows])


def reference() -> str:
    plain = {key: field for key, field in own_keys(Spec).items() if not sections_in(field.annotation)}
    parts = ["## Top level", key_table(plain)]
    for key, field in own_keys(Spec).items():
        if sections := sections_in(field.annotation):
            parts += [f"## `{key}`", meaning(field)]
            if base := next((base for base in TAGS if issubclass(sections[0], base)), None):
                parts += [key_table(own_keys(base)), kind_table(sections, TAGS[base])]
            else:
                parts.append(key_table(own_keys(sections[0])))
    for title, section in (("Selectors", Selector), ("Segments", Segmented)):
        parts += [f"## {title}", " ".join(str(section.__doc__).split()), key_table(own_keys(section))]
    return "\n\n".join(filter(None, parts))


def page() -> str:
    return f"{PAGE.read_text(encoding='utf-8').partition(MARK)[0]}{MARK}\n{reference()}\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")

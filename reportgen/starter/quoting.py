"""Writes values as YAML on one line, so that a user's text stays text even inside a comment."""

import re
import sys
from typing import Any

import yaml


def scalar(value: object) -> str:
    text = str(value)
    if re.fullmatch(r"[\w./][\w./ -]*(?<! )", text) and text.lower() != "null":
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()


def flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{scalar(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    return scalar(value)

"""Refuses a model from a newer XGBoost, which an older one loads without complaint and then misreads."""

import json
from collections.abc import Callable
from typing import Any

from reportgen.errors import InputError, require
from reportgen.models.identity.versions import Mismatches, mismatch

_UBJSON_VERSION = b"version[#L" + (3).to_bytes(8)


def is_json(content: bytes) -> bool:
    after_brace = content.lstrip()[1:]
    return after_brace.lstrip().startswith(b'"')


def check_file(content: bytes) -> Mismatches:
    """For a model in JSON or UBJSON."""
    saved = _saved_version(content)
    installed = ".".join(_library().__version__.split(".")[:3])
    installed_release = [int(number) for number in installed.split(".")[:2]]
    saved_text = ".".join(map(str, saved))
    if saved[:2] > installed_release:
        raise InputError(
            f"It was saved by XGBoost {saved_text}, and the installed {installed} is older and can misread it "
            f"without warning. Install XGBoost {saved[0]}.{saved[1]} or later."
        )
    return mismatch("xgboost", saved_text, installed)


def check_serialized(load: Callable[[], object]) -> Mismatches:
    """For the Boosters inside a pickle or a skops file, which `load` reads once more.

    A loaded Booster has forgotten which version saved it, so its state is looked at on the way in.
    """
    booster_class = _library().Booster
    restore = booster_class.__setstate__
    contents = []

    def recording(booster: Any, state: dict[str, Any]) -> None:
        contents.append(bytes(state["handle"] or b""))
        restore(booster, state)

    booster_class.__setstate__ = recording
    try:
        load()
    finally:
        booster_class.__setstate__ = restore
    mismatches: Mismatches = {}
    for content in contents:
        mismatches |= check_file(content)
    return mismatches


def _library() -> Any:
    return require("xgboost", "xgboost", "An XGBoost model")


def _saved_version(content: bytes) -> list[int]:
    if is_json(content):
        return list(json.loads(content).get("version", ()))
    # The last entry of a UBJSON model: an array of three integers, each a type marker and one byte.
    _, key, array = content[-64:].partition(_UBJSON_VERSION)
    return list(array[1:6:2]) if key else []

"""Notices when a model was saved by another version of its library."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

Mismatches = dict[str, tuple[str, str]]


def mismatch(package: str, saved: str | None, installed: str) -> Mismatches:
    return {package: (saved, installed)} if saved and saved != installed else {}


@contextmanager
def recording_mismatches() -> Iterator[Mismatches]:
    """scikit-learn tells the saved version only in a warning while it loads. Filled when the block ends."""
    mismatches: Mismatches = {}
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            yield mismatches
        finally:
            for warning in caught or ():
                saved = getattr(warning.message, "original_sklearn_version", None)
                mismatches |= mismatch("scikit-learn", saved, getattr(warning.message, "current_sklearn_version", ""))

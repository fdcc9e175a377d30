"""Reproducible explanation reports for model audits.

The names in `__all__` are the public Python interface. Every module below them may change.
"""

from typing import TYPE_CHECKING, Any

from reportgen.core.errors import InputError

if TYPE_CHECKING:
    from reportgen.api import Report, build, explain

__all__ = ["InputError", "Report", "build", "explain"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts quickly.
    if name not in __all__:
        raise AttributeError(f"module 'reportgen' has no attribute '{name}'")
    from reportgen import api

    return getattr(api, name)

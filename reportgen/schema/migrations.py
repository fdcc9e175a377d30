"""Turns results that an earlier release stored into today's. Nothing after this module knows of versions."""

from typing import Any

from pydantic import TypeAdapter

from reportgen.core.errors import InputError, Problems
from reportgen.schema import yaml_tree
from reportgen.schema.checks import AnyCheck
from reportgen.schema.results import DISTRIBUTION

# The caveats of earlier releases, by what they are about.
_CAVEATS = {
    "model": "nondeterministic-model version-mismatch worse-than-constant performance-drop miscalibrated group-gap "
    "assumption",
    "data": "unseen-level constraint-violated drift",
    "method": "models-disagree out-of-range unusual-instance reference-sensitive imprecise unstable-ranking "
    "small-reference clipped missing-value implausible-range correlated unrealistic-coalitions interaction "
    "no-variation",
}
_ABOUT = {code: about for about, codes in _CAVEATS.items() for code in codes.split()}
_NEW_IN_0_4 = {"worse-than-constant", "performance-drop", "miscalibrated", "group-gap", "drift", "assumption"}


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """`stored` is parsed JSON of format 1. A field that only needs its default needs no step here."""
    if "verdict" in stored:
        return stored
    is_0_4 = stored["provenance"]["packages"].get(DISTRIBUTION, "").startswith("0.4.")
    caveats = []
    for caveat in stored["caveats"]:
        about = "method" if caveat.get("instance") else _ABOUT.get(caveat["code"], "method")
        showing = (place for place, comparison in enumerate(stored["comparisons"]) if _shows(comparison, caveat))
        caveats.append(caveat | {"about": about, "comparison": next(showing, None)})
    has_failed = any(check["status"] != "passed" for check in stored["checks"])
    has_finding = any(caveat["about"] != "method" and caveat["severity"] != "note" for caveat in caveats)
    return stored | {
        "verdict": "failed" if has_failed else "attention" if has_finding else "clear",
        "caveats": caveats,
        "checks": _keyed(stored["checks"], stored["provenance"]["spec"]),
        "known_caveats": [code for code in _ABOUT if is_0_4 or code not in _NEW_IN_0_4],
    }


def _keyed(checks: list[dict[str, Any]], spec_text: str) -> list[dict[str, Any]]:
    """Where today's reader refuses the spec, a check's title has to stand for its entry."""
    try:
        content = yaml_tree.read(spec_text, {}, Problems())
        entries = [{key: value for key, value in entry.items() if value is not None} for entry in content["checks"]]
        keys = [entry.key for entry in TypeAdapter(list[AnyCheck]).validate_python(entries)]
        return [check | {"key": key} for check, key in zip(checks, keys, strict=True)]
    except (InputError, LookupError, TypeError, ValueError):
        return [check | {"key": check["name"]} for check in checks]


def _shows(comparison: dict[str, Any], caveat: dict[str, Any]) -> bool:
    """A caveat's figure is a copy of one in the comparison that it came from."""
    quoted = caveat.get("numbers", {})
    match caveat["code"], comparison["compare"]:
        case "group-gap", "disparity":
            return quoted["gap"] in [group["gap"] for group in comparison["groups"]]
        case "drift", "drift":
            return bool(quoted["gap"] == comparison["gap"])
        case "performance-drop", "performance":
            return quoted["after"] in [metric["value"] for metric in comparison["metrics"]]
        case "miscalibrated", "performance":
            bands = (band for entry in comparison["measurements"] for band in (entry["overall"], *entry["bands"]))
            return quoted["predicted"] in [band["predicted"] for band in bands]
    return False

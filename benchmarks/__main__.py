"""The benchmark: python -m benchmarks [PART ...]"""

import argparse
import importlib
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import chdir
from importlib.metadata import version

from threadpoolctl import threadpool_limits

from benchmarks.table import Row, show

PEERS = ("shap", "shapiq", "woodelf-explainer", "dalex", "lightgbm", "scikit-learn", "pandas", "numpy")
# By half of the benchmark, then by name: the function that gives a part's rows.
HALVES = {
    "builds": {
        "everyday": "builds.everyday",
        "edit-loop": "builds.edit_loop",
        "dalex": "builds.against_dalex",
        "further-instance": "instances.further_instance",
        "few-valued": "instances.few_valued",
        "derived": "builds.derived_ratio",
        "effects": "builds.effects",
        "sizes": "builds.sizes",
        "classes": "builds.classes",
        "audits": "audits.whole_table",
        "segments": "audits.segments",
        "million-rows": "tables.million_rows",
    },
    "engines": {
        "exact": "engines.exact_values",
        "sampled": "engines.sampled",
        "surrogates": "engines.sampled_against_surrogates",
        "small-budget": "engines.sampled_on_a_small_budget",
        "every-row": "trees.every_row",
        "few-rows": "trees.few_rows",
        "forest": "trees.forest",
        "wide-classifier": "trees.wide_classifier",
        "pairs": "pairs.against_peers",
        "overheads": "engines.overheads",
    },
}
PARTS = HALVES["builds"] | HALVES["engines"]


def rows(part: str) -> Iterator[Row]:
    module, function = PARTS[part].split(".")
    measure = getattr(importlib.import_module(f"benchmarks.{module}"), function)
    with tempfile.TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
        yield from measure()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("parts", nargs="*", choices=[*HALVES, *PARTS], help="by default, all")
    parts = [part for name in parser.parse_args().parts or HALVES for part in HALVES.get(name, [name])]
    print(f"Python {sys.version.split()[0]}, " + ", ".join(f"{name} {version(name)}" for name in PEERS))
    with warnings.catch_warnings(action="ignore"):
        show(row for part in parts for row in rows(part))


main()

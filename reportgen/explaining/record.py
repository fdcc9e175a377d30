"""The small JSON file beside the table: what it was computed from, and how."""

import hashlib
import json
import platform

from reportgen import provenance
from reportgen.explaining.setup import Setup
from reportgen.results.provenance import Input

FORMAT = 1


def record_of(
    setup: Setup, inputs: list[Input], *, name: str, sha256: str, has_estimates: bool, warnings: list[str]
) -> bytes:
    """`name` and `sha256` are the table's. As in a report, there is no clock time and no absolute path."""
    study, plan, document = setup.study, setup.plan, setup.study.document
    spec_file = Input(role="spec", path=document.name, sha256=hashlib.sha256(document.source.content).hexdigest())
    route = plan.route.description
    if plan.route.exact and has_estimates:
        route += ", and sampled model calls for the rows at which that differed from the model"
    record = {
        "format": FORMAT,
        "table": {"path": name, "rows": len(setup.rows.frame), "sha256": sha256},
        "inputs": [file.model_dump() for file in (spec_file, *inputs)],
        "model": setup.model.name,
        "output": study.output,
        "scale": study.spec.output.scale,
        "method": {"route": route, "exact": setup.is_repeatable and not has_estimates},
        "reference": {
            "description": setup.reference_description,
            "rows": plan.reference.size,
            "rows_used": plan.background_rows,
            "weight": study.table.weight or study.table.exposure,
        },
        "reconciliations": [reconciliation.model_dump() for reconciliation in setup.reconciliations],
        "notes": list(dict.fromkeys([*study.table.notes, *setup.rows.notes, *setup.model.notes])),
        "warnings": warnings,
        "seed": study.spec.seed,
        "packages": provenance.package_versions({"pyarrow", *setup.model.packages, *plan.route.packages}),
        "platform": f"{platform.system()} {platform.machine()}",
    }
    return (json.dumps(record, indent=2, ensure_ascii=False) + "\n").encode()

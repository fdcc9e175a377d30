"""Lays a first spec out. A line that starts with # is a proposal, and one that starts with ## is prose."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from reportgen.starter.draft import Draft, Keys
from reportgen.starter.proposals import Proposal
from reportgen.starter.quoting import flow, scalar

_OPENING = [
    '## Each line behind "# " is a proposal. To use it, remove that mark from it, its heading and what it needs.',
    "## Cutoffs and limits are examples, so set your own. Paths are relative to this file.",
]
_HEADING_REMARKS = {"comparisons": "these replace the default ones", "checks": "a failed one gives exit status 1"}


def bare_spec(data: Keys, models: dict[str, Keys], out: Path) -> list[str]:
    return [*_data(data, {}, out), "", *_models(models, out), "instances:", "  - {row: 0}"]


def spec_text(draft: Draft, proposals: Sequence[Proposal], out: Path) -> str:
    title = f"Predictions for {Path(draft.data['path']).name}"
    data = [*_data(draft.data, draft.remarks, out), *_proposed("data", proposals)]
    if not draft.data["target"] and not any(proposal.key == "target" for proposal in proposals):
        data.append("  ## To measure performance, add target: COLUMN, the column that the models predict.")
    models = [*_models(draft.models, out), *_proposed("models", proposals)]
    if not any("fit" in entry or "scores" in entry for entry in draft.models.values()):
        models.append("  ## To prove that this is the model in use, add scores: COLUMN, its recorded predictions.")
    output = []
    if draft.scored_class:
        output = [f"output: {flow({'class': draft.scored_class})}  # the class that the scores are for"]
    blocks = [
        [*_OPENING, "version: 1", f"title: {scalar(title)}"],
        data,
        models,
        [*output, *_proposed("output", proposals), *_proposed("decision", proposals)],
        _instances(draft),
        *(_proposed(section, proposals) for section in ("features", "samples", "comparisons", "checks")),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _remarked(line: str, remark: str) -> str:
    return f"{line}  # {remark}" if remark else line


def _relative(keys: Keys, out: Path) -> Keys:
    paths = {key: value for key, value in keys.items() if key in ("path", "callable")}
    return keys | {key: Path(os.path.relpath(value, out.parent)).as_posix() for key, value in paths.items()}


def _data(data: Keys, remarks: Mapping[str, str], out: Path) -> list[str]:
    given = {key: value for key, value in _relative(data, out).items() if value}
    return ["data:", *(_remarked(f"  {key}: {scalar(value)}", remarks.get(key, "")) for key, value in given.items())]


def _models(models: dict[str, Keys], out: Path) -> list[str]:
    is_stand_in = any("fit" in entry for entry in models.values())
    remark = "trained for this report; put your own here" if is_stand_in else "the first is the one under audit"
    lines = [_remarked("models:", remark)]
    for name, entry in models.items():
        proof = "it reproduces that column, and every build checks that" if "scores" in entry else ""
        lines.append(_remarked(f"  {scalar(name)}: {flow(_relative(entry, out))}", proof))
    return lines


def _instances(draft: Draft) -> list[str]:
    heading = 'instances:  # or {row: 0}, {id: ...}, {where: "..."}'
    if draft.study.output is None:
        return [heading, "  - {pick: random, count: 3}"]
    return [heading, "  - {pick: spread, count: 3}  # a low, a middle and a high prediction"]


def _proposed(section: str, proposals: Sequence[Proposal]) -> list[str]:
    """The commented lines of one section, with its heading unless the draft has that."""
    proposed_names = {proposal.section for proposal in proposals}
    proposed_names |= {proposal.key or "" for proposal in proposals if proposal.section in ("data", "models")}
    lines = []
    for proposal in proposals:
        if proposal.section != section:
            continue
        if proposal.is_item:
            line = f"  - {flow(proposal.value)}"
        elif proposal.key is None:
            line = f"{section}: {flow(proposal.value)}"
        else:
            line = f"  {scalar(proposal.key)}: {flow(proposal.value)}"
        needs = ", ".join(name for name in proposal.needs if name in proposed_names)
        lines.append(_remarked(line, "; ".join(filter(None, [needs and f"needs {needs}", proposal.remark]))))
    if lines and section in ("features", "samples", "comparisons", "checks"):
        lines.insert(0, _remarked(f"{section}:", _HEADING_REMARKS.get(section, "")))
    return [f"# {line}" for line in lines]

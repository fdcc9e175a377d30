"""Everything that the templates show, worked out once for both the HTML and the PDF."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from reportgen.analyses import table as analyses
from reportgen.render.bands import Band
from reportgen.render.figures.canvas import house_style
from reportgen.render.findings import findings, subject_of
from reportgen.render.instance_table import InstanceTable
from reportgen.render.level_order import level_ranks
from reportgen.render.remedies import Remedy, comparison_anchor, remedies
from reportgen.results.comparison import Comparison
from reportgen.results.data import InstanceRecord
from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

_FINDINGS = 5
_LINE_LETTERS = 110
# On the first page, beside the headings, the contents and the guide.
_FREE_LINES = {"a4": 25, "letter": 21}


@dataclass(frozen=True)
class InstanceSection:
    anchor: str
    instance: InstanceRecord
    tables: list[InstanceTable]  # one for each model
    caveats: dict[str, list[Caveat]]  # by model; those about no one model stand with the audited one
    general: list[Caveat]  # about the whole report, but bearing on this instance's leading features
    mistaken: bool  # the class that the audited model predicts is not the recorded one


@dataclass(frozen=True)
class ComparisonSection:
    anchor: str
    comparison: Comparison
    subject: str
    bands: list[Band]
    view: Any
    caveats: list[Caveat]


class Page:
    """It also has the attributes that the standing analyses give."""

    def __init__(self, results: Results) -> None:
        self.results, self.say = results, Phrasing(results)
        self.audited = results.models[0]
        self.general_caveats = [caveat for caveat in results.caveats if caveat.instance is None]
        self.illustrated_caveats: list[Caveat] = []
        self.check_counts = Counter(check.status for check in results.checks)
        # A count over an exposure is not on the scale of the rate beside it.
        self.has_recorded = results.data.exposure is None and any(
            instance.observed is not None for instance in results.instances
        )
        self._level_ranks = level_ranks(results)
        self._anchors = {instance.name: f"instance-{count}" for count, instance in enumerate(results.instances, 1)}
        self.instances = [
            self._instance_section(instance, self._anchors[instance.name]) for instance in results.instances
        ]
        with house_style():
            self.comparisons = self._comparison_sections()
            for analysis in analyses.standing():
                vars(self).update(analysis.page_variables(self.say))
        beside_figures = [caveat for section in self.comparisons for caveat in section.caveats]
        self.general_caveats = [caveat for caveat in self.general_caveats if caveat not in beside_figures]
        ranked = findings(self.say, self.anchor_of, self.illustrated_caveats)
        self.findings, self.further_findings = ranked[:_FINDINGS], ranked[_FINDINGS:]

    def anchor_of(self, caveat: Caveat) -> str:
        """Where the caveat is printed."""
        if caveat.instance:
            return self.table_anchor(caveat.instance, caveat.shown_with or self.audited.name)
        return next((section.anchor for section in self.comparisons if caveat in section.caveats), "caveats")

    def table_anchor(self, instance: str, model: str) -> str:
        position = list(self.results.model_named).index(model)
        return self._anchors[instance] + (f"-model-{position + 1}" if position else "")

    def subject_of(self, caveat: Caveat) -> str:
        return subject_of(caveat, self.say)

    def remedies_for(self, caveat: Caveat) -> list[Remedy]:
        return remedies(caveat, self.say)

    @cached_property
    def guide_first(self) -> bool:
        """Whether "How to read this" fits on the first page. Spilling over, it would leave the second half empty."""
        results = self.results
        texts = (results.audit.purpose or "").split("\n\n")
        texts += [check.name + check.message for check in results.checks]
        texts += [finding.title + finding.subject + finding.caveat.message + finding.also for finding in self.findings]
        texts += [remedy.sentence for finding in self.findings for remedy in remedies(finding.caveat, self.say)]
        lines = sum(math.ceil(len(text) / _LINE_LETTERS) + 0.2 for text in texts if text)
        lines += 1.3 * len(results.instances) + 2.5 * math.ceil(len(results.audit.details) / 3)
        lines += 9 * bool(results.overview) + 3 * bool(results.reconciliations or results.data.weight)
        lines += 2 * (len(results.title) // 45)
        lines += 2.5 * bool(results.checks) + 3 * bool(results.decision) + 3.5 * (len(results.models) > 1)
        return lines <= _FREE_LINES[results.layout.paper]

    def _instance_section(self, instance: InstanceRecord, anchor: str) -> InstanceSection:
        results = self.results
        caveats: dict[str, list[Caveat]] = {model.name: [] for model in results.models}
        for caveat in results.caveats:
            if caveat.instance == instance.name:
                caveats[caveat.shown_with or self.audited.name].append(caveat)
        tables = []
        for model in results.models:
            answers = sum(len(self.remedies_for(caveat)) for caveat in caveats[model.name])
            remarks = len(caveats[model.name]) + answers if model is self.audited else None
            table = InstanceTable(results.main[model.name, instance.name], self.say, self._level_ranks, remarks)
            for analysis in analyses.standing():
                analysis.extend_table(table, self.say)
            tables.append(table)
        leading = {name for player in tables[0].explanation.leading() for name in results.members(player)}
        general = [
            caveat
            for caveat in self.general_caveats
            if _warns_of(caveat, [self.audited.name]) and (not caveat.features or leading & set(caveat.features))
        ]
        return InstanceSection(anchor, instance, tables, caveats, general, _mistaken(instance, results))

    def _comparison_sections(self) -> list[ComparisonSection]:
        """A caveat stands beside the first comparison that it concerns, and is not repeated."""
        say, sections = self.say, []
        unplaced = list(self.results.caveats)
        for position, comparison in enumerate(self.results.comparisons):
            own = [
                caveat for caveat in unplaced if _warns_of(caveat, comparison.models) and comparison.concerns(caveat)
            ]
            unplaced = [caveat for caveat in unplaced if caveat not in own]
            sections.append(
                ComparisonSection(
                    anchor=comparison_anchor(position),
                    comparison=comparison,
                    subject=" · ".join(comparison.subject(say)),
                    bands=comparison.bands(say),
                    view=comparison.view(say),
                    caveats=own,
                )
            )
        return sections


def _mistaken(instance: InstanceRecord, results: Results) -> bool:
    """Only where each instance's predicted class is the one explained, and the target is spelled as the classes are."""
    if results.output.kind == "value" or results.output.explained is not None:
        return False
    recorded = str(instance.observed).removesuffix(".0")
    return recorded != instance.output and recorded in results.models[0].outputs


def _warns_of(caveat: Caveat, models: list[str]) -> bool:
    return caveat.severity != "note" and caveat.shown_with in (None, *models)

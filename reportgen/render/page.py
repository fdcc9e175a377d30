"""Everything that the templates show, worked out once for both the HTML and the PDF."""

from collections import Counter
from dataclasses import dataclass
from itertools import count
from typing import Any

from reportgen.analyses import table as analyses
from reportgen.analyses.base import StandingAnalysis
from reportgen.caveats.models_disagree import ModelsDisagree
from reportgen.render.bands import Band
from reportgen.render.disagreement import Disagreement, disagreements
from reportgen.render.downloads import Download
from reportgen.render.figures.canvas import house_style
from reportgen.render.findings import findings, subject_of
from reportgen.render.instance_table import InstanceTable
from reportgen.render.level_order import level_ranks
from reportgen.render.plotted import explanation_numbers
from reportgen.render.remedies import Remedy, comparison_anchor, remedies
from reportgen.results.comparison import Comparison
from reportgen.results.data import InstanceRecord
from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted
from reportgen.results.report import Results

_FINDINGS = 5
_ROWS_FOR_OTHER_MODELS = 5


@dataclass(frozen=True)
class InstanceSection:
    anchor: str
    instance: InstanceRecord
    tables: list[InstanceTable]  # one for each model
    caveats: dict[str, list[Caveat]]  # by model; those about no one model stand with the audited one
    general: list[Caveat]  # about the whole report, but bearing on this instance's leading features
    mistaken: bool  # the class that the audited model predicts is not the recorded one
    disagreements: list[Disagreement]


@dataclass(frozen=True)
class ComparisonSection:
    anchor: str
    comparison: Comparison
    subject: str
    bands: list[Band]
    view: Any
    caveats: list[Caveat]
    downloads: list[Download]  # of the charts that its template draws


class Page:
    """It also has the attributes that the standing analyses give."""

    guide_first = False  # copies of earlier templates ask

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
        self._anchors = {instance.name: f"instance-{place}" for place, instance in enumerate(results.instances, 1)}
        self.instances = [
            self._instance_section(instance, self._anchors[instance.name]) for instance in results.instances
        ]
        self.downloads: list[Download] = []
        with house_style():
            for analysis in analyses.standing():
                self._add_standing(analysis)
            self.comparisons = self._comparison_sections()
        beside_figures = [caveat for section in self.comparisons for caveat in section.caveats]
        self.general_caveats = [caveat for caveat in self.general_caveats if caveat not in beside_figures]
        ranked = findings(self.say, self.anchor_of, self.illustrated_caveats)
        self.findings = [finding for finding in ranked if finding.matters][:_FINDINGS]
        self.further_findings = [finding for finding in ranked if finding not in self.findings]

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

    def download_of(self, table: InstanceTable) -> Download:
        """Left out of `downloads`, since contributions.csv and profiles.csv hold these numbers."""
        explanation = table.explanation
        name, title = self.table_anchor(explanation.instance, explanation.model), self.say.model(explanation.model)
        return Download.of(name, explanation.instance, title, explanation_numbers(explanation, self.say), self.say)

    def _offer(self, name: str, section: str, title: str, numbers: list[Plotted]) -> Download:
        self.downloads.append(Download.of(name, section, title, numbers, self.say))
        return self.downloads[-1]

    def _add_standing(self, analysis: StandingAnalysis) -> None:
        variables = analysis.page_variables(self.say)
        vars(self).update(variables)
        for title, figure in analysis.figures(variables).items():
            figure.download = self._offer(title.lower().replace(" ", "-"), title, figure.caption, figure.numbers)

    def _instance_section(self, instance: InstanceRecord, anchor: str) -> InstanceSection:
        results = self.results
        caveats: dict[str, list[Caveat]] = {model.name: [] for model in results.models}
        for caveat in results.caveats:
            if caveat.instance == instance.name:
                caveats[caveat.shown_with or self.audited.name].append(caveat)
        tables = []
        for model in results.models:
            rows = results.layout.top if model is self.audited else min(results.layout.top, _ROWS_FOR_OTHER_MODELS)
            table = InstanceTable(results.main[model.name, instance.name], self.say, self._level_ranks, rows)
            for analysis in analyses.standing():
                analysis.extend_table(table, self.say)
            tables.append(table)
        leading = {name for player in tables[0].explanation.leading() for name in results.members(player)}
        general = [
            caveat
            for caveat in self.general_caveats
            if _warns_of(caveat, [self.audited.name]) and (not caveat.features or leading & set(caveat.features))
        ]
        disputed = any(
            caveat.code == ModelsDisagree.code and caveat.severity != "note" for caveat in caveats[self.audited.name]
        )
        differing = disagreements(instance.name, self.say) if disputed else []
        return InstanceSection(anchor, instance, tables, caveats, general, _mistaken(instance, results), differing)

    def _comparison_sections(self) -> list[ComparisonSection]:
        """A caveat stands beside the first comparison that it concerns, and is not repeated."""
        sections = []
        unplaced = list(self.results.caveats)
        for position, comparison in enumerate(self.results.comparisons):
            own = [
                caveat for caveat in unplaced if _warns_of(caveat, comparison.models) and comparison.concerns(caveat)
            ]
            unplaced = [caveat for caveat in unplaced if caveat not in own]
            sections.append(self._comparison_section(comparison, comparison_anchor(position), own))
        return sections

    def _comparison_section(self, comparison: Comparison, anchor: str, caveats: list[Caveat]) -> ComparisonSection:
        say = self.say
        subject, bands = " · ".join(comparison.subject(say)), comparison.bands(say)
        heading = f"{comparison.title} ({subject})" if subject else comparison.title or ""
        names = (f"{anchor}-{position}" for position in count(1))
        for figure in (figure for band in bands for figure in band.figures if figure.numbers):
            figure.download = self._offer(next(names), heading, figure.caption, figure.numbers)
        charts = comparison.plotted(say).items()
        downloads = [self._offer(next(names), heading, title, numbers) for title, numbers in charts if numbers]
        return ComparisonSection(anchor, comparison, subject, bands, comparison.view(say), caveats, downloads)


def _mistaken(instance: InstanceRecord, results: Results) -> bool:
    """Only where each instance's predicted class is the one explained, and the target is spelled as the classes are."""
    if results.output.kind == "value" or results.output.explained is not None:
        return False
    recorded = str(instance.observed).removesuffix(".0")
    return recorded != instance.output and recorded in results.models[0].outputs


def _warns_of(caveat: Caveat, models: list[str]) -> bool:
    return caveat.severity != "note" and caveat.shown_with in (None, *models)

"""Everything that the templates show, worked out once for both the HTML and the PDF."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

from reportgen.render import comparison_page
from reportgen.render.comparison_page import Band
from reportgen.render.figures import maps
from reportgen.render.figures.canvas import house_style
from reportgen.render.instance_page import InstanceTable
from reportgen.results.numbers import counted, listing
from reportgen.results.phrasing import Phrasing
from reportgen.results.records import CAVEAT_TITLES, Caveat, Comparison, Flip, InstanceRecord, Results

_FINDINGS = 5
_LINE_LETTERS = 110
# On the first page, beside the headings, the contents and the guide.
_FREE_LINES = {"a4": 25, "letter": 21}


@dataclass(frozen=True)
class Finding:
    """All the caveats of one code, told through the most serious of them."""

    title: str
    caveat: Caveat
    subject: str
    also: str
    anchor: str


@dataclass(frozen=True)
class InstanceSection:
    anchor: str
    instance: InstanceRecord
    tables: list[InstanceTable]  # one for each model
    caveats: dict[str, list[Caveat]]  # by model; those about no one model stand with the audited one
    general: list[Caveat]  # about the whole report, but bearing on this instance's leading features


@dataclass(frozen=True)
class ComparisonSection:
    anchor: str
    comparison: Comparison
    subject: str
    bands: list[Band]
    caveats: list[Caveat]


class Page:
    def __init__(self, results: Results) -> None:
        self.results, self.say = results, Phrasing(results)
        self.audited = results.models[0]
        self.general_caveats = [caveat for caveat in results.caveats if caveat.instance is None]
        self.check_counts = Counter(check.status for check in results.checks)
        self.metrics = list(
            dict.fromkeys(name for one in results.models if one.performance for name in one.performance.metrics)
        )
        self._anchors = {instance.name: f"instance-{place}" for place, instance in enumerate(results.instances, 1)}
        self._flips: dict[tuple[str, str], dict[str, Flip]] = defaultdict(dict)
        for flip in results.flips:
            self._flips[flip.model, flip.instance][flip.feature] = flip
        self.instances = [self._instance_section(instance) for instance in results.instances]
        self._beside_figures: list[Caveat] = []
        with house_style():
            self.comparisons = [
                self._comparison_section(place, one) for place, one in enumerate(results.comparisons, 1)
            ]
            self.evidence = maps.density(results.evidence, self.say) if results.evidence else None
        shown_instance = results.evidence.instance if results.evidence else None
        self.evidence_caveats = [
            caveat
            for caveat in results.caveats
            if caveat.code == "implausible-range" and caveat.instance == shown_instance
        ]
        findings = self._findings()
        self.findings, self.further_findings = findings[:_FINDINGS], findings[_FINDINGS:]

    @cached_property
    def guide_first(self) -> bool:
        """Whether "How to read this" fits on the first page. Spilling over, it would leave the second half empty."""
        results = self.results
        texts = [
            *(results.audit.purpose or "").split("\n\n"),
            *(check.name + check.message for check in results.checks),
            *(one.title + one.subject + one.caveat.message + one.also for one in self.findings),
        ]
        lines = sum(math.ceil(len(text) / _LINE_LETTERS) + 0.2 for text in texts if text)
        lines += (
            1.3 * len(results.instances)
            + 2.5 * math.ceil(len(results.audit.details) / 3)
            + 2 * (len(results.title) // 45)
        )
        lines += 2.5 * bool(results.checks) + 3 * bool(results.decision) + 3.5 * bool(results.models[1:])
        return lines <= _FREE_LINES[results.layout.paper]

    def _instance_section(self, instance: InstanceRecord) -> InstanceSection:
        explanations = [self.results.main[model.name, instance.name] for model in self.results.models]
        caveats: dict[str, list[Caveat]] = {model.name: [] for model in self.results.models}
        for caveat in self.results.caveats:
            if caveat.instance == instance.name:
                caveats[caveat.model or self.audited.name].append(caveat)
        tables = [
            InstanceTable(
                one, self.say, self._flips[one.model, one.instance], None if place else len(caveats[one.model])
            )
            for place, one in enumerate(explanations)
        ]
        leading = {name for player in explanations[0].leading() for name in self.results.members(player)}
        general = [
            caveat
            for caveat in self.general_caveats
            if caveat.severity != "note"
            and caveat.model in (None, self.audited.name)
            and (not caveat.features or leading & set(caveat.features))
        ]
        return InstanceSection(self._anchors[instance.name], instance, tables, caveats, general)

    def _comparison_section(self, place: int, comparison: Comparison) -> ComparisonSection:
        named = (
            [self.say.instance(comparison.instance)]
            if comparison.instance and comparison.compare != "instances"
            else []
        )
        named += (
            [self.say.model(comparison.models[0])] if len(comparison.models) == 1 < len(self.results.models) else []
        )
        bands = comparison_page.bands(comparison, self.say)
        # A caveat stands beside the first comparison that it concerns, and is not repeated.
        caveats = [one for one in comparison_page.concerns(comparison, self.say) if one not in self._beside_figures]
        self._beside_figures += caveats
        return ComparisonSection(f"comparison-{place}", comparison, " · ".join(named), bands, caveats)

    def _findings(self) -> list[Finding]:
        by_code: dict[str, list[Caveat]] = {}
        for caveat in self.results.caveats:
            of_another_model = caveat.instance and caveat.model not in (None, self.audited.name)
            if caveat.severity != "note" and not of_another_model:
                by_code.setdefault(caveat.code, []).append(caveat)
        findings = []
        for code, caveats in by_code.items():
            first = next((one for one in caveats if one in self.evidence_caveats), caveats[0])
            rest = [one for one in caveats if one is not first]
            others = list(
                dict.fromkeys(
                    self.say.instance(one.instance) for one in rest if one.instance and one.instance != first.instance
                )
            )
            also = f"Also for {listing(others, 2)}." if others else f"And {len(rest)} more." if rest else ""
            if len(others) > 2:
                also = f"Also for {counted(len(others), 'other instance')}."
            anchor = self._anchors[first.instance] if first.instance else "caveats"
            findings.append(Finding(CAVEAT_TITLES[code], first, self.subject_of(first), also, anchor))
        return findings

    def subject_of(self, caveat: Caveat) -> str:
        """The instance and the model that a caveat is about."""
        model = [self.say.model(caveat.model)] if caveat.model and len(self.results.models) > 1 else []
        return ", ".join([*([self.say.instance(caveat.instance)] if caveat.instance else []), *model])

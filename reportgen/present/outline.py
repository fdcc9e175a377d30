"""Where each check and caveat stands, where its evidence is, and what the comparisons answer to it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from reportgen.core.numbers import listing
from reportgen.present.blocks import Block, Item, Items, Paragraph, footnote
from reportgen.present.text import Link, Name, Run, Strong, Text, joined
from reportgen.review.caveats import TITLES
from reportgen.review.effects import ale_findings, conditional_finding, credit_shifts, describe_shifts, pairs_answer
from reportgen.review.judge import heading, known_searches
from reportgen.review.wording import Phrasing
from reportgen.schema.base import Comparison
from reportgen.schema.effects import AleResult, ConditionalResult, PairsResult
from reportgen.schema.overlays import Charted
from reportgen.schema.records import WORST_FIRST, Caveat, CheckRecord, InstanceRecord
from reportgen.schema.results import Results

_LEADING_FINDINGS = 5

Presenter = Callable[[Any, Phrasing], Iterable[Block]]  # from a comparison's result to the blocks under its summary
PRESENTERS: dict[str, Presenter] = {}  # by `compare`


def presents(*kinds: str) -> Callable[[Presenter], Presenter]:
    def register(presenter: Presenter) -> Presenter:
        PRESENTERS.update(dict.fromkeys(kinds, presenter))
        return presenter

    return register


class InstancePlace(NamedTuple):
    anchor: str
    instance: InstanceRecord


class ComparisonPlace(NamedTuple):
    anchor: str
    comparison: Comparison
    subject: str
    caveats: list[Caveat]  # about the method


class CheckPlace(NamedTuple):
    check: CheckRecord
    anchor: str  # of the comparison that shows it, or else of a section of its own


class Finding(NamedTuple):
    caveat: Caveat
    title: str
    anchor: str
    evidence: str  # the anchor of its figure, of the comparison that shows it, or else its own
    leads: bool  # the first page


class Outline:
    """What one section must know of the others. Templates see it as `page`."""

    def __init__(self, results: Results) -> None:
        self.results, self.say = results, Phrasing(results)
        self.audited = (results.explained_models or results.models)[0]  # of the instances’ pages
        self._anchors = {instance.name: f"instance-{place}" for place, instance in enumerate(results.instances, 1)}
        self.instances = [InstancePlace(self._anchors[instance.name], instance) for instance in results.instances]

        self.searches = known_searches(results)
        self.citations: dict[str, list[Text]] = {}
        by_status = sorted(results.checks, key=lambda check: WORST_FIRST.index(check.status))
        self.checks = [
            CheckPlace(check, f"check-{place}" if check.comparison is None else comparison_anchor(check.comparison))
            for place, check in enumerate(by_status, 1)
        ]
        findings = sorted((one for one in results.caveats if one.is_finding), key=lambda one: not one.is_open)
        self.findings = [self._finding(caveat, place) for place, caveat in enumerate(findings, 1)]

        # A limit of the method stands beside the first comparison that it concerns, and is not repeated.
        unplaced = [caveat for caveat in results.caveats if caveat.about == "method"]
        self.comparisons = []
        for place, result in enumerate(results.comparisons):
            own = [caveat for caveat in unplaced if warns_of(caveat, result.models) and concerns(result, caveat)]
            unplaced = [caveat for caveat in unplaced if caveat not in own]
            subject = " · ".join(self.say.subject(result))
            self.comparisons.append(ComparisonPlace(comparison_anchor(place), result, subject, own))
        self.general_caveats = [caveat for caveat in unplaced if caveat.instance is None]

    def _finding(self, caveat: Caveat, place: int) -> Finding:
        anchor, subject = f"finding-{place}", subject_of(caveat, self.say)
        evidence = anchor if caveat.comparison is None else comparison_anchor(caveat.comparison)
        if caveat.proof and caveat.proof.at:
            evidence = f"{anchor}-proof"
        title = caveat.headline.removesuffix(".") or title_of(caveat) + (f" ({subject})" if subject else "")
        return Finding(caveat, title, anchor, evidence, place <= _LEADING_FINDINGS)

    def cite(self, anchor: str, *, paged: bool = False) -> Link:
        """A link that reads "Figure 3" or "Section 2.1" once the document has numbered its parts."""
        return Link(self.citations.setdefault(anchor, []), "cited paged" if paged else "cited", to=anchor)

    def anchor_of(self, caveat: Caveat) -> str:
        """Where the caveat is printed."""
        if caveat.instance:
            return self.table_anchor(caveat.instance, caveat.shown_with or self.audited.name)
        if caveat.is_finding:
            return next(finding.anchor for finding in self.findings if finding.caveat is caveat)
        return next((place.anchor for place in self.comparisons if caveat in place.caveats), "whole-table")

    def table_anchor(self, instance: str, model: str) -> str:
        place = [record.name for record in self.results.explained_models].index(model)
        return self._anchors[instance] + (f"-model-{place + 1}" if place else "")

    def caveats_of(self, instance: str, model: str) -> list[Caveat]:
        """Those about no one model stand with the audited one."""
        own = (caveat for caveat in self.results.caveats if caveat.instance == instance)
        return [caveat for caveat in own if (caveat.shown_with or self.audited.name) == model]

    def caveat_links(self, caveats: Iterable[Caveat]) -> Iterator[Paragraph]:
        for caveat in caveats:
            words: Text = [f"“{title_of(caveat)}”, under ", Name(subject_of(caveat, self.say))]
            yield footnote(["See also ", Link(words, to=self.anchor_of(caveat)), "."])


def comparison_anchor(position: int) -> str:
    return f"comparison-{position + 1}"


def title_of(caveat: Caveat) -> str:
    return TITLES.get(caveat.code, caveat.code)


def caveat_list(caveats: Iterable[Caveat], say: Phrasing, *, named: bool = False) -> list[Block]:
    """Nothing if there are none. `named` adds the instance and the model to each title."""
    items = []
    for caveat in caveats:
        subject = subject_of(caveat, say) if named else ""
        headline = Name(caveat.headline.removesuffix(".")) if caveat.headline else title_of(caveat)
        title = Strong([headline, [" (", Name(subject), ")"] if subject else "", "."])
        advice = [Run(caveat.advice, "advice"), quoted_remedies(caveat, say)]
        text = joined([title, caveat.message, advice, Run(caveat.severity, "code")], " ")
        items.append(Item(text, caveat.severity, caveat.code))
    return [Items(items, "caveats")] if items else []


def warns_of(caveat: Caveat, models: list[str]) -> bool:
    return caveat.severity != "note" and caveat.shown_with in (None, *models)


def concerns(result: Comparison, caveat: Caveat) -> bool:
    """Whether a limit of the method, in one of the comparison's models, should stand beside it."""
    if kind := {"models-disagree": "models", "reference-sensitive": "references"}.get(caveat.code):
        return (result.compare, result.instance) == (kind, caveat.instance)
    if not isinstance(result, Charted) or result.compare == "references":
        return False
    # An instance's caveat tells of its first feature, and only lists the others.
    is_drawn = bool(set(caveat.features[:1] if caveat.instance else caveat.features) & set(result.features))
    if result.instance is None:
        return is_drawn and caveat.code == "interaction"
    return is_drawn and caveat.code in ("implausible-range", "out-of-range") and caveat.instance == result.instance


class Remedy(NamedTuple):
    sentence: str
    title: str  # of the section that it comes from
    anchor: str


def remedies(caveat: Caveat, say: Phrasing) -> list[Remedy]:
    """The first answer of each kind of comparison. A caveat that names no model is answered for the audited one."""
    model = caveat.shown_with or say.results.models[0].name
    by_kind: dict[str, Remedy] = {}
    for place, comparison in enumerate(say.results.comparisons):
        other_instance = caveat.instance and comparison.instance not in (None, caveat.instance)
        if comparison.compare in by_kind or model not in comparison.models or other_instance:
            continue
        if caveat.instance and comparison.output != say.results.instance_named[caveat.instance].output:
            continue
        if sentence := remedy(comparison, caveat, say):
            title = comparison.title or heading(comparison, say)
            if comparison.output != say.results.output.explained:
                title += f" ({say.response_name(comparison.output)})"
            by_kind[comparison.compare] = Remedy(sentence, title, comparison_anchor(place))
    return list(by_kind.values())


def quoted_remedies(caveat: Caveat, say: Phrasing) -> Text:
    """Each after a space, with a link to its section."""
    found = [(Link(Name(one.title), "paged", to=one.anchor), one.sentence) for one in remedies(caveat, say)]
    return [[" ", Run([link, f": {sentence}"], "remedy")] for link, sentence in found]


def remedy(result: Comparison, caveat: Caveat, say: Phrasing) -> str | None:
    """One sentence on what a comparison finds about the matter that a caveat raises; None if it has no answer."""
    match caveat.code, result:
        case "correlated" | "implausible-range", AleResult() as ale:
            by_feature = {curve.feature: curve for curve in ale.curves}
            curves = [by_feature[name] for name in dict.fromkeys(caveat.features) if name in by_feature]
            # The second caveat tells of one feature, and only lists the others.
            quoted = curves[: 3 if caveat.code == "correlated" else 1]
            return ale_findings(quoted, say.results.usual_rounding(ale.models[0]), say) if quoted else None
        case "interaction", PairsResult(obstacle=None) as pairs if caveat.features:
            return pairs_answer(pairs, say.results.player_of(caveat.features[0]), say)
        case "correlated" | "unrealistic-coalitions", ConditionalResult() as conditional if conditional.score:
            return _conditional_remedy(conditional, caveat, say)
    return None


def _conditional_remedy(result: ConditionalResult, caveat: Caveat, say: Phrasing) -> str:
    if not result.helps:
        return f"Conditional values do not clearly improve on the marginal ones here: {result.score_clause()}."
    opening = f"With conditional values for {say.instance(result.instance)}"
    units = ", in log-odds" if say.in_log_odds else ""
    if caveat.code == "unrealistic-coalitions":
        return f"{opening}{units}, {conditional_finding(result, say)}."
    shifts = credit_shifts(result, say)
    warned_of = [shift for shift in shifts if set(say.results.members(shift.feature)) & set(caveat.features)]
    if clear := [shift for shift in warned_of if shift.is_clear]:
        return f"{opening}{units}, {describe_shifts(clear, say)}."
    names = listing((say.feature(shift.feature) for shift in warned_of), last="or")
    return f"{opening}, no clear change shows in the credit of {names}."


def subject_of(caveat: Caveat, say: Phrasing) -> str:
    """The instance and the model that a caveat is about."""
    names = [say.instance(caveat.instance)] if caveat.instance else []
    if caveat.model and len(say.results.models) > 1:
        names.append(say.model(caveat.model))
    return ", ".join(names)

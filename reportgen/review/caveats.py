"""The table of all caveats, the choice of one finding for each cause, their order, and the check on them."""

from typing import get_args

from reportgen.core.errors import Problems, suggest
from reportgen.core.numbers import listing
from reportgen.review.findings import FINDINGS, on_new_rows
from reportgen.review.limits import LIMITS
from reportgen.review.rules import Rule, Scope, Verdict, check_title, run_check
from reportgen.review.wording import Phrasing, isolated
from reportgen.schema.checks import CheckCaveats
from reportgen.schema.gaps import DisparityResult, DriftResult
from reportgen.schema.performance import PerformanceResult
from reportgen.schema.records import LEAST_ASSOCIATION_ROWS, Caveat, Search, Severity
from reportgen.schema.results import Results
from reportgen.schema.spec import Spec

RULES = {rule.code: rule for rule in (*FINDINGS, *LIMITS)}
TITLES = {code: rule.title for code, rule in RULES.items()}
_SEVERITIES = get_args(Severity)


def find_caveats(results: Results) -> list[Caveat]:
    """Findings first, the most important first. So far, the results hold only the caveats of the search for flaws."""
    say = Phrasing(results)
    found = [(rule, caveat) for rule in RULES.values() if rule.finder for caveat in rule.finder(results, say)]
    caveats = [one.revised(code=rule.code, about="method" if one.instance else rule.about) for rule, one in found]
    told = {(caveat.code, caveat.model) for caveat in caveats}  # by a comparison, which has more to show
    caveats += [_adopted(caveat, say) for caveat in results.caveats if (caveat.code, caveat.model) not in told]
    caveats = _by_cause(sorted(caveats, key=lambda caveat: list(RULES).index(caveat.code)))
    return sorted(caveats, key=lambda one: (not one.is_finding, _SEVERITIES.index(one.severity), -_stake(one, 0.0)))


def _adopted(caveat: Caveat, say: Phrasing) -> Caveat:
    """A flaw in the data holds for every model, though its stake is the audited one's."""
    fields = {key: getattr(caveat, key) for key in ("headline", "message", "stake")}
    for label in (feature.label for feature in say.results.features if feature.name in caveat.features):
        fields = {key: text.replace(label, isolated(label)) for key, text in fields.items()}
    if RULES[caveat.code].about == "data":
        fields |= {"model": None, "quoted_model": caveat.model}
    return caveat.revised(about=RULES[caveat.code].about, **fields)


def _stake(caveat: Caveat, unknown: float) -> float:
    return caveat.numbers.get("stake", unknown) if caveat.about != "method" else unknown


def _by_cause(caveats: list[Caveat]) -> list[Caveat]:
    """Each finding that follows from an earlier one becomes a note, and a sentence in the text of that one."""
    roots: dict[int, int] = {}  # by a finding's position, that of its first cause
    for place, caveat in enumerate(caveats):
        if caveat.is_finding:
            causes = [at for at in roots if _explains(caveats[at], caveat)]
            # One on the same features is the likeliest, and then the one with most at stake.
            causes.sort(key=lambda at: (set(caveats[at].features).isdisjoint(caveat.features), -_stake(caveats[at], 0)))
            roots[place] = roots[causes[0]] if causes else place
    told = []
    for place, caveat in enumerate(caveats):
        effects = [caveats[at] for at, root in roots.items() if root == place != at]
        if roots.get(place, place) != place:
            caveat = caveat.revised(severity="note", cause=caveats[roots[place]].code)
        elif effects:
            headlines = listing(dict.fromkeys(f"“{effect.headline}”" for effect in effects), 3)
            severity = min((one.severity for one in (caveat, *effects)), key=_SEVERITIES.index)
            message = f"{caveat.message} It probably also explains {headlines}."
            caveat = caveat.revised(message=message, severity=severity)
        told.append(caveat)
    return told


def _explains(cause: Caveat, effect: Caveat) -> bool:
    rule = RULES[cause.code]
    if cause.model not in (None, effect.model) and effect.about == "model":
        return False
    if effect.code == "group-gap" and cause.protected:
        return cause.protected in effect.features
    shared = set(cause.features) & set(effect.features)
    if shared and rule.blames_features and RULES[effect.code].follows_features and cause.code != effect.code:
        return effect.segment is not None or shared == set(effect.features)
    if cause.about == "data" and cause.sample and effect.sample not in (None, cause.sample):
        return False
    # A slight fault cannot account for a large one.
    return effect.code in rule.leads_to and _stake(cause, 1.0) >= _stake(effect, 0.0) / 2


def needs(results: Results, model: str) -> list[tuple[str, object, str]]:
    """What finders need to look in this model: a code, whether its need is met, and the clause for when it is not."""
    record, of_kind, few_rows = results.model_named[model], results.comparisons_of, "the data have too few rows"
    followed = {one.model for result in of_kind(PerformanceResult) for one in result.sample_changes}
    measured = {entry.model for _, entry in on_new_rows(results)}
    if any(search.code == "miscalibrated" and search.obstacle is None for search in results.searches):
        measured.add(results.models[0].name)
    unmeasured = "a model’s performance was not measured apart from its training rows, as holdout would allow"
    grouped = {result.model for result in of_kind(DisparityResult) if result.compared()}
    referenced = {name for (name, _), by_reference in results.by_reference.items() if len(by_reference) > 1}
    is_scored, untold = record.performance is not None, record.levels_untold[:1]
    has_realism = all(instance.realism for instance in results.instances)
    return [
        ("worse-than-constant", is_scored, "a model could not be scored, for want of a target or of a holdout"),
        ("performance-drop", model in followed, "the spec has no performance comparison of two samples"),
        ("miscalibrated", results.output.kind != "score", "scores are not on the target’s scale"),
        ("miscalibrated", model in measured, unmeasured),
        ("group-gap", model in grouped, "no groups were compared for a model"),
        ("drift", any(one.model == model for one in of_kind(DriftResult)), "no samples were compared for a model"),
        ("unseen-level", not untold, f"a model does not tell which levels of {listing(untold)} it was trained on"),
        ("models-disagree", len(results.explained_models) > 1, "there is only one model to explain"),
        ("unusual-instance", has_realism, few_rows),
        ("reference-sensitive", model in referenced, "no second reference was tried for a model"),
        ("implausible-range", results.profiles, "no feature is profiled"),
        ("implausible-range", any(True in profile.plausible for profile in results.profiles), few_rows),
        ("correlated", results.data.rows >= LEAST_ASSOCIATION_ROWS, few_rows),
        ("unrealistic-coalitions", has_realism, few_rows),
        ("interaction", record.shapes, "no feature that varies is profiled"),
    ]


def _obstacle(rule: Rule, results: Results, models: list[str]) -> str | None:
    """Why it could not be looked for in these models, as a clause; None if it could."""
    if rule.finder:
        every_need = (need for model in models for need in needs(results, model))
        return next((reason for code, is_met, reason in every_need if code == rule.code and not is_met), None)
    if rule.about == "model" and results.models[0].name not in models:
        return "only the first model is searched for flaws"
    obstacles = (search.obstacle for search in results.searches if search.code == rule.code)
    return next(obstacles, "the release that built this report did not know it")


def list_searches(results: Results) -> list[Search]:
    """Every kind of finding, with what kept it from being looked for in the audited model."""
    unsought = ["own-finding", "assumption", *([] if results.constraints else ["constraint-violated"])]
    audited = [results.models[0].name]
    obstacles = {rule.code: _obstacle(rule, results, audited) for rule in FINDINGS if rule.code not in unsought}
    hints = {search.code: search.spec_advice for search in results.searches if obstacles.get(search.code)}
    return [Search(code=code, obstacle=why, spec_advice=hints.get(code, "")) for code, why in obstacles.items()]


@check_title.register
def _caveats_title(check: CheckCaveats, say: Phrasing) -> str:
    banned = [_titled(code) for code in check.forbid or ()]
    if check.severity:
        banned.append(f"a {'serious ' if check.severity == 'serious' else ''}finding that is left unanswered")
    return f"The report must not raise {listing(banned, last='or')}"


@run_check.register
def _run_caveats(check: CheckCaveats, scope: Scope) -> Verdict:
    forbidden, raised, table = check.forbid or [], [], [["Raised", "Severity"]]
    for caveat in scope.results.caveats:
        is_grave = check.severity is not None and caveat.is_open and caveat.severity in ("serious", check.severity)
        if (is_grave or caveat.code in forbidden) and caveat.model in (None, *scope.models):
            whom = f" for {scope.say.instance(caveat.instance)}" if caveat.instance else ""
            raised.append(_titled(caveat.code) + whom)
            table.append([(caveat.headline or TITLES[caveat.code]) + whom, caveat.severity])
    if raised:
        message = f"Raised: {listing(dict.fromkeys(raised), 3)}."
        return Verdict("failed", message, "none", f"{len(raised):,}", table=table)
    of_instances = [code for code in forbidden if RULES[code].about_instances]
    for code in forbidden:
        obstacle = _obstacle(RULES[code], scope.results, scope.models)
        if code in of_instances and not scope.results.instances:
            obstacle = "the spec lists no instances"
        if obstacle:
            return Verdict("not run", f"Nothing could be said of {_titled(code)}, because {obstacle}.")
    message = "None is left open." if check.severity else "None was raised."
    if of_instances:
        message += f" Only {scope.instances}, and no other row, can raise {listing(map(_titled, of_instances))}."
    if len(scope.models) > 1 and (check.severity or any(RULES[code].finder is None for code in forbidden)):
        message += f" The search for flaws covers only {scope.say.model(scope.results.models[0].name)}."
    return Verdict("passed", message, "none", "0")


def _titled(code: str) -> str:
    return f"“{RULES[code].title}”"


def check_caveat_codes(spec: Spec) -> None:
    problems = Problems()
    for check, key in spec.entries():
        for place, code in enumerate((check.forbid or ()) if isinstance(check, CheckCaveats) else ()):
            if code not in RULES:
                problems.add(f"unknown caveat code '{code}'.{suggest(code, RULES)}", (*key, "forbid", place))
    problems.raise_any()

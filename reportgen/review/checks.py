"""The checks on what a model does with each row and each column."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from reportgen.core.numbers import counted, listing, number, told_apart
from reportgen.review.rules import Scope, Verdict, check_title, combined, run_check
from reportgen.review.wording import Phrasing, auc_text, exact_text, isolated
from reportgen.schema import checks
from reportgen.schema.checks import ColumnUse, EveryRow, Monotonicity, Violation, WorstRow
from reportgen.schema.explanations import Contribution
from reportgen.schema.records import Proof

# By a column's use: what the table says, and the sentence of a check that does not pass.
_USES = {
    "input": ("yes, as an input", "{label} is an input of {model}."),
    "derived": ("yes, through a derived column", "{label} reaches {model} through {through}."),
    "changes": ("yes, as a trial showed", "Other values of {label} change what {model} returns."),
    "not given": ("no", ""),
    "no change": ("no", ""),
    "random": ("could not be tried", "{label} could not be tried, since {model} does not repeat itself."),
    "constant": ("could not be tried", "{label} could not be tried on {model}, since it has only one value."),
}
_EVIDENCE = ["Tried on", "Broken in", "The largest"]
_WHICH_ROWS = {None: "", "all": " in every row", "instances": ", for the instances"}


def _share(count: int, total: int, noun: str = "row") -> str:
    return f"{count:,} of {counted(total, noun)}"


def _in_sample(row: WorstRow | Violation) -> str:
    return f" in the file of {isolated(row.in_sample)}" if row.in_sample else ""


@check_title.register
def _monotone_title(check: checks.CheckMonotone, say: Phrasing) -> str:
    forbidden = "fall" if check.direction == "increasing" else "rise"
    if check.tolerance:
        size = say.size(check.tolerance) if say.in_factors else exact_text(check.tolerance, 6)
        forbidden += f" by more than {size}" + (" in log-odds" if say.in_log_odds else "")
    return f"The prediction must never {forbidden} with {say.feature(check.feature)}"


@run_check.register
def _run_monotone(check: checks.CheckMonotone, scope: Scope) -> Verdict:
    say, asked = scope.say, (check.feature, check.direction, check.tolerance)
    records = [one for one in scope.results.monotonicity if (one.feature, one.direction, one.tolerance) == asked]
    records = [record for record in records if record.model in scope.models]

    def broken(record: Monotonicity) -> str:
        # An instance is tried beside the row that it comes from, so the total is no count of rows.
        if scope.results.instances:
            return f"{record.violating_rows:,} of {record.rows:,} rows and cases"
        return _share(record.violating_rows, record.rows)

    def told(move: Violation) -> list[str]:
        """Its row, the feature's two values, and the two predictions."""
        row = say.instance(move.instance or move.id or f"row {move.row}") + _in_sample(move)
        values = " to ".join(say.value(check.feature, value, digits=4) for value in move.values)
        return [row, values, " to ".join(map(say.level, move.predictions))]

    violated = [(record.worst, record) for record in records if record.worst]
    if not violated:
        fewest = min(records, key=lambda record: record.rows)
        return Verdict("passed", _coverage(fewest, scope), "0 rows", broken(fewest))
    worst, record = max(violated, key=lambda pair: pair[0].weight)
    row, values, levels = told(worst)
    message = f"It is broken for {broken(record)} tried{scope.in_model(record.model)}."
    change = f"going from {values} takes the {say.quantity} from {levels}"
    message += f" The worst{' at plausible values' if worst.plausible else ''} is {row}, where {change}."
    if worst.plausible is False:
        message += " It is broken only at values that are implausible for those rows."
    if others := [say.model(other.model) for _, other in violated if other.model != record.model]:
        message += f" It is also broken in {listing(dict.fromkeys(others))}."
    if worst.curve and len(violated) == 1:
        title, at = "The mean of the five rows that break the rule most", [value for value, _ in worst.curve]
        series = {say.model(record.model): [say.shown(level) for _, level in worst.curve]}
        proof = Proof(title=title, feature=record.feature, at=at, value_label=say.quantity.capitalize(), series=series)
        return Verdict("failed", message, "0 rows", broken(record), proof=proof)
    table = [["Model", "Broken in", "Worst row", say.feature(check.feature), say.quantity.capitalize()]]
    table += [[say.model(one.model), broken(one), *told(move)] for move, one in violated]
    return Verdict("failed", message, "0 rows", broken(record), table=table)


def _coverage(record: Monotonicity, scope: Scope) -> str:
    rows, tried = scope.results.data.rows + record.further_rows, record.rows - len(scope.results.instances)
    whom = f"all {counted(rows, 'row')}" if tried == rows else f"{tried:,} of the {rows:,} rows"
    if scope.results.instances:
        whom += f" and {scope.instances}"
    message = f"It holds for {whom} at {counted(record.points, 'value')} and their own"
    if record.fine_rows:
        message += f", and for {record.fine_rows} of them at {record.fine_points:,} values"
    if record.unsampled_rows:
        message += ". The sample favours rare levels and values, but would miss a break that only the other rows show"
    if record.refused_rows:
        message += f". The model gives no prediction for {counted(record.refused_rows, 'row')}"
    return f"{message}."


@check_title.register
def _unused_title(check: checks.CheckUnused, say: Phrasing) -> str:
    labels = {use.column: isolated(use.label) for use in say.results.column_uses}
    columns = listing(labels.get(column) or say.feature(column) for column in check.features)
    return f"{columns} must not be read{'' if check.models else ' by any model'}"


@run_check.register
def _run_unused(check: checks.CheckUnused, scope: Scope) -> Verdict:
    say, results = scope.say, scope.results
    uses = [use for use in results.column_uses if use.model in scope.models and use.column in check.features]
    read = [use for use in uses if use.use in ("input", "derived", "changes")]
    proxies = [_proxy_sentence(uses, column, say) for column in dict.fromkeys(check.features)]
    sentences = []
    for use in read + [use for use in uses if use.use in ("random", "constant")]:
        model, through = say.model(use.model) if len(results.models) > 1 else "the model", say.features(use.through)
        sentences.append(_USES[use.use][1].format(label=isolated(use.label), model=model, through=through))
    if sentences:
        table = [["Column", "Model", "Read"], *([use.label, say.model(use.model), _USES[use.use][0]] for use in uses)]
        value = f"{listing(dict.fromkeys(isolated(use.label) for use in read), 3)} read" if read else ""
        return Verdict("failed" if read else "not run", " ".join(sentences + proxies), "not read", value, table=table)
    message = f"{'It is not' if len(check.features) == 1 else 'None is'} among the inputs."
    if trials := [use for use in uses if use.rows_tried]:
        message = f"Other values changed no prediction for {counted(min(use.rows_tried for use in trials), 'row')}."
    for label, (given, values) in {use.label: use.values_tried for use in trials}.items():
        if given < values:
            message += f" Each was given {given} of the {values:,} values of {isolated(label)}, so a rule for a few"
            message += " rows at a few values could be missed."
    return Verdict("passed", " ".join([message, *proxies]), "not read", "not read")


def _proxy_sentence(uses: list[ColumnUse], column: str, say: Phrasing) -> str:
    """Of several models, it is about the one whose features reveal the most."""
    own = [use for use in uses if use.column == column]
    label = isolated(own[0].label)
    best = max((use.proxies for use in own if use.proxies), key=lambda hint: hint.auc.low, default=None)
    if best is None:
        return f"The data allow no search for proxies of {label}."
    if best.auc.low <= 0.5:
        return f"No clear proxy for {label} was found."
    led_by = f", led by {say.features(best.features[:3])}" if best.features else ""
    telling = f"at telling “{isolated(best.group)}” from “{isolated(best.against)}”"
    return f"Other features can stand in for {label}{led_by}: {telling} they score {auc_text(best.auc)}."


def _on_rows(rows: str | None, of_data: Iterable[Verdict], of_instances: Verdict | None, scope: Scope) -> Verdict:
    """One verdict for a check's `rows`. An instance need not be a row of the data; those that all pass get a word."""
    if rows == "instances":
        if of_instances is None:
            return Verdict("not run", "The spec lists no instances, and asks for no other rows.")
        return replace(of_instances, message=f"{of_instances.message} That covers {scope.instances} and no other row.")
    if of_instances and of_instances.status == "passed":
        of_instances = replace(of_instances, message=f"It holds for {scope.instances}.")
    verdicts = [*of_data, *filter(None, [of_instances])]
    whole, measured = combined(verdicts), [verdict for verdict in verdicts if verdict.table]
    worst = max(measured, key=lambda verdict: (verdict.status == "failed", verdict.size), default=whole)
    evidence = [row for verdict in measured for row in verdict.table[1:]]
    return replace(whole, limit=worst.limit, value=worst.value, table=[_EVIDENCE, *evidence] if measured else ())


def _sized(over: int, total: int, largest: float, limit: float, message: str, tried_on: str, noun: str) -> Verdict:
    value = number(largest) if largest == limit else told_apart(largest, limit)[0]
    table, limit_text = [_EVIDENCE, [tried_on, _share(over, total, noun), value]], f"at most {exact_text(limit, 6)}"
    return Verdict("failed" if over else "passed", message, limit_text, value, table=table, size=largest)


def _sized_in_data(over: int, rows: int, largest: float, limit: float, details: str, where: str) -> Verdict:
    message = f"It is exceeded in {_share(over, rows)}" if over else f"It holds in {counted(rows, 'row')}"
    return _sized(over, rows, largest, limit, f"{message}{where}.{details}", f"the data{where}", "row")


def _row_name(worst: WorstRow, say: Phrasing) -> str:
    return (f"row {worst.row} (from 0)" if worst.id is None else say.instance(worst.id)) + _in_sample(worst)


@check_title.register
def _agreement_title(check: checks.CheckAgreement, say: Phrasing) -> str:
    return f"The models must agree within {exact_text(check.max, 6)}{_WHICH_ROWS[check.rows]}"


@run_check.register
def _run_agreement(check: checks.CheckAgreement, scope: Scope) -> Verdict:
    results, say, audited = scope.results, scope.say, scope.results.models[0]
    if set(scope.models) == {audited.name}:
        return Verdict("not run", "There is no second model to compare with.")
    of_instances = None
    others = [one for one in scope.explanations if one.model != audited.name and not audited.why_unexplained]
    if gaps := [(abs(one.response - results.main[audited.name, one.instance].response), one) for one in others]:
        largest, worst = max(gaps, key=lambda gap: gap[0])
        between = f"{say.model(audited.name)} and {say.model(worst.model)} for {say.instance(worst.instance)}"
        message = f"Among the instances the largest gap is {number(largest)}, between {between}."
        over = sum(gap > check.max + results.rounding(one) for gap, one in gaps)
        of_instances = _sized(over, len(gaps), largest, check.max, message, scope.instances, "explanation")
    of_data = []
    for found in (one for one in results.agreements if one.model in scope.models and one.max == check.max):
        largest = found.worst.value if found.worst else 0.0
        details = f" The largest gap is {number(largest)}, for {_row_name(found.worst, say)}." if found.worst else ""
        if refused := results.data.rows + found.further_rows - found.rows:
            details += f" A model gives no prediction for the other {counted(refused, 'row')}."
        verdict = _sized_in_data(found.over, found.rows, largest, check.max, details, scope.in_model(found.model))
        # A column may well lack some scores, but a model that is called must answer.
        is_excused = found.rows and (audited.column or results.model_named[found.model].column)
        of_data.append(replace(verdict, status="not run") if refused and not (found.over or is_excused) else verdict)
    return _on_rows(check.rows, of_data, of_instances, scope)


@check_title.register
def _contribution_title(check: checks.CheckContribution, say: Phrasing) -> str:
    title = f"{say.feature(check.feature)} must contribute at most {exact_text(check.max, 6)}"
    if say.in_factors:
        title += f" as a logarithm, which is a factor of {number(math.exp(min(check.max, 700)), 4)} either way"
    return title + _WHICH_ROWS[check.rows]


@run_check.register
def _run_contribution(check: checks.CheckContribution, scope: Scope) -> Verdict:
    say, of_data, of_instances = scope.say, [], None
    for summary in (summary for summary in scope.results.every_row if summary.model in scope.models):
        counts = [count for count in summary.sizes if (count.feature, count.max) == (check.feature, check.max)]
        for count in counts:
            details = f" The largest is {_contribution_text(count.worst, say)}, for {_row_name(count.worst, say)}."
            if count.uncertain:
                details += f" The limit lies inside the interval of {counted(count.uncertain, 'row')}."
            where, largest = scope.in_model(summary.model), abs(count.worst.value)
            of_data.append(_sized_in_data(count.over, summary.rows, largest, check.max, details, where))
        of_data += _left_open(summary, scope, is_uncertain=any(count.uncertain for count in counts))
    parts = [(one, one.part(check.feature)) for one in scope.explanations]
    if far_ends := [(max(abs(part.low), abs(part.high)), one) for one, part in parts]:
        largest, worst = max(far_ends, key=lambda pair: pair[0])
        message = f"The largest is {_contribution_text(worst.part(check.feature), say)}, for {scope.about(worst)}."
        if over := sum(end > check.max + scope.results.rounding(one) for end, one in far_ends):
            message = f"{over} of the instances’ {counted(len(parts), 'explanation')} can exceed it. {message}"
        of_instances = _sized(over, len(parts), largest, check.max, message, scope.instances, "explanation")
    return _on_rows(check.rows, of_data, of_instances, scope)


def _left_open(summary: EveryRow, scope: Scope, *, is_uncertain: bool) -> Iterator[Verdict]:
    """What keeps a check from passing, though no row was found to break it."""
    if rough := summary.rough_background:
        yield Verdict("passed", f"To save time, the rows were explained against {counted(rough, 'reference row')}.")
    if refused := summary.refused_rows:
        where = scope.in_model(summary.model)
        yield Verdict("not run", f"There is no prediction for {counted(refused, 'row')}{where}.")
    if too_costly := scope.results.data.rows + summary.further_rows - summary.rows - refused:
        yield Verdict("not run", f"The other {counted(too_costly, 'row')} would take too long.")
    if too_costly or (is_uncertain and rough):
        yield Verdict("not run", "With rows: all, every row is explained in full.")
    elif is_uncertain:
        yield Verdict("not run", "A larger shapley.budget or background may settle that.")


def _contribution_text(part: Contribution | WorstRow, say: Phrasing) -> str:
    """In the units of the spec's limits, which on the log scale are logarithms and not the pages' factors."""
    text = number(part.value, signed=True)
    if part.half_width > 1e-12 * abs(part.value):
        text += f" ±\u00a0{number(part.half_width, 2)}"
    if say.in_log_odds:
        return f"{text} in log-odds"
    return f"{text} as a logarithm ({say.contribution(part.value)})" if say.in_factors else text


@check_title.register
def _not_a_reason_title(check: checks.CheckNotAReason, say: Phrasing) -> str:
    rows = ", in any row" if check.rows == "all" else _WHICH_ROWS[check.rows]
    return f"No principal reason may be {listing(map(say.feature, check.features), last='or')}{rows}"


@run_check.register
def _run_not_a_reason(check: checks.CheckNotAReason, scope: Scope) -> Verdict:
    results, whom = scope.results, "instance" if check.rows == "instances" else "row"
    if results.decision is None:
        return Verdict("not run", "There are no principal reasons, because the spec has no decision.")
    summaries = [summary for summary in results.every_row if summary.model in scope.models and whom == "row"]
    of_data = [verdict for summary in summaries for verdict in _reasons_in_data(check, summary, scope)]
    verdict = _on_rows(check.rows, of_data, _reasons_of_instances(check, scope) if scope.explanations else None, scope)
    has_reasons = any(map(results.is_adverse, scope.explanations)) or any(one.adverse_rows for one in summaries)
    if verdict.status == "passed" and not has_reasons:
        return Verdict("not run", f"There are no principal reasons, because no {whom} has an adverse outcome.")
    return verdict


def _reasons_in_data(check: checks.CheckNotAReason, summary: EveryRow, scope: Scope) -> Iterator[Verdict]:
    say, where = scope.say, scope.in_model(summary.model)
    counts = [count for count in summary.reasons if count.feature in check.features]
    adverse = f"{counted(summary.adverse_rows, 'row')} with an adverse outcome{where}"
    most, table = max((count.reason for count in counts), default=0), [_EVIDENCE]
    by_estimates = ", going by estimated contributions" if summary.estimated else ""
    sentences = [] if most else [f"It holds in the {adverse}, out of {summary.rows:,}{by_estimates}."]
    for count in counts:
        feature, worst = say.feature(count.feature), count.worst
        if worst:
            largest = f"{_contribution_text(worst, say)}, for {_row_name(worst, say)}"
            sentences.append(f"{feature} is a reason in {count.reason:,} of the {adverse}.")
            sentences.append(f"Its largest contribution there is {largest}.")
        if count.uncertain:
            rows = counted(count.uncertain, "row")
            sentences.append(f"In {rows}, the intervals leave open whether {feature} is a reason.")
        size = number(abs(worst.value)) if worst else "–"
        table.append([feature + where, _share(count.reason, summary.adverse_rows), size])
    value = _share(most, summary.adverse_rows)
    yield Verdict("failed" if most else "passed", " ".join(sentences), "0 rows", value, table=table, size=most)
    yield from _left_open(summary, scope, is_uncertain=any(count.uncertain for count in counts))


def _reasons_of_instances(check: checks.CheckNotAReason, scope: Scope) -> Verdict:
    breaches, broken = [], 0
    for one in scope.explanations:
        places = {name: "tied with a reason" for pair in scope.results.tied_reasons(one) for name in pair}
        places |= {name: f"reason {place}" for place, name in enumerate(one.reasons, 1)}
        found = [name for name in check.features if name in places]
        breaches += [f"{scope.say.feature(name)} is {places[name]} for {scope.about(one)}" for name in found]
        broken += bool(found)
    value = _share(broken, len(scope.explanations), "explanation")
    message = listing(breaches, 3) or f"It holds in {counted(len(scope.explanations), 'explanation')}"
    table = [_EVIDENCE, [scope.instances, value, "–"]]
    return Verdict("failed" if breaches else "passed", f"{message}.", "0 rows", value, table=table)

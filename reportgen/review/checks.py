"""The checks on what a model does with each row and each column."""

import math
from dataclasses import replace

from reportgen.core.numbers import counted, listing, number, told_apart
from reportgen.review.rules import Scope, Verdict, check_title, combined, run_check
from reportgen.review.wording import Phrasing, fixed, interval, isolated
from reportgen.schema.checks import (
    Agreement,
    CheckAgreement,
    CheckContribution,
    CheckMonotone,
    CheckNotAReason,
    CheckUnused,
    ColumnUse,
    EveryRow,
    Monotonicity,
    Rows,
    Violation,
    WorstRow,
)
from reportgen.schema.explanations import Explanation
from reportgen.schema.records import Proof, Status

_HOW_READ = {
    "input": "yes, as an input",
    "derived": "yes, through a derived column",
    "changes": "yes, as a trial showed",
    "not given": "no",
    "no change": "no",
    "random": "could not be tried",
    "constant": "could not be tried",
}
_EVIDENCE = ["Tried on", "Broken in", "The largest"]


@check_title.register
def _monotone_title(check: CheckMonotone, say: Phrasing) -> str:
    forbidden = "fall" if check.direction == "increasing" else "rise"
    if check.tolerance:
        size = say.size(check.tolerance) if say.in_factors else number(check.tolerance, 6, trim=True)
        forbidden += f" by more than {size}" + (" in log-odds" if say.in_log_odds else "")
    return f"The prediction must never {forbidden} with {say.feature(check.feature)}"


@run_check.register
def _run_monotone(check: CheckMonotone, scope: Scope) -> Verdict:
    say = scope.say
    records = [
        record
        for record in scope.results.monotonicity
        if record.model in scope.models
        and (record.feature, record.direction, record.tolerance) == (check.feature, check.direction, check.tolerance)
    ]
    violated = [(record.worst, record) for record in records if record.worst]
    if not violated:
        fewest = min(records, key=lambda record: record.rows)
        return Verdict("passed", _coverage(fewest, scope), "0 rows", _tried(0, fewest, scope))

    worst, record = max(violated, key=lambda pair: pair[0].weight)
    where = _violator(worst, say)
    qualifier = " at plausible values" if worst.plausible else ""
    low, high = (say.value(check.feature, value, digits=4) for value in worst.values)
    before, after = (say.level(value) for value in worst.predictions)
    message = (
        f"It is broken for {_tried(record.violating_rows, record, scope)} tried"
        f"{scope.in_model(record.model)}. The worst{qualifier} is {where}, where going from {low} to {high} "
        f"takes the {say.quantity} from {before} to {after}."
    )
    if worst.plausible is False:
        message += " It is broken only at values that are implausible for those rows."
    others = [say.model(other.model) for _, other in violated if other.model != record.model]
    if others:
        message += f" It is also broken in {listing(dict.fromkeys(others))}."
    verdict = Verdict("failed", message, "0 rows", _tried(record.violating_rows, record, scope))
    if worst.curve and len(violated) == 1:
        return replace(verdict, proof=_worst_rows_curve(worst, record, say))
    table = [["Model", "Broken in", "Worst row", say.feature(check.feature), say.quantity.capitalize()]]
    for move, one in violated:
        values = " to ".join(say.value(check.feature, value, digits=4) for value in move.values)
        levels = " to ".join(map(say.level, move.predictions))
        table.append(
            [say.model(one.model), _tried(one.violating_rows, one, scope), _violator(move, say), values, levels]
        )
    return replace(verdict, table=table)


def _tried(count: int, record: Monotonicity, scope: Scope) -> str:
    """An instance is tried beside the row that it comes from, so the total is no count of rows."""
    return f"{count:,} of {record.rows:,} rows and cases" if scope.results.instances else _share(count, record.rows)


def _share(count: int, rows: int) -> str:
    return f"{count:,} of {counted(rows, 'row')}"


def _violator(violation: Violation, say: Phrasing) -> str:
    return say.instance(violation.instance or violation.id or f"row {violation.row}") + _in_sample(violation)


def _worst_rows_curve(worst: Violation, record: Monotonicity, say: Phrasing) -> Proof:
    return Proof(
        title="The mean of the five rows that break the rule most",
        feature=record.feature,
        at=[value for value, _ in worst.curve],
        value_label=say.quantity.capitalize(),
        series={say.model(record.model): [say.scale.shown(level) for _, level in worst.curve]},
    )


def _coverage(record: Monotonicity, scope: Scope) -> str:
    rows, instances = scope.results.data.rows + record.further_rows, len(scope.results.instances)
    tried = record.rows - instances
    whom = f"all {counted(rows, 'row')}" if tried == rows else f"{tried:,} of the {rows:,} rows"
    if instances:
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
def _unused_title(check: CheckUnused, say: Phrasing) -> str:
    labels = {use.column: isolated(use.label) for use in say.results.column_uses}
    columns = listing(labels.get(column) or say.feature(column) for column in check.features)
    return f"{columns} must not be read{'' if check.models else ' by any model'}"


@run_check.register
def _run_unused(check: CheckUnused, scope: Scope) -> Verdict:
    uses = [use for use in scope.results.column_uses if use.model in scope.models and use.column in check.features]
    read = [use for use in uses if use.use in ("input", "derived", "changes")]
    untried = [use for use in uses if use.use in ("random", "constant")]
    proxies = "".join(_proxy_sentence(uses, column, scope) for column in dict.fromkeys(check.features))
    if read or untried:
        message = " ".join(_sentence(use, scope) for use in [*read, *untried])
        table = [
            ["Column", "Model", "Read"],
            *([use.label, scope.say.model(use.model), _HOW_READ[use.use]] for use in uses),
        ]
        value = f"{listing(dict.fromkeys(isolated(use.label) for use in read), 3)} read" if read else ""
        return Verdict("failed" if read else "not run", message + proxies, "not read", value, table=table)
    trials = [use for use in uses if use.rows_tried]
    if trials:
        message = f"Other values changed no prediction for {counted(min(use.rows_tried for use in trials), 'row')}."
        for label, (given, values) in {use.label: use.values_tried for use in trials}.items():
            if given < values:
                message += (
                    f" Each was given {given} of the {values:,} values of {isolated(label)}, so a rule for a few"
                    " rows at a few values could be missed."
                )
        return Verdict("passed", message + proxies, "not read", "not read")
    subject = "It is not" if len(check.features) == 1 else "None is"
    return Verdict("passed", f"{subject} among the inputs.{proxies}", "not read", "not read")


def _sentence(use: ColumnUse, scope: Scope) -> str:
    model = scope.say.model(use.model) if len(scope.results.models) > 1 else "the model"
    label = isolated(use.label)
    sentences = {
        "input": f"{label} is an input of {model}.",
        "derived": f"{label} reaches {model} through {scope.say.features(use.through)}.",
        "changes": f"Other values of {label} change what {model} returns.",
        "random": f"{label} could not be tried, since {model} does not repeat itself.",
        "constant": f"{label} could not be tried on {model}, since it has only one value.",
    }
    return sentences[use.use]


def _proxy_sentence(uses: list[ColumnUse], column: str, scope: Scope) -> str:
    """After a space. Of several models, it is about the one whose features reveal the most."""
    own = [use for use in uses if use.column == column]
    label = isolated(own[0].label)
    hints = [use.proxies for use in own if use.proxies]
    if not hints:
        return f" The data allow no search for proxies of {label}."
    best = max(hints, key=lambda hint: hint.auc.low)
    if best.auc.low <= 0.5:
        return f" No clear proxy for {label} was found."
    led_by = f", led by {listing(map(scope.say.feature, best.features[:3]))}" if best.features else ""
    return (
        f" Other features can stand in for {label}{led_by}: at telling “{isolated(best.group)}” from "
        f"“{isolated(best.against)}” they score {best.auc.value:.2f} (95% interval {interval(best.auc, fixed(2))}), "
        "where 0.5 is chance and 1 is certainty."
    )


@check_title.register
def _agreement_title(check: CheckAgreement, say: Phrasing) -> str:
    return titled(f"The models must agree within {number(check.max, 6, trim=True)}", check.rows, " in every row")


@run_check.register
def _run_agreement(check: CheckAgreement, scope: Scope) -> Verdict:
    if set(scope.models) == {scope.results.models[0].name}:
        return Verdict("not run", "There is no second model to compare with.")
    if check.rows == "instances":
        return instances_only(_on_instances(check, scope), scope)
    of_rows = [
        _on_every_row(agreement, scope)
        for agreement in scope.results.agreements
        if agreement.model in scope.models and agreement.max == check.max
    ]
    return with_instances(of_rows, _on_instances(check, scope), scope)


def _on_instances(check: CheckAgreement, scope: Scope) -> Verdict | None:
    results, say = scope.results, scope.say
    audited = results.models[0].name
    others = [explanation for explanation in scope.explanations if explanation.model != audited]
    if not others or results.models[0].why_unexplained:
        return None

    def difference(explanation: Explanation) -> float:
        return abs(explanation.response - results.main[audited, explanation.instance].response)

    worst = max(others, key=difference)
    message = (
        f"Among the instances the largest gap is {number(difference(worst))}, between {say.model(audited)} and "
        f"{say.model(worst.model)} for {say.instance(worst.instance)}."
    )
    over = sum(difference(one) > check.max + results.rounding(one) for one in others)
    found = [scope.instances, _cases(over, len(others))]
    return _measured("failed" if over else "passed", message, check.max, difference(worst), found)


def _cases(count: int, explanations: int) -> str:
    return f"{count:,} of {counted(explanations, 'explanation')}"


def _measured(status: Status, message: str, limit: float, largest: float, found: list[str]) -> Verdict:
    """`found` says what was tried, and how much of it breaks the rule."""
    value = number(largest) if largest == limit else told_apart(largest, limit)[0]
    table = [_EVIDENCE, [*found, value]]
    return Verdict(status, message, f"at most {number(limit, 6, trim=True)}", value, table=table, size=largest)


def _on_every_row(agreement: Agreement, scope: Scope) -> Verdict:
    say, rows = scope.say, counted(agreement.rows, "row") + scope.in_model(agreement.model)
    message = f"It is exceeded in {agreement.over:,} of {rows}." if agreement.over else f"It holds in {rows}."
    if agreement.worst:
        message += f" The largest gap is {number(agreement.worst.value)}, for {row_name(agreement.worst, say)}."
    refused = scope.results.data.rows + agreement.further_rows - agreement.rows
    if refused:
        message += f" A model gives no prediction for the other {counted(refused, 'row')}."
    largest = agreement.worst.value if agreement.worst else 0.0
    found = [f"the data{scope.in_model(agreement.model)}", _share(agreement.over, agreement.rows)]
    # A column may well lack some scores, but a model that is called must answer.
    has_column = scope.results.models[0].column or scope.results.model_named[agreement.model].column
    is_open = refused and not (has_column and agreement.rows)
    return _measured(
        "failed" if agreement.over else "not run" if is_open else "passed", message, agreement.max, largest, found
    )


@check_title.register
def _contribution_title(check: CheckContribution, say: Phrasing) -> str:
    title = f"{say.feature(check.feature)} must contribute at most {number(check.max, 6, trim=True)}"
    if say.in_factors:
        title += f" as a logarithm, which is a factor of {number(math.exp(min(check.max, 700)), 4)} either way"
    return titled(title, check.rows, " in every row")


@run_check.register
def _run_contribution(check: CheckContribution, scope: Scope) -> Verdict:
    if check.rows == "instances":
        return instances_only(_contribution_on_instances(check, scope), scope)
    of_rows = [verdict for summary in summaries(scope) for verdict in _contribution_on_every_row(check, summary, scope)]
    return with_instances(of_rows, _contribution_on_instances(check, scope), scope)


def _contribution_on_every_row(check: CheckContribution, summary: EveryRow, scope: Scope) -> list[Verdict]:
    rows = counted(summary.rows, "row") + scope.in_model(summary.model)
    verdicts, is_uncertain = [], False
    for count in summary.sizes:
        if (count.feature, count.max) != (check.feature, check.max):
            continue
        message = f"It is exceeded in {count.over:,} of {rows}." if count.over else f"It holds in {rows}."
        message += f" The largest is {worst_text(count.worst, scope.say)}."
        if count.uncertain:
            message += f" The limit lies inside the interval of {counted(count.uncertain, 'row')}."
            is_uncertain = True
        found = [f"the data{scope.in_model(summary.model)}", _share(count.over, summary.rows)]
        verdicts.append(
            _measured("failed" if count.over else "passed", message, check.max, abs(count.worst.value), found)
        )
    return verdicts + left_open(summary, scope, is_uncertain=is_uncertain)


def _contribution_on_instances(check: CheckContribution, scope: Scope) -> Verdict | None:
    explanations = scope.explanations
    if not explanations:
        return None
    worst = max(explanations, key=lambda explanation: _far_end(check, explanation))
    part = worst.part(check.feature)
    size = contribution_text(part.value, part.half_width, scope.say)
    largest = f"The largest is {size}, for {scope.about(worst)}."
    over = [
        explanation
        for explanation in explanations
        if _far_end(check, explanation) > check.max + scope.results.rounding(explanation)
    ]
    found = [scope.instances, _cases(len(over), len(explanations))]
    if not over:
        return _measured("passed", largest, check.max, _far_end(check, worst), found)
    among = f"{len(over)} of the instances’ {counted(len(explanations), 'explanation')}"
    return _measured("failed", f"{among} can exceed it. {largest}", check.max, _far_end(check, worst), found)


def _far_end(check: CheckContribution, explanation: Explanation) -> float:
    part = explanation.part(check.feature)
    return max(abs(part.low), abs(part.high))


NO_INSTANCES = Verdict("not run", "The spec lists no instances, and asks for no other rows.")


def titled(title: str, rows: Rows | None, every_row: str) -> str:
    return title + {None: "", "all": every_row, "instances": ", for the instances"}[rows]


def with_instances(of_rows: list[Verdict], of_instances: Verdict | None, scope: Scope) -> Verdict:
    """An instance need not be a row of the data. Those that all pass get only a word."""
    if of_instances and of_instances.status == "passed":
        of_instances = replace(of_instances, message=f"It holds for {scope.instances}.")
    verdicts = [*of_rows, *filter(None, [of_instances])]
    whole, measured = combined(verdicts), [verdict for verdict in verdicts if verdict.table]
    if not measured:
        return whole
    worst = max(measured, key=lambda verdict: (verdict.status == "failed", verdict.size))
    table = [_EVIDENCE, *(row for verdict in measured for row in verdict.table[1:])]
    return replace(whole, limit=worst.limit, value=worst.value, table=table)


def instances_only(verdict: Verdict | None, scope: Scope) -> Verdict:
    if verdict is None:
        return NO_INSTANCES
    return replace(verdict, message=f"{verdict.message} That covers {scope.instances} and no other row.")


def summaries(scope: Scope) -> list[EveryRow]:
    return [summary for summary in scope.results.every_row if summary.model in scope.models]


def left_open(summary: EveryRow, scope: Scope, *, is_uncertain: bool) -> list[Verdict]:
    """What keeps a check from passing, though no row was found to break it."""
    verdicts, where = [], scope.in_model(summary.model)
    too_costly = scope.results.data.rows + summary.further_rows - summary.rows - summary.refused_rows
    if summary.rough_background:
        rough = f"To save time, the rows were explained against {counted(summary.rough_background, 'reference row')}."
        verdicts.append(Verdict("passed", rough))
    if summary.refused_rows:
        verdicts.append(
            Verdict("not run", f"There is no prediction for {counted(summary.refused_rows, 'row')}{where}.")
        )
    if too_costly:
        verdicts.append(Verdict("not run", f"The other {counted(too_costly, 'row')} would take too long."))
    if too_costly or (is_uncertain and summary.rough_background):
        verdicts.append(Verdict("not run", "With rows: all, every row is explained in full."))
    elif is_uncertain:
        verdicts.append(Verdict("not run", "A larger shapley.budget or background may settle that."))
    return verdicts


def contribution_text(value: float, half_width: float, say: Phrasing) -> str:
    """In the units of the spec's limits, which on the log scale are logarithms and not the pages' factors."""
    text = number(value, signed=True)
    if half_width > 1e-12 * abs(value):
        text += f" ±\u00a0{number(half_width, 2)}"
    if say.in_log_odds:
        return f"{text} in log-odds"
    return f"{text} as a logarithm ({say.contribution(value)})" if say.in_factors else text


def row_name(worst: WorstRow, say: Phrasing) -> str:
    return (f"row {worst.row} (from 0)" if worst.id is None else say.instance(worst.id)) + _in_sample(worst)


def _in_sample(row: WorstRow | Violation) -> str:
    return f" in the file of {isolated(row.in_sample)}" if row.in_sample else ""


def worst_text(worst: WorstRow, say: Phrasing) -> str:
    return f"{contribution_text(worst.value, worst.half_width, say)}, for {row_name(worst, say)}"


@check_title.register
def _not_a_reason_title(check: CheckNotAReason, say: Phrasing) -> str:
    title = f"No principal reason may be {listing(map(say.feature, check.features), last='or')}"
    return titled(title, check.rows, ", in any row")


@run_check.register
def _run_not_a_reason(check: CheckNotAReason, scope: Scope) -> Verdict:
    if scope.results.decision is None:
        return Verdict("not run", "There are no principal reasons, because the spec has no decision.")
    if check.rows == "instances":
        verdict = instances_only(_not_a_reason_on_instances(check, scope), scope)
    else:
        of_rows = [
            verdict for summary in summaries(scope) for verdict in _not_a_reason_on_every_row(check, summary, scope)
        ]
        verdict = with_instances(of_rows, _not_a_reason_on_instances(check, scope), scope)
    has_reasons = any(map(scope.results.is_adverse, scope.explanations)) or (
        check.rows != "instances" and any(summary.adverse_rows for summary in summaries(scope))
    )
    if verdict.status == "passed" and not has_reasons:
        whom = "instance" if check.rows == "instances" else "row"
        return Verdict("not run", f"There are no principal reasons, because no {whom} has an adverse outcome.")
    return verdict


def _not_a_reason_on_every_row(check: CheckNotAReason, summary: EveryRow, scope: Scope) -> list[Verdict]:
    counts = [count for count in summary.reasons if count.feature in check.features]
    adverse = f"{counted(summary.adverse_rows, 'row')} with an adverse outcome{scope.in_model(summary.model)}"
    sentences, failed = [], any(count.reason for count in counts)
    if not failed:
        by_estimates = ", going by estimated contributions" if summary.estimated else ""
        sentences.append(f"It holds in the {adverse}, out of {summary.rows:,}{by_estimates}.")
    for count in counts:
        feature = scope.say.feature(count.feature)
        if count.worst:
            sentences.append(f"{feature} is a reason in {count.reason:,} of the {adverse}.")
            sentences.append(f"Its largest contribution there is {worst_text(count.worst, scope.say)}.")
        if count.uncertain:
            rows = counted(count.uncertain, "row")
            sentences.append(f"In {rows}, the intervals leave open whether {feature} is a reason.")
    found = [
        [
            f"{scope.say.feature(count.feature)}{scope.in_model(summary.model)}",
            _share(count.reason, summary.adverse_rows),
            number(abs(count.worst.value)) if count.worst else "–",
        ]
        for count in counts
    ]
    most = max((count.reason for count in counts), default=0)
    status: Status = "failed" if failed else "passed"
    verdict = Verdict(
        status, " ".join(sentences), "0 rows", _share(most, summary.adverse_rows), None, [_EVIDENCE, *found], size=most
    )
    return [verdict, *left_open(summary, scope, is_uncertain=any(count.uncertain for count in counts))]


def _not_a_reason_on_instances(check: CheckNotAReason, scope: Scope) -> Verdict | None:
    if not scope.explanations:
        return None
    breaches, broken = [], set()
    for explanation in scope.explanations:
        tied = {feature for pair in scope.results.tied_reasons(explanation) for feature in pair}
        for feature in check.features:
            if feature in explanation.reasons:
                place = f"is reason {explanation.reasons.index(feature) + 1}"
            elif feature in tied:
                place = "is tied with a reason"
            else:
                continue
            breaches.append(f"{scope.say.feature(feature)} {place} for {scope.about(explanation)}")
            broken.add((explanation.model, explanation.instance))
    found = [scope.instances, _cases(len(broken), len(scope.explanations)), "–"]
    message = listing(breaches, 3) or f"It holds in {counted(len(scope.explanations), 'explanation')}"
    return Verdict("failed" if breaches else "passed", f"{message}.", "0 rows", found[1], table=[_EVIDENCE, found])

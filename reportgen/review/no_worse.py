"""The words for a model that is held to another, and the verdict of that check."""

from reportgen.core.numbers import counted, listing, number, percent, told_apart
from reportgen.review.rules import Scope, Verdict, check_title, run_check
from reportgen.review.wording import Phrasing, Precision, fixed, isolated, summarised
from reportgen.schema.no_worse import AT_CUTOFF, LEAST_JUDGED_ROWS, CheckNoWorse, MetricChange, NoWorseResult
from reportgen.schema.records import Status
from reportgen.stats.metrics import METRICS

_TOLD_SHIFT = 0.02  # in the share of adverse outcomes


def of_gain(share: float, *, signed: bool = False) -> str:
    return fixed(1 if abs(share) < 0.1 else 0, signed=signed)(100 * share) + "%"


def old_and_new(change: MetricChange) -> tuple[str, str]:
    precision = Precision.of([change.old, change.new])
    if abs(change.value) > 0.005:
        precision = precision.apart_from(change.old, [change.new])
    return precision.text(change.old), precision.text(change.new)


def tested_rows(change: MetricChange) -> str:
    return f"{change.rows:,} of its rows" if change.is_split else counted(change.rows, "row")


def proviso(change: MetricChange, say: Phrasing) -> str:
    """What sets a metric at the cutoff apart from the one that the rest of the report gives."""
    decision = say.results.decision
    return f"at the same share {decision.adverse_outcome}" if decision and change.metric in AT_CUTOFF else ""


@summarised.register
def _summarise(result: NoWorseResult, say: Phrasing) -> NoWorseResult:
    new, old = map(say.model, result.models)
    rows = counted(result.rows, "row") + (f" of {isolated(result.sample)}" if result.sample else "")
    if result.outcome == "unknown":
        place = f" where {isolated(result.where)}" if result.where else ""
        why = _why(result, rows, say)
        return result.revised(summary=f"It cannot be told whether {new} is worse than {old}{place}. {why}")
    worst = result.worst
    whole = [change for change in result.changes if change.segment is None]
    if result.outcome == "worse":
        sentences = [f"{new} is worse than {old} {_place(worst) or f'on {rows}'}: {_move(worst, old, say)}."]
        if worst.segment is not None:
            overall = min(whole, key=lambda change: (not change.is_worse, change is not whole[0]))
            if result.elsewhere is not None:
                verb = "lose" if result.elsewhere < 0 else "improve by"
                sentences.append(f"The other rows {verb} {of_gain(abs(result.elsewhere))} of that gain.")
            sentences.append(f"On all {rows} it is {'worse too' if overall.is_worse else 'not clearly worse'}.")
        others = {change.segment: _place(change) for change in result.changes if change.is_worse}
        if places := [place for segment, place in others.items() if segment not in (None, worst.segment)]:
            sentences.append(f"It is also worse {listing(places, 3)}.")
    elif result.outcome == "better":
        best = next(change for change in whole if change.is_better)
        sentences = [f"{new} is better than {old} on {rows}, and nowhere clearly worse: {_move(best, old, say)}."]
    else:
        sentences = [f"{new} is no worse than {old} on {rows}. On its worst metric, {_move(worst, old, say)}."]
    if result.outcome != "worse" and (result.detectable or 0) > result.margin:
        loss, margin = f"an overall loss of up to {of_gain(result.detectable or 0)} of the gain", of_gain(result.margin)
        sentences.append(f"On these rows, {loss} is put down to chance, although the margin is {margin}.")
    before, after = result.adverse_rates or (0, 0)
    if result.outcome != "worse" and say.results.decision:
        share = f"The share {say.results.decision.adverse_outcome}"
        if result.adverse_rates is None:
            sentences.append(f"{share} was not compared, which takes a cutoff for each model.")
        elif abs(after - before) > _TOLD_SHIFT:
            shift = f"goes from {percent(before)} to {percent(after)}"
            sentences.append(f"{share} {shift}, which only a swaps check limits.")
    if result.unscored:
        sentences.append(_unscored(result, say))
    if result.without_gain:
        sentences.append(f"{old} does not clearly beat a constant by {_metrics(result)}.")
    if result.unjudged:
        names = (f"“{isolated(name)}”" for name in result.unjudged)
        sentences.append(f"The rows allow no test for {listing(names, 3)}.")
    if not result.held_out:
        sentences.append("The spec names no samples, so it is taken that neither model was built on these rows.")
    return result.revised(summary=" ".join(sentences))


def _place(change: MetricChange) -> str:
    if change.segment is None:
        return ""
    segment = isolated(change.segment)
    return f"where {segment}" if change.found else f"for “{segment}”"


def _move(change: MetricChange, old: str, say: Phrasing) -> str:
    before, after = old_and_new(change)
    label, size = f"{METRICS[change.metric].label} {proviso(change, say)}".strip(), abs(change.value)
    if before == after:
        return f"{label} stays at {before}"
    rows = "" if change.segment is None else f"on {tested_rows(change)}, "
    direction = "a loss" if change.value < 0 else "an improvement"
    share = f"{of_gain(size)} of" if size < 2 else f"{number(size, 2)} times"
    gain = f"what {old} gains over a constant{' overall' if rows else ''}"
    return f"{rows}{label} goes from {before} to {after}, {direction} of {share} {gain}"


def _unscored(result: NoWorseResult, say: Phrasing) -> str:
    new, old = map(say.model, result.models)
    return f"{new} has no score for {counted(result.unscored, 'row')} that {old} scored."


def _metrics(result: NoWorseResult) -> str:
    return listing((METRICS[name].label for name in result.without_gain), last="or")


def _why(result: NoWorseResult, rows: str, say: Phrasing) -> str:
    old = say.model(result.models[1])
    if result.obstacle == "unscored rows":
        return f"{_unscored(result, say)} Score them, or name a sample without them."
    if result.losses:
        return (
            f"On {rows}, Brier score rises from {' to '.join(told_apart(*result.losses))}, and {old} gains nothing "
            "over a constant to measure that by. If the scores are meant to be at another level, set metrics to auc."
        )
    if result.obstacle == "training rows":
        return f"A model was built on the {rows}. Give it a holdout, or name another sample."
    if result.obstacle == "imprecise":
        doubt = next(each for each in result.changes if each.segment == result.where and not each.ruled_out)
        there = " there" if doubt.found else ""
        lead = "The models differ most there:" if doubt.found else f"On {rows},"
        need = f"a pass must rule out a loss of {of_gain(doubt.limit)}{there}"
        return f"{lead} {_move(doubt, old, say)}. That may be chance, but {need}, which takes more rows."
    if result.obstacle == "no gain" and result.without_gain:
        return f"On {rows}, {old} does not clearly beat a constant by {_metrics(result)}. Add rows, or name metrics."
    return f"It takes {LEAST_JUDGED_ROWS} unseen rows whose outcomes are known and vary, and it has {rows}."


@check_title.register
def _title(check: CheckNoWorse, say: Phrasing) -> str:
    metrics = f" by {listing(METRICS[name].label for name in check.metrics)}" if check.metrics else ""
    where = f" on {isolated(check.sample)}" if check.sample else ""
    segments = f", also by {say.features(check.by)}" if check.by else ""
    return f"The model must be no worse than {say.model(check.than)}{metrics}{where}{segments}"


@run_check.register
def _run(check: CheckNoWorse, scope: Scope) -> Verdict:
    keys, order = check.as_text(), ["worse", "unknown", "no worse", "better"]
    results = [result for result in scope.results.comparisons_of(NoWorseResult) if result.check == keys]
    results.sort(key=lambda result: order.index(result.outcome))
    first = results[0]
    status: Status = "failed" if first.outcome == "worse" else "not run" if first.outcome == "unknown" else "passed"
    message = " ".join(result.summary for result in results)
    value = "" if status == "not run" else f"{of_gain(first.worst.value, signed=True)} of the gain"
    limit = check.margin if status == "not run" else first.worst.detectable
    return Verdict(status, message, f"{of_gain(-limit)} of the gain", value, first)

"""What changed in a model's predictions over the whole table."""

from collections.abc import Iterator

from reportgen.analyses.overview.predictions_file import adverse_by_row
from reportgen.analyses.overview.result import Overview
from reportgen.diff.changes import TABLE_SECTION, Change, ReportPair, move_text, share_move
from reportgen.results.numbers import counted, listing
from reportgen.results.report import Results

_LISTED_ROWS = 5


def overview_changes(pair: ReportPair) -> Iterator[Change]:
    earlier = {record.model: record for record in pair.old.overview}
    for new in pair.new.overview:
        old = earlier.get(new.model)
        if old is not None and new.model in pair.models and old.output == new.output:
            yield from _decision_changes(old, new, pair)
            yield from _prediction_changes(old, new, pair)


def _data_digest(results: Results) -> str | None:
    return next((file.sha256 for file in results.provenance.inputs if file.role == "data"), None)


def _on_same_data(old: Overview, new: Overview, pair: ReportPair) -> bool:
    """The same file is the same data, even to models that read other columns of it."""
    file = _data_digest(pair.new)
    same_file = file is not None and file == _data_digest(pair.old) and pair.old.data.id == pair.new.data.id
    return old.data_sha256 == new.data_sha256 or (same_file and pair.old.data.rows == pair.new.data.rows)


def _decision_changes(old: Overview, new: Overview, pair: ReportPair) -> Iterator[Change]:
    decision = pair.new.decision
    if decision is None or old.adverse_rate is None or new.adverse_rate is None:
        return
    name, outcome = pair.say.model(new.model), decision.adverse_outcome
    leads = new.model == pair.new.models[0].name
    rate = f"{outcome} {share_move(old.adverse_rate, new.adverse_rate)}"
    if not (old.decisions_sha256 and new.decisions_sha256 and _on_same_data(old, new, pair)):
        rows = f"on other data ({old.rows:,} → {counted(new.rows, 'row')})"
        # Only ids tell which rows of other data are the same cases.
        by_id = _swaps(new.model, outcome, pair) if pair.old.data.id and pair.new.data.id else None
        if by_id and old.decisions_sha256 and new.decisions_sha256:
            yield Change(TABLE_SECTION, f"{name}: {by_id}; {rate}, {rows}", headline=leads)
        elif abs(new.adverse_rate - old.adverse_rate) > max(pair.tolerance, pair.rounding.relative):
            yield Change(TABLE_SECTION, f"{name}: {rate}, {rows}", headline=leads)
        elif old.decisions_sha256 and new.decisions_sha256:
            text = f"{name}: {rate}, {rows}, so a changed decision for a single row may go unseen"
            yield Change(TABLE_SECTION, text, role="context", headline=leads)
        return
    if old.decisions_sha256 == new.decisions_sha256:
        text = f"{name}: every decision is the same on all {counted(new.rows, 'row')}"
        yield Change(TABLE_SECTION, text, role="context", headline=leads)
        return
    swaps = _swaps(new.model, outcome, pair)
    if swaps is None:
        counts = f"{old.adverse_rows:,} → {new.adverse_rows:,} {outcome}"
        swaps = f"some decisions changed among the same {counted(new.rows, 'row')}, {counts}"
        if old.adverse_rows == new.adverse_rows:
            swaps += ", but not the same ones"
        else:
            swaps += " on balance"
        swaps += " (report.predictions would count them)"
    yield Change(TABLE_SECTION, f"{name}: {swaps}; {rate}", headline=leads)


def _swaps(model: str, outcome: str, pair: ReportPair) -> str | None:
    before = adverse_by_row(pair.old_folder, pair.old, model)
    after = adverse_by_row(pair.new_folder, pair.new, model)
    if before is None or after is None:
        return None
    changed = [key for key, adverse in after.items() if before.get(key, adverse) != adverse]
    if not changed:
        return None
    shared = sum(key in before for key in after)
    to_adverse = sum(after[key] for key in changed)
    names = (str(key) if pair.new.data.id else f"row {key}" for key in changed)
    return (
        f"{len(changed):,} of {counted(shared, 'decision')} changed, {to_adverse:,} to {outcome} and "
        f"{len(changed) - to_adverse:,} from it ({listing(names, _LISTED_ROWS)})"
    )


def _prediction_changes(old: Overview, new: Overview, pair: ReportPair) -> Iterator[Change]:
    if pair.new.model_named[new.model].repeat_gap:
        return
    name, leads = pair.say.model(new.model), new.model == pair.new.models[0].name
    if old.mean is None or new.mean is None:
        moves = [
            f"{label} {share_move(old.class_shares[label], share)}"
            for label, share in new.class_shares.items()
            if abs(share - old.class_shares.get(label, share)) > max(pair.tolerance, pair.rounding.relative)
        ]
        if moves:
            yield Change(TABLE_SECTION, f"{name}: the predicted classes moved: {listing(moves)}", headline=leads)
        return

    def moved(before: float, after: float) -> bool:
        rounding = pair.rounding.relative * max(abs(before), abs(after), abs(new.quantiles[-1]))
        return abs(after - before) > max(pair.tolerance, rounding)

    # The least and the greatest prediction are one row's, which says little of the table.
    inner = list(zip(old.quantiles[1:-1], new.quantiles[1:-1], strict=False))
    position = max(range(len(inner)), key=lambda index: abs(inner[index][1] - inner[index][0]))
    clauses = [f"mean prediction {move_text(old.mean, new.mean)}"] if moved(old.mean, new.mean) else []
    if moved(*inner[position]):
        clauses.append(f"the {5 * (position + 1)}th percentile moved most, {move_text(*inner[position])}")
    if clauses:
        yield Change(TABLE_SECTION, f"{name}: {'; '.join(clauses)}", headline=leads)

"""Chooses how rows are explained against a reference. A report's instances and a table's rows go the same way."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reportgen.methods.shapley import permutation
from reportgen.methods.shapley.effort import Settings, affordable_seconds, affordable_step_pairs, choose, fits_exactly
from reportgen.methods.shapley.explain import ModelWithShortcut
from reportgen.methods.shapley.game import Contrast, Players
from reportgen.methods.shapley.reference import TableReference
from reportgen.methods.shapley.shortcuts.margin_shortcut import MarginShortcut
from reportgen.methods.shapley.sums import Sums

_TRIED_ROWS = 3
_ROW_OVERHEAD_SECONDS = 5e-3  # for the frames and the estimate of a row that is explained on its own


@dataclass(frozen=True)
class Route:
    description: str
    exact: bool  # for every row, against the whole reference
    uses_whole_reference: bool
    seconds_a_row: float  # nominal, apart from the model's calls
    model_rows_a_row: int
    setup_seconds: float = 0.0  # nominal, for `prepare`, apart from the model's calls
    packages: tuple[str, ...] = ()  # the optional ones that it needs
    quicker_on_log_odds: bool = False  # whether log-odds would be exact and quick, where this route is not
    by_sums: bool = False  # against a summary of the reference, and not row by row
    setup_model_rows: int = 0


def choose_route(
    subject: ModelWithShortcut,
    rows_count: int,
    sample_rows: pd.DataFrame,
    reference: TableReference,
    players: Players,
    settings: Settings,
) -> Route:
    """For a table of `rows_count` rows. `sample_rows` are one or more of them, and serve only to estimate the time."""
    by_sums = route_by_sums(subject, rows_count, reference, players, settings)
    if by_sums:
        return by_sums
    route = _route_row_by_row(subject, sample_rows, reference, players, settings)
    if settings.scale == "prediction" and subject.model.probabilities:
        on_log_odds = route_by_sums(subject, rows_count, reference, players, replace(settings, scale="log-odds"))
        return replace(route, quicker_on_log_odds=on_log_odds is not None)
    return route


def route_by_sums(
    subject: ModelWithShortcut, rows_count: int, reference: TableReference, players: Players, settings: Settings
) -> Route | None:
    """None where it does not apply, or where the walk gives the same values sooner."""
    if reference.is_sampled and not reference.may_use_whole:
        return None
    sums = Sums.of(subject, reference.background, players, settings)
    cost = None if sums is None else sums.cost(reference.size, rows_count)
    if sums is None or cost is None:
        return None
    margins = sums.shortcut.margins
    seconds_a_row = cost.seconds_a_row
    if not reference.is_sampled and settings.scale != "log-odds":
        walk_seconds = reference.size * margins.row_seconds
        is_walk_quicker = rows_count * (walk_seconds + _ROW_OVERHEAD_SECONDS - seconds_a_row) < cost.setup_seconds
        if is_walk_quicker and walk_seconds <= affordable_seconds(settings.budget):
            return None
    return Route(
        description=f"exact, {sums.games.route}",
        exact=True,
        uses_whole_reference=True,
        seconds_a_row=seconds_a_row,
        model_rows_a_row=1,
        setup_seconds=cost.setup_seconds,
        packages=margins.packages,
        by_sums=True,
        setup_model_rows=reference.size,
    )


def widened(
    subject: ModelWithShortcut, reference: TableReference, players: Players, settings: Settings
) -> TableReference:
    """The reference with all its rows for a background, if orderings that are read off the trees can afford them."""
    shortcut = subject.shortcut
    is_free_to_widen = reference.is_sampled and reference.may_use_whole and settings.method == "auto"
    if not is_free_to_widen or not isinstance(shortcut, MarginShortcut):
        return reference
    seconds = shortcut.step_seconds(len(players))
    if seconds is None or affordable_step_pairs(reference.size, *seconds, settings.budget) < permutation.MIN_PAIRS:
        return reference
    return reference.unsampled


def _route_row_by_row(
    subject: ModelWithShortcut,
    sample_rows: pd.DataFrame,
    reference: TableReference,
    players: Players,
    settings: Settings,
) -> Route:
    reference = widened(subject, reference, players, settings)
    weighted = reference.background_weights is not None
    efforts = []
    for row in range(min(len(sample_rows), _TRIED_ROWS)):
        contrast = Contrast.of(sample_rows.iloc[[row]], reference.background, players)
        efforts.append(choose(contrast, settings, subject.shortcut, weighted=weighted, sampled=reference.is_sampled))
    hardest = max(efforts, key=lambda effort: effort.method != "exact")
    return Route(
        description=hardest.description,
        exact=not reference.is_sampled and is_always_exact(subject, len(reference.background), len(players), settings),
        uses_whole_reference=not reference.is_sampled,
        seconds_a_row=_ROW_OVERHEAD_SECONDS + float(np.mean([effort.seconds for effort in efforts])),
        model_rows_a_row=int(np.mean([1 if effort.by_shortcut else effort.model_rows for effort in efforts])),
        packages=hardest.by_shortcut.packages if hardest.by_shortcut else (),
    )


def is_always_exact(subject: ModelWithShortcut, background: int, players: int, settings: Settings) -> bool:
    """Whether even a row that differs from every background row in every player would get exact values."""
    if settings.method != "auto":
        return settings.method == "exact"
    shortcut = subject.shortcut
    if isinstance(shortcut, MarginShortcut):
        is_sum = settings.scale != "log-odds" and shortcut.slope(settings.scale) is not None
        seconds = background * shortcut.margins.row_seconds if is_sum else shortcut.table_seconds(background, players)
        if seconds is not None and seconds <= affordable_seconds(settings.budget):
            return True
    in_play = np.ones((background, players), dtype=bool)
    return fits_exactly(in_play, settings.budget)

"""Shapley values of many rows, for overall importance and the beeswarm."""

import numpy as np
import pandas as pd

from reportgen.methods.shapley.effort import Settings, choose
from reportgen.methods.shapley.explain import Subject, hybrids_of, solve
from reportgen.methods.shapley.game import Contrast, Game, Players, in_batches
from reportgen.results.records import Record
from reportgen.seeds import sample


class RowValues(Record):
    values: list[list[float]]  # rows × players


def explain_rows(
    subject: Subject,
    rows: pd.DataFrame,
    pool: pd.DataFrame,
    background: int,
    players: Players,
    output: str,
    settings: Settings,
) -> RowValues:
    """Each row gets its own draw from the pool, so that no one background's luck shifts the whole swarm."""
    model = subject.model
    of_rows, of_pool = in_batches(model.predict, rows), in_batches(model.predict, pool)
    values = []
    for row in range(len(rows)):
        drawn = sample(len(pool), background, settings.seed, "population background", row)
        contrast = Contrast.of(rows.iloc[[row]], pool.iloc[drawn], players)
        known = np.concatenate([of_rows[[row]], of_pool[drawn]])
        game = Game(contrast, model.predict, settings.scale, hybrids_of(subject, contrast), known)
        chosen = choose(contrast, settings, subject.shortcut)
        found = solve(subject, contrast, game, chosen, len(drawn), settings).estimate
        values.append(found.values[:, model.outputs.index(output)].tolist())
    return RowValues(values=values)

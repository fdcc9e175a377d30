"""The order of a category's levels in the small profiles."""

from collections import defaultdict
from statistics import fmean

from reportgen.results.base import Value
from reportgen.results.profiles import Profile
from reportgen.results.report import Results

LevelRanks = dict[tuple[str, Value], float]  # by feature and level


def level_ranks(results: Results) -> LevelRanks:
    """Each level's mean height above its profile's mean, over the audited model's instances."""
    heights = defaultdict(list)
    for profile in results.profiles:
        if profile.model == results.models[0].name and not results.feature_named[profile.feature].ordered:
            centre = fmean(profile.predictions)
            for level, prediction in zip(profile.grid, profile.predictions, strict=True):
                heights[profile.feature, level].append(prediction - centre)
    return {key: fmean(values) for key, values in heights.items()}


def level_order(profile: Profile, ranks: LevelRanks) -> list[int]:
    """The profile's points in the order that every instance and model shares."""
    return sorted(range(len(profile.grid)), key=lambda point: ranks.get((profile.feature, profile.grid[point]), 0.0))

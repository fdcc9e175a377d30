"""The numbers of the section's tables, with the pairs that they have no room for."""

from collections.abc import Iterator

from reportgen.analyses.pairs.records import Bin, PairSurface
from reportgen.analyses.pairs.result import PairsResult
from reportgen.analyses.pairs.wording import amounts, on_scale, pair_name
from reportgen.results.base import Value
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted, bounded


def pair_numbers(result: PairsResult, say: Phrasing) -> dict[str, list[Plotted]]:
    shown, scale = amounts(result).shown, _scale(result, say)
    numbers = {
        "Strongest pairs": [
            Plotted(
                quantity=f"Typical size of the interaction{scale}",
                feature=pair.features[0],
                second_feature=pair.features[1],
                **bounded(pair.estimate, shown),
            )
            for pair in result.pairs
            if pair.strength
        ]
    }
    if result.surface:
        numbers[pair_name(result.surface.features, say)] = list(_cell_numbers(result.surface, result, say))
    numbers["Interactions of the instances"] = [
        Plotted(
            quantity=f"Interaction{scale}",
            series=index.instance,
            feature=index.features[0],
            second_feature=index.features[1],
            **bounded(index, shown),
        )
        for index in result.interactions
        if index.value
    ]
    return {title: rows for title, rows in numbers.items() if rows}


def _scale(result: PairsResult, say: Phrasing) -> str:
    return ", as a factor" if result.scale == "log" else on_scale(result, say)


def _cell_numbers(surface: PairSurface, result: PairsResult, say: Phrasing) -> Iterator[Plotted]:
    for first, row in zip(surface.bins[0], surface.cells, strict=True):
        for second, cell in zip(surface.bins[1], row, strict=True):
            if cell:
                yield Plotted(
                    quantity=f"Mean interaction{_scale(result, say)}",
                    feature=surface.features[0],
                    at=_start(first),
                    up_to=first.up_to,
                    second_feature=surface.features[1],
                    second_at=_start(second),
                    second_up_to=second.up_to,
                    **bounded(cell, amounts(result).shown),
                )


def _start(part: Bin) -> Value:
    return {"value": part.value, "range": part.above, "other": "(other)"}[part.kind]

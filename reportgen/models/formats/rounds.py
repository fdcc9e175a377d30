"""Which of a booster's rounds predict: `models.<name>.rounds`, or else what its library would use."""

from typing import Literal

from reportgen.errors import InputError
from reportgen.models.opened import Binding


def choose_rounds(binding: Binding, *, total: int, best: int | None, default: Literal["best", "all"]) -> int:
    """How many rounds to use, of `total`; `best` is a count too. The choice is noted for the report."""
    asked = binding.spec.rounds
    choice = default if asked is None else asked
    if isinstance(choice, int):
        if choice > total:
            raise rounds_error(binding, f"It holds {total} rounds, so rounds cannot be {choice}.")
        binding.notes.append(f"The first {choice} of its {total} rounds are used, as the spec asks.")
        return choice
    if best is None:
        if asked == "best":
            binding.notes.append(f"It records no best round, so all its {total} rounds are used.")
        return total
    if choice == "all" or best >= total:
        binding.notes.append(f"All its {total} rounds are used; round {min(best, total)} did best in validation.")
        return total
    binding.notes.append(f"It stopped early, so the first {best} of its {total} rounds are used.")
    return best


def rounds_error(binding: Binding, message: str) -> InputError:
    return InputError(message, ("models", binding.name, "rounds"))


def refuse_rounds(binding: Binding) -> None:
    """For a model that has no rounds to choose from."""
    if binding.spec.rounds is not None:
        raise rounds_error(
            binding,
            "rounds is for an XGBoost, LightGBM or CatBoost model, alone or at the end of a pipeline. Remove it.",
        )

"""Much of a profile runs through values that are implausible for the instance."""

from collections.abc import Iterator, Sequence

from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.numbers import listing
from reportgen.results.phrasing import Phrasing
from reportgen.results.profiles import Profile
from reportgen.results.report import Results

NOTABLE_SWING = 0.2  # of the range of the instance's widest profile


class ImplausibleRange(Rule):
    code = "implausible-range"
    title = "Profiles leave the data"
    about_instances = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        audited = results.models[0].name
        for instance in results.instances:
            profiles = [
                profile
                for model in results.models
                for profile in results.profiles_of[model.name, instance.name].values()
            ]
            straying = [profile for profile in profiles if profile.strays]
            if not straying:
                continue
            straying.sort(key=lambda profile: -profile.implausible_swing)
            widest = max(max(profile.predictions) - min(profile.predictions) for profile in profiles)
            notable = [profile for profile in straying if profile.implausible_swing > NOTABLE_SWING * widest]
            worst = next((profile for profile in notable if profile.model == audited), straying[0])
            names = list(dict.fromkeys(profile.feature for profile in [worst, *straying]))

            message = f"Given the other features, {_plausible_part(worst, say)}."
            if notable:
                whose = f"{say.model(worst.model)}’s" if len(results.models) > 1 else "the"
                further = say.size(worst.implausible_swing).removeprefix("a ")
                unit = f" in {say.quantity}" if say.in_log_odds else ""
                message += f" At implausible values, {whose} prediction moves by a further {further}{unit}."
            if len(names) > 1:
                message += f" Much of the range of {say.features(names[1:], 4)} is implausible too."
            yield self.caveat(
                "warning" if notable else "note",
                message,
                "Draw no conclusions from the grey stretches.",
                quoted_model=worst.model if notable else None,
                instance=instance.name,
                features=names,
                numbers={"share": worst.implausible_share, "swing": worst.implausible_swing},
            )

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        if not results.profiles:
            return "no feature is profiled"
        judged = any(True in profile.plausible for profile in results.profiles)
        return None if judged else "the data have too few rows"


def _plausible_part(profile: Profile, say: Phrasing) -> str:
    name = say.feature(profile.feature)
    if profile.plausible_range is None or profile.plausible_range[0] == profile.plausible_range[1]:
        points = zip(profile.grid, profile.plausible, strict=True)
        values = [say.value(profile.feature, value) for value, plausible in points if plausible]
        if say.results.feature_named[profile.feature].abridged:
            name += ", among the levels drawn,"
        if not values:
            return f"no value of {name} is plausible"
        return f"{name} is plausible only as {listing(values, last='or')}"
    feature = say.results.feature_named[profile.feature]
    low, high = (say.value(profile.feature, end, digits=3) for end in profile.plausible_range)
    if profile.plausible_range[0] == feature.minimum:
        extent = f"up to about {high}"
    elif profile.plausible_range[1] == feature.maximum:
        extent = f"from about {low} up"
    else:
        extent = f"from about {low} to {high}"
    own = ", which leaves out its own value" if profile.plausible[profile.own] is False else ""
    return f"{name} is plausible only {extent}{own}"


RULE = ImplausibleRange()

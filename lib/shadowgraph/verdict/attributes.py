"""What a run found of guessing a sensitive column. It holds no value of that column."""

from dataclasses import dataclass

from shadowgraph.metrics.intervals import Estimate


@dataclass(frozen=True, kw_only=True)
class AttributeLeak:
    column: str
    members: Estimate
    """The share of the members whose value is guessed right, with the model."""
    others: Estimate
    without_model: Estimate
    """The share of the same members whose value is guessed right without it."""
    gain: Estimate
    """`members` less `without_model`. This is the leak."""
    lead_over_others: Estimate
    even_gain: Estimate
    """The gain where each value counts equally, so that a rare one is not lost among the rest."""
    gain_by_confidence: Estimate
    """Of a plainer attack, which does not depend on the shadows."""
    gain_in_shadows: Estimate
    """What the attack gains on the shadows' own members."""
    members_asked: int
    others_asked: int
    others_are_stand_ins: bool
    """Whether they are training records, put to a shadow that left them out, for lack of real non-members."""
    answers: int
    """How many values or bands there are to choose from."""
    is_banded: bool
    also_hidden: list[str]
    """The columns that say just the same, and so were kept from the attacker too."""
    untried: float
    """The share of the members whose value is too rare to be tried. They count as guessed wrong."""
    is_given_away: bool
    """Whether the other columns leave a model next to nothing to add."""


def points(difference: float) -> str:
    return f"{100 * difference:.1f}".replace("-0.0", "0.0")


def in_points(difference: Estimate) -> str:
    return f"{points(difference.value)} points (95% interval {points(difference.low)} to {points(difference.high)})"


def in_words(leak: AttributeLeak) -> str:
    """For the first page and the terminal."""
    what = f"the right one of {leak.answers} bands of '{leak.column}'" if leak.is_banded else f"'{leak.column}'"
    found = (
        f"Someone who knows the rest of a record can guess {what} for {leak.members.value:.0%} of the members, "
        f"against {leak.without_model.value:.0%} without the model, and for {leak.others.value:.0%} of the others."
    )
    if leak.gain.low > 0:
        return f"{found} The model's gain is {in_points(leak.gain)}."
    if leak.even_gain.low > 0:
        return f"{found} With rare values counted as much as common ones, the model gains {in_points(leak.even_gain)}."
    if leak.is_given_away:
        return f"{found} The other columns give it away, so this does not show what the model adds."
    return f"{found} This attack shows no gain from the model."

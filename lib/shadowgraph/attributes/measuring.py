"""From the attacker's guesses to shares and gains. Only this step sees the target's true membership."""

import numpy as np

from shadowgraph.attributes.guessing import Guesses
from shadowgraph.attributes.questions import Questions
from shadowgraph.metrics.intervals import Estimate, Z, proportion
from shadowgraph.records import Flags, Floats, Rows
from shadowgraph.verdict.attributes import AttributeLeak

_RAREST = 0.02  # A rarer value counts as if it had this share, or a handful of people would decide the figure.
_GIVEN_AWAY = 0.95


def measure(questions: Questions, guesses: Guesses, is_member: Flags, has_others: bool) -> AttributeLeak:
    """`is_member` is of the records that were asked about. Each person counts once, whatever their number of rows."""
    column, person = questions.column, questions.person[: questions.asked]
    answer = column.answer[questions.rows]
    shares = np.bincount(column.answer[column.value >= 0], minlength=column.answers) / len(column.value)
    rarity = 1 / np.maximum(shares, _RAREST)

    def is_right(guess: Floats, evenly: bool = False) -> Floats:
        chances = np.exp(guess) @ (column.answer_K[:, None] == np.arange(column.answers))
        return np.asarray((chances * (rarity if evenly else 1)).argmax(axis=1) == answer, dtype=float)

    def among(chosen: Flags) -> Floats:
        return np.asarray(chosen / np.maximum(np.bincount(person, chosen), 1)[person])

    def share(values: Floats, weights: Floats) -> Estimate:
        return proportion(min(float(values @ weights), round(weights.sum())), round(weights.sum()))

    members, right, before = among(is_member), is_right(guesses.by_ranker), is_right(guesses.without_model)
    others = among(~is_member if has_others else ~np.isnan(guesses.of_shadows_others[:, 0]))
    of_members = share(right, members)
    of_others = share(right if has_others else is_right(guesses.of_shadows_others), others)
    evenly, evenly_before = members * rarity[answer] * (answer >= 0), is_right(guesses.without_model, evenly=True)
    in_shadows = among(~np.isnan(guesses.of_shadows_members[:, 0]))
    return AttributeLeak(
        column=column.name,
        members=of_members,
        others=of_others,
        without_model=share(before, members),
        gain=_paired(right - before, members, person),
        lead_over_others=_unpaired(of_members, of_others),
        even_gain=_paired(is_right(guesses.by_ranker, evenly=True) - evenly_before, evenly, person),
        gain_by_confidence=_paired(is_right(guesses.by_confidence) - before, members, person),
        gain_in_shadows=_paired(is_right(guesses.of_shadows_members) - before, in_shadows, person),
        members_asked=round(members.sum()),
        others_asked=round(others.sum()),
        others_are_stand_ins=not has_others,
        answers=column.answers,
        is_banded=column.is_banded,
        also_hidden=column.twins,
        untried=float(np.average(answer < 0, weights=members)),
        is_given_away=bool(np.average(evenly_before, weights=evenly) >= _GIVEN_AWAY),
    )


def _paired(differences: Floats, weights: Floats, person: Rows) -> Estimate:
    """It allows for one more person each way, so that a few guesses that all agree don't pass for certainty."""
    mean = float(np.average(differences, weights=weights))
    squares = (np.bincount(person, weights * (differences - mean)) ** 2).sum()
    reach = Z * float(np.sqrt(squares + 2 * np.bincount(person, weights).max() ** 2) / weights.sum())
    return Estimate(mean, max(mean - reach, -1), min(mean + reach, 1))


def _unpaired(first: Estimate, second: Estimate) -> Estimate:
    """Newcombe's interval for the difference of two shares."""
    difference = first.value - second.value
    below = float(np.hypot(first.value - first.low, second.high - second.value))
    above = float(np.hypot(first.high - first.value, second.value - second.low))
    return Estimate(difference, difference - below, difference + above)

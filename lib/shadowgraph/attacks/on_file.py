"""The attack on a model's file: what its leaves and its seen columns say of each record, joined with its answers."""

from collections.abc import Iterable
from itertools import takewhile

import numpy as np
import scipy.special

from shadowgraph.attacks.held_out import Observations, Scores, cross_fit
from shadowgraph.attacks.network import Scorer, fit_network
from shadowgraph.attacks.scale import posterior
from shadowgraph.attacks.sums import Shadow
from shadowgraph.data.outputs.file_scores import FileScores
from shadowgraph.metrics.ranks import ranks
from shadowgraph.records import Flags, Floats, has_both_sides

# A file whose sums fit the records this much worse than the shadows' do was fitted to others, at least in part.
# Models of one recipe differ by under 0.1, and a file of other records by more than 0.4.
MOST_EXTRA_MISFIT = 0.25
# The shadows' non-members count as this share of a model's records. They decide only if it seems to have few itself.
_WEIGHT_OF_SHADOWS = 0.02
# The solver's log-ratios run into the thousands, where only their sign still matters.
_SUREST = 30


def shadows_with_files(seen: Observations) -> list[Shadow]:
    """A solve costs more than a fit, so only the first few held-out shadows have one."""
    return list(takewhile(lambda shadow: shadow.file, seen.held_out.models)) if seen.held_out else []


def fits_other_records(own: FileScores, of_shadows: Iterable[FileScores | None]) -> bool:
    return own.misfit - max((each.misfit for each in of_shadows if each), default=0) > MOST_EXTRA_MISFIT


def leaves(seen: Observations) -> Scores:
    assert seen.file
    shadows, own = shadows_with_files(seen), seen.file.log_ratios
    if not shadows:
        return Scores(np.arcsinh(own))
    held_out_HN = np.stack([each.file.log_ratios for each in shadows if each.file])
    if seen.file.lacks_non_members and not seen.on_pool:  # A shadow that trained on the record stands in.
        members_HN = np.stack([each.members for each in shadows])
        own = held_out_HN[members_HN.argmax(axis=0), np.arange(len(own))] * members_HN.any(axis=0)
    return Scores(np.arcsinh(own), np.arcsinh(held_out_HN))


def leaves_and_answers(seen: Observations) -> Scores:
    """A network learns on the held-out shadows how far to trust each."""
    alone, answers, shadows = leaves(seen), seen.answers, shadows_with_files(seen)
    assert answers and seen.file
    members_HN = np.array([each.members for each in shadows])
    if alone.held_out_HN is None or answers.held_out_HN is None or not has_both_sides(members_HN):
        places = ranks(answers.target) / (len(answers.target) + 1)
        return Scores(alone.target + scipy.special.ndtri(places) / 2)

    usual = np.sort(answers.held_out_HN, axis=None)

    def features(of_leaves: Floats, of_answers: Floats) -> Floats:
        rarity = scipy.special.logit((np.searchsorted(usual, of_answers) + 0.5) / (len(usual) + 1))
        return np.column_stack([of_leaves.clip(-np.arcsinh(_SUREST), np.arcsinh(_SUREST)), rarity]).astype(np.float32)

    of_shadows = [features(*each) for each in zip(alone.held_out_HN, answers.held_out_HN, strict=False)]
    scorers, held_out_HN = cross_fit(of_shadows, members_HN, _fit)
    own = np.mean([scorer(features(alone.target, answers.target)) for scorer in scorers], axis=0)
    # Where the network is flat, the leaves keep records apart.
    own, held_out_HN = own + 0.01 * alone.target, held_out_HN + 0.01 * alone.held_out_HN
    strangers = np.sort(held_out_HN[~members_HN])
    rarities_HN = np.stack([_rarity(each, strangers) for each in held_out_HN])
    if not fits_other_records(seen.file, (each.file for each in shadows)):
        return Scores(_rarity(own, strangers), rarities_HN)
    # The file is of other records, so only the order holds, and they are all scored as the shadows' non-members are.
    places = ranks(own) / (len(own) + 1)
    return Scores(np.interp(places, *_quantiles(rarities_HN[~members_HN])) + 1e-6 * own, rarities_HN)


def _quantiles(values: Floats) -> tuple[Floats, Floats]:
    return np.linspace(0, 1, len(values)), np.sort(values)


def _fit(features: Floats, members: Flags, seed: int) -> Scorer:
    return fit_network(features, members, (16,), 400_000, seed)


def _rarity(log_ratios: Floats, strangers: Floats) -> Floats:
    """Minus the log of the share of a model's own likely non-members that score as high. No order changes.

    A shadow that is solved outright puts its non-members far below 0, and their threshold would flag every record of
    a file that says nothing. On this scale one threshold holds for both. `strangers` are the shadows', in order.
    """
    weights = 1 - posterior(log_ratios)
    _, rank = np.unique(-log_ratios, return_inverse=True)
    tied = np.bincount(rank, weights)
    theirs = 1 - np.searchsorted(strangers, log_ratios) / (len(strangers) + 1)
    lent = _WEIGHT_OF_SHADOWS * len(log_ratios)
    return np.asarray(-np.log((np.cumsum(tied)[rank] + lent * theirs) / (weights.sum() + lent)) + 1e-6 * log_ratios)

"""The learned attack on a language model. One network weighs each token, and a second weighs all of a record's.

Both are fitted to held-out shadows. A token is set against the base, and against other fine-tunes: they show which
tokens become likelier under any model of such text, which the base can't.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from shadowgraph.attacks import token_scores
from shadowgraph.attacks.held_out import Observations, Scores, halves
from shadowgraph.attacks.network import fit_network
from shadowgraph.attacks.scale import on_one_scale, posterior
from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.attacks.sums import ShadowSums
from shadowgraph.data.outputs.tokens import Tokens
from shadowgraph.records import Flags, Floats, Rows, sampled

_MOST_TOKENS_TO_LEARN_FROM = 200_000  # It bounds the time.
_TOKENS_AT_ONCE = 65_536  # It bounds the memory.


@dataclass(frozen=True)
class _Case:
    """One model, and what it is set against."""

    own: Tokens
    references: Sequence[Floats]
    """Each has a value for every token. The base comes first, if there is one."""
    with_tops: bool
    context: Sequence[Floats] = ()
    """Each has a value for every record."""

    def of_tokens(self, places: Rows) -> Floats:
        own, records = self.own.own_T[places], self.own.record_T[places]
        columns = [own, np.log(0.01 - own), np.log1p(places - self.own.starts[records])]
        if self.with_tops and self.own.top_T is not None:
            columns += [self.own.top_T[places], np.log(0.01 + np.abs(self.own.top_T[places] - own))]
        for reference in (each[places] for each in self.references):
            # Near certainty, a small rise in the log-probability is a large one in the odds.
            columns += [np.arcsinh(4 * (own - reference)), np.log((0.01 - own) / (0.01 - reference)), own - reference]
            columns.append(np.arcsinh(4 * (reference - self.references[0][places])))
        return np.column_stack([*columns, *(each[records] for each in self.context)]).astype(np.float32)

    def of_records(self, evidence_T: Floats) -> Floats:
        own, root = self.own, np.sqrt(np.maximum(self.own.lengths, 1))
        columns = [own.total(evidence_T) / root, own.mean(evidence_T), own.total(np.minimum(evidence_T, 0)) / root]
        columns += [np.log(root), own.mean(own.own_T), *self.context]
        for gain_T in (own.own_T - each for each in self.references):
            columns += [own.mean(gain_T), own.total(gain_T) / root, token_scores.windows(own, gain_T)]
        return np.column_stack(columns).astype(np.float32)


def learned_on_tokens(seen: Observations) -> Scores:
    target, held_out = seen.target, seen.held_out
    assert held_out
    shadows, members_HN = [each.signals for each in held_out.models], held_out.members_HN
    with_tops = all(each.tokens and each.tokens.own.top_T is not None for each in (target, *shadows))

    def case(model: Signals, others: Sequence[Floats] = (), context: Sequence[Floats] = ()) -> _Case:
        assert model.tokens
        base = [model.tokens.base.own_T] if model.tokens.base else []
        return _Case(model.tokens.own, [*base, *others], with_tops, context)

    if held_out.leaves_references and not seen.on_pool:
        folds = [(group, _sides(target, rest)) for group, rest in held_out.folds]
        of_shadows = [case(each.signals, sides) for group, sides in folds for each in group]
        return _fit_and_score(of_shadows, members_HN, [case(target, sides) for _, sides in folds])
    alone = _fit_and_score([case(each) for each in shadows], members_HN, [case(target)])
    if seen.on_pool:
        return alone
    # Neither of a lone pair can be the other's reference, as their splits are opposite. So the target is theirs, with
    # the guess just made as to what it trained on. Then each is the target's, as sure as those guesses ever were.
    guess = posterior(alone.target)
    low, high = np.quantile(guess, [0.05, 0.95])
    of_target = [
        case(target, [_own(each).own_T], [np.where(members, high, low)])
        for each, members in zip(shadows, members_HN, strict=True)
    ]
    of_shadows = [case(each, [_own(target).own_T], [guess]) for each in shadows]
    return _fit_and_score(of_shadows, members_HN, of_target, _nearer_to_in(target, held_out.shadows.sums))


def _nearer_to_in(target: Signals, pair: ShadowSums) -> Floats:
    """What the networks can't learn, as it needs both of the pair: roughly, the log-likelihood ratio of IN to OUT."""
    inside, outside = (side.mean(Stat.CONFIDENCE) for side in pair.sides)
    lengths, gaps = _own(target).lengths, inside - outside
    lead = (target[Stat.CONFIDENCE] - (inside + outside) / 2) * lengths / lengths.mean()
    return np.asarray(np.arcsinh(2 * lead * max(gaps.mean(), 0) / (gaps.var() + 1e-9)))


def _own(model: Signals) -> Tokens:
    assert model.tokens
    return model.tokens.own


def _sides(model: Signals, references: ShadowSums) -> list[Floats]:
    """A record with no shadow on one side takes the other's."""
    record_T, (inside, outside) = _own(model).record_T, references.sides
    either_T = inside.plus(outside).token_means(record_T, np.zeros(len(record_T)))
    return [side.token_means(record_T, either_T).astype(np.float32) for side in (outside, inside)]


def _fit_and_score(
    shadows: Sequence[_Case], members_HN: Flags, targets: Sequence[_Case], more: Floats | float = 0
) -> Scores:
    """Each half of the records has networks of its own, which are tried on the other half.

    `more` is added to the target's scores, before they are put back on the held-out shadows' scale.
    """
    held_out_HN, parts, record_T = np.zeros(members_HN.shape), [], shadows[0].own.record_T
    for seed, (half, other) in enumerate(permutations(halves(members_HN.shape[1]))):
        places = np.flatnonzero(np.isin(record_T, half))
        places = places[sampled(len(places), _MOST_TOKENS_TO_LEARN_FROM // len(shadows))]
        tokens = np.vstack([each.of_tokens(places) for each in shadows])
        weigh = fit_network(tokens, members_HN[:, record_T[places]].ravel(), (32, 16), 1_000_000, seed)
        features = []
        for each in (*shadows, *targets):
            count = len(each.own.own_T)
            batches = np.array_split(np.arange(count), count // _TOKENS_AT_ONCE + 1)
            features.append(each.of_records(np.concatenate([weigh(each.of_tokens(batch)) for batch in batches])))
        own = features[: len(shadows)]
        score = fit_network(np.vstack([each[half] for each in own]), members_HN[:, half].ravel(), (16,), 400_000, seed)
        held_out_HN[:, other] = [score(each[other]) for each in own]
        parts.append([score(each) for each in features[len(shadows) :]])
    return on_one_scale(np.mean(parts, axis=(0, 1)) + more, np.array(parts), held_out_HN)

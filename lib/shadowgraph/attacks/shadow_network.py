"""The first membership attack: a network on a record's outputs and its label, with no per-record reference."""

import numpy as np

from shadowgraph.attacks.held_out import Observations, Scores, cross_score, fit_to_halves
from shadowgraph.attacks.network import Scorer, fit_network
from shadowgraph.attacks.signals import Signals
from shadowgraph.records import Flags, Floats

_MOST_INPUT_CLASSES = 200


def _features(model: Signals) -> Floats:
    assert model.classes and model.classes.log_p_NC is not None
    rows, labels = np.arange(len(model)), model.classes.labels
    p_NC = np.exp(model.classes.log_p_NC)
    # Given apart too, or the network spends its training on learning to look the true class up.
    summary = [p_NC[rows, labels], p_NC.max(axis=1)]
    if p_NC.shape[1] > _MOST_INPUT_CLASSES:  # Too wide to learn from, so only the largest outputs are used.
        return np.column_stack([*summary, np.sort(p_NC, axis=1)[:, -10:]])
    one_hot_NC = np.zeros_like(p_NC)
    one_hot_NC[rows, labels] = 1
    return np.column_stack([*summary, p_NC, one_hot_NC])


def shadow_network(seen: Observations) -> Scores:
    target, held_out = seen.target, seen.held_out
    assert held_out
    of_shadows = [_features(shadow.signals) for shadow in held_out.models]
    assert target.classes
    # It learns each class apart, so a block of other classes needs a network of its own.
    is_by_class = target.wrong_NC.shape[1] <= _MOST_INPUT_CLASSES and not seen.on_pool
    classes = np.unique(target.classes.labels) if is_by_class else np.zeros(0)
    name = f"shadow network for {classes.tolist()}"
    scorers = seen.fitted.once(name, lambda: fit_to_halves([(of_shadows, held_out.members_HN)], _fit))
    features = _features(target)
    return Scores(np.mean([scorer(features) for scorer in scorers], axis=0), cross_score(of_shadows, scorers))


def _fit(features: Floats, members: Flags, seed: int) -> Scorer:
    return fit_network(features, members, (32,), 400_000, seed)

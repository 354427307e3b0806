"""Whether shadows learned anything. One that did not treats members like the rest, and so can show no leak."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import scipy.special

from shadowgraph.data.reference import Reference
from shadowgraph.progress import log
from shadowgraph.records import Flags, Predictions
from shadowgraph.storage.artifacts import Artifact

# Untrained weights are sometimes right more often than a constant, by luck, but their loss is never much lower.
_LUCKY_SHARE_OF_ERRORS = 0.25
_LEAST_GAIN = 0.02
_LEAST_PROBABILITY = 1e-12
_ROUNDS_OF_SCALING = 5


def what_it_learned(model: Predictions, members: Flags) -> dict[str, float | bool]:
    """Facts for a shadow's manifest. For quantities, the accuracy is R², and for tokens their mean log-probability."""
    if model.kind == "tokens":  # A base already beats any constant answer.
        inside, outside = (float(model.outputs_NC[side].sum() / max(side.sum(), 1)) for side in (members, ~members))
        return {"member_accuracy": inside, "non_member_accuracy": outside, "learned": True}
    if model.kind == "quantities":
        quality = 1 - (model.outputs_NC[:, 0] - model.labels) ** 2 / (model.labels.var() or 1)
    else:
        quality = model.outputs_NC.argmax(axis=1) == model.labels
    inside, outside = (float(quality[side].sum() / max(side.sum(), 1)) for side in (members, ~members))
    learned = inside > _LEAST_GAIN if model.kind == "quantities" else has_learned(model, members)
    return {"member_accuracy": inside, "non_member_accuracy": outside, "learned": learned}


def has_learned(model: Predictions, members: Flags) -> bool:
    """Whether, on its own members, it beats a model that knows only how common each class is."""
    labels, outputs_NC = model.labels[members], model.outputs_NC[members].astype(np.float64)
    probabilities_NC = scipy.special.softmax(outputs_NC, axis=1) if model.kind == "logits" else outputs_NC
    shares = np.bincount(labels, minlength=outputs_NC.shape[1]) / len(labels)
    errors = (outputs_NC.argmax(axis=1) != labels).mean()
    # Class weights make a model overstate the rare classes, on purpose. So its answers are scaled to the real shares.
    scaled_NC = probabilities_NC.clip(_LEAST_PROBABILITY)
    for _ in range(_ROUNDS_OF_SCALING):
        scaled_NC *= shares / scaled_NC.mean(axis=0).clip(_LEAST_PROBABILITY)
        scaled_NC /= scaled_NC.sum(axis=1, keepdims=True)
    loss = -np.log(scaled_NC[np.arange(len(labels)), labels].clip(_LEAST_PROBABILITY)).mean()
    lower_loss = loss < (1 - _LEAST_GAIN) * scipy.special.entr(shares).sum()
    return bool(lower_loss or errors < (1 - _LUCKY_SHARE_OF_ERRORS) * (1 - shares.max()))


def warn_of_dead(shadows: Sequence[Artifact], reference: Reference) -> None:
    @cache
    def commonest_share() -> float:
        return float(np.bincount(reference.load().examples.labels).max() / reference.records)

    def learned(shadow: Artifact) -> bool:
        facts = shadow.facts
        if "learned" in facts:
            return bool(facts["learned"])
        # Older manifests have only the accuracy.
        return bool(facts.get("member_accuracy", np.inf) > commonest_share() + _LEAST_GAIN)

    if dead := [shadow for shadow in shadows if not learned(shadow)]:
        log.warning(
            "%d of the %d shadows learned nothing: even on their own training records they score only %.1f%%, "
            "and do no better than a constant answer. Attacks that use them can't find a leak. Check the "
            "recipe's learning rate and epochs, and the labels.",
            len(dead),
            len(shadows),
            100 * np.mean([shadow.facts["member_accuracy"] for shadow in dead]),
        )

"""Tests a claim that the target's recipe is differentially private."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from shadowgraph.attacks.signals import Stat
from shadowgraph.ids import Ids
from shadowgraph.metrics.one_run import Guesses, best_guesses, highest_bound
from shadowgraph.models.hugging_face.readings import ReadTokens
from shadowgraph.models.settings import RecipeOptions
from shadowgraph.models.trained.model import TrainedModel
from shadowgraph.progress import log
from shadowgraph.records import Floats
from shadowgraph.shadows.canaries import Canaries
from shadowgraph.shadows.chosen import ChosenSplits, RunEach, train_together
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.shadows.training import read_shadow
from shadowgraph.storage.store import Store
from shadowgraph.tasks import Task
from shadowgraph.tasks.language import Language
from shadowgraph.verdict.gate import GateSettings
from shadowgraph.verdict.summary import ClaimTest

if TYPE_CHECKING:
    from shadowgraph.models.trained.language_models import LanguageModel


def try_claim(store: Store, spec: ShadowSpec, task: Task, gate: GateSettings, run: RunEach) -> ClaimTest:
    assert gate.epsilon is not None
    reference = spec.training.reference
    known, names = reference.membership(), reference.class_names
    size = int(known.member.sum()) if known and known.member.any() else int(spec.settings.fraction * reference.records)
    canaries = Canaries.draw(reference.records, size, gate.epsilon, gate.canaries, spec.settings.seed)

    def guesses(changes: RecipeOptions) -> tuple[Guesses, Floats]:
        recipe = spec.changed(store, views=1, changes=spec.settings.changes | changes)
        (models,), _ = train_together(store, [ChosenSplits.like(recipe, store, canaries.jobs, canaries)], run)
        outputs = (task.read(read_shadow(each, names), each.folder, names).predictions for each in models)
        scores = canaries.scores(
            np.stack([task.at_full_precision().signals(each)[Stat.CONFIDENCE] for each in outputs])
        )
        return best_guesses(scores, canaries.coins, gate.delta), scores

    count = len(canaries.rows)
    log.info("Testing the claim of epsilon %g, with %s canaries.", gate.epsilon, f"{count:,}")
    (found, scores), highest, control = guesses({}), highest_bound(count, gate.delta), None
    if found.epsilon <= gate.epsilon < highest and "dp_noise" in spec.training.tunable().current:
        log.info("Repeating that with Opacus's noise turned off, to see that the test could have failed.")
        without_noise, other_scores = guesses({"dp_noise": False})
        control = None if np.array_equal(scores, other_scores) else without_noise.epsilon
    return ClaimTest(gate.epsilon, gate.delta, count, found.made, found.right, found.epsilon, highest, control)


def recorded_canaries(model: TrainedModel | None) -> Callable[[GateSettings | None, ReadTokens], ClaimTest] | None:
    """Their test, if the target's own training had any."""
    recorded = getattr(model, "recorded", None)
    return partial(_guess_coins, cast("LanguageModel", model)) if recorded and recorded.canaries else None


def _guess_coins(model: "LanguageModel", gate: GateSettings | None, read: ReadTokens) -> ClaimTest:
    """A canary that training never reached still counts as planted: the draw of batches is part of the privacy."""
    assert model.recorded
    canaries, encoder = model.recorded.canaries, model.recipe.encoder
    ids = list(map(str, range(len(canaries))))
    own, base = (read(each, encoder, canaries).as_predictions(Ids(ids)) for each in (model.weights, model.recipe.base))
    rejected = {id_: count for id_, each in zip(ids, canaries, strict=True) if (count := encoder.rejected_tokens(each))}
    scores = Language(base, rejected).unexplained_gain(own)
    delta = gate.delta if gate else GateSettings.model_fields["delta"].default
    found, highest = best_guesses(scores, np.array(model.recorded.coins), delta), highest_bound(len(ids), delta)
    return ClaimTest(gate.epsilon if gate else None, delta, len(ids), found.made, found.right, found.epsilon, highest)

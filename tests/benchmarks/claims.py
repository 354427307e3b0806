"""The test of a privacy claim, on a correct Opacus recipe and on the same recipe with its noise turned off.

    python -m tests.benchmarks.claims

Each run has its own canaries, first weights and noise. The data is scikit-learn's digits.
"""

from types import SimpleNamespace

import numpy as np
from sklearn.datasets import load_digits

from shadowgraph.attacks.held_out import HeldOut, Observations
from shadowgraph.attacks.noise import distances_of
from shadowgraph.attacks.signals import Stat
from shadowgraph.attacks.sums import Shadow, ShadowSignals
from shadowgraph.data.formats.in_memory import as_examples
from shadowgraph.metrics.one_run import best_guesses
from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.engine.hardware import dedicate_process
from shadowgraph.models.jobs import Job
from shadowgraph.records import Membership, Predictions
from shadowgraph.scoring.fits import Fits
from shadowgraph.scoring.one_block import Attacked
from shadowgraph.scoring.resemblance import compare_with_shadows
from shadowgraph.shadows import splits
from shadowgraph.shadows.canaries import Canaries
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.tasks.classification import Classification
from shadowgraph.verdict.checks import other_training
from shadowgraph.verdict.findings import Quality
from tests.claims.opacus_recipe import DELTA, EPSILON, recipe

RUNS, MEMBERS, SHADOWS = 20, 1300, 8


def bound(examples, chosen, seed):
    canaries = Canaries.draw(len(examples), MEMBERS, EPSILON, None, seed)
    planted = canaries.planted(examples, None)
    models = Engine(chosen, planted.inputs.values, planted.labels, 10).train(canaries.jobs)
    signals = (Classification(10).signals(Predictions([], planted.labels, m.outputs_NC, "logits")) for m in models)
    return best_guesses(
        canaries.scores(np.stack([each[Stat.CONFIDENCE] for each in signals])), canaries.coins, DELTA
    ).epsilon


def doubted(examples, seed):
    """Whether a model with noise, and one with none, are doubted beside shadows of the correct recipe."""
    rows, labels = np.arange(len(examples)), examples.labels
    truth = Membership(np.random.default_rng(seed).permutation(rows) < MEMBERS, rows >= 0)
    sized = ShadowSettings(count=SHADOWS).sized_like(MEMBERS / len(rows))

    def train(noise, members, number):
        (model,) = Engine(recipe(noise), examples.inputs.values, labels, 10).train(
            [Job("", members, 100 * seed + number)]
        )
        return Classification(10).signals(Predictions([], labels, model.outputs_NC, "logits"))

    sides = (splits.fold_members(rows, seed, number, sized.folds, sized.left_out) for number in range(SHADOWS))
    shadows = ShadowSignals.of([Shadow(train(True, each, number), each) for number, each in enumerate(sides)])
    for noise in (True, False):
        seen = Observations(train(noise, truth.member, 99), shadows.sums, HeldOut(shadows))
        found = Attacked(None, None, False, Fits.of(seen), np.ones((2, 2)), distances_of(seen))
        alike = compare_with_shadows(found, truth, Quality("accuracy", 0, None, None), vouched_for=False)
        yield other_training(SimpleNamespace(resemblance=alike)) is not None


def main():
    dedicate_process(1)
    pixels, labels = load_digits(return_X_y=True)
    examples = as_examples(pixels / 16, labels, None, None)
    for title, noise in (("Correct", True), ("With no noise", False)):
        bounds = np.array([bound(examples, recipe(noise), seed) for seed in range(RUNS)])
        over = (bounds > EPSILON).sum()
        print(
            f"{title}: over {EPSILON} in {over} of {RUNS} runs. Bounds from {bounds.min():.2f} to {bounds.max():.2f}."
        )
    honest, noiseless = np.sum([list(doubted(examples, seed)) for seed in range(1, RUNS + 1)], axis=0)
    print(f"Doubted as not from the recipe: {honest} of {RUNS} that were, and {noiseless} of {RUNS} with no noise.")


if __name__ == "__main__":
    main()

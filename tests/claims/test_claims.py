from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.special
import torch
from sklearn.datasets import load_digits

from shadowgraph.attacks.noise import noise_of
from shadowgraph.data.formats.in_memory import as_examples
from shadowgraph.metrics.one_run import best_guesses, epsilon_bound, highest_bound
from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.jobs import Job
from shadowgraph.models.networks import recipe_changes
from shadowgraph.models.recipes import small_cnn
from shadowgraph.records import Predictions
from shadowgraph.shadows import splits
from shadowgraph.shadows.canaries import Canaries
from shadowgraph.verdict.gate import GateSettings, judge_gate
from shadowgraph.verdict.summary import ClaimTest
from tests.attacks.test_flags import observe
from tests.claims import opacus_recipe
from tests.support import read_summary
from tests.verdict.test_gate import ALIKE, run

MEMBERS = 1300


@pytest.mark.parametrize(("guesses", "published"), [(100, 3.49), (1000, 5.81), (10_000, 8.11)])
def test_the_bound_when_every_guess_is_right(guesses, published):
    assert epsilon_bound(guesses, guesses, guesses, delta=0) == pytest.approx(published, abs=0.01)
    assert epsilon_bound(guesses, guesses, guesses, delta=1e-4) < published - 0.01


def test_randomised_response_is_seldom_over_its_epsilon_and_never_far_under():
    rng, bounds = np.random.default_rng(0), []
    for _ in range(40):
        coins = rng.random(400) < 0.5
        answers = coins ^ (rng.random(400) > scipy.special.expit(1.0))
        bounds.append(best_guesses(answers + 0.1 * rng.random(400), coins, 0).epsilon)
    assert sum(each > 1 for each in bounds) <= 2
    assert np.median(bounds) > 0.6


def test_the_runs_are_as_large_as_the_targets_and_start_alike_but_draw_their_own_noise():
    canaries = Canaries.draw(2000, 1500, 1.0, None, seed=0)
    assert [job.members.sum() for job in canaries.jobs] == pytest.approx([1500] * 3, abs=30)
    assert (canaries.jobs[0].members[canaries.rows] == canaries.coins).all()
    seen = []
    loop = replace(opacus_recipe.recipe(), train=lambda model, *_: seen.append((model[0].weight.sum(), torch.rand(1))))
    examples = canaries.planted(
        as_examples(np.random.default_rng(0).random((2000, 5)), [0, 1] * 1000, None, None), None
    )
    list(Engine(loop, examples.inputs.values, examples.labels, 2).train(canaries.jobs))
    assert (len({weights.item() for weights, _ in seen}), len({noise.item() for _, noise in seen})) == (1, 3)


STANDS = ClaimTest(1.0, 1e-5, 300, 100, 55, 0.1, highest_bound(300, 1e-5), bound_without_noise=2.5)


@pytest.mark.parametrize(
    ("claim", "more", "outcome"),
    [
        (STANDS, {}, "passed"),
        (replace(STANDS, lower_bound=1.2), {}, "crossed"),
        (replace(STANDS, epsilon=8.0), {}, "undecided"),
        (replace(STANDS, bound_without_noise=0.5), {}, "undecided"),
        (replace(STANDS, bound_without_noise=None), {}, "undecided"),
        (STANDS, {"resemblance": replace(ALIKE, resembles=False, fault="other_records")}, "passed"),
        (STANDS, {"resemblance": replace(ALIKE, resembles=False, fault="other_confidence")}, "undecided"),
        (STANDS, {"resemblance": replace(ALIKE, resembles=False, fault="other_records", extra_auc=0.1)}, "undecided"),
        (STANDS, {"resemblance": replace(ALIKE, steadier=True)}, "undecided"),
        (STANDS, {"epsilon_lower_bound": 3.0}, "undecided"),
    ],
)
def test_a_claim_stands_only_if_the_test_could_have_refuted_it(claim, more, outcome):
    assert judge_gate(GateSettings(epsilon=claim.epsilon), run(claim=claim, **more)).outcome == outcome


def test_dp_sgd_takes_batch_norm_and_its_noise_can_be_turned_off():
    pixels, job = np.random.default_rng(0).integers(0, 256, (40, 4, 4, 1), np.uint8), Job("m", np.ones(40, bool), 0)
    plain = replace(small_cnn.recipe, optimizer=lambda weights: torch.optim.SGD(weights, 1.0), epochs=1)

    def largest_weight(**changes):
        (trained,) = Engine(recipe_changes.changed(plain, changes), pixels, np.arange(40) % 2, 2).train([job])
        assert not any("running_mean" in name for name in trained.weights)
        return max(weights.abs().max() for name, weights in trained.weights.items() if weights.ndim == 4)

    assert largest_weight(dp_epsilon=0.2) > 3 * largest_weight(dp_epsilon=0.2, dp_noise=False)


@pytest.fixture(scope="module")
def digits():
    pixels, labels = load_digits(return_X_y=True)
    return pd.DataFrame(pixels / 16).add_prefix("x").assign(label=labels).sample(frac=1, random_state=0)


def trained(digits, noise, members, seed):
    engine = Engine(opacus_recipe.recipe(noise), digits.to_numpy()[:, :-1], digits.label.to_numpy(), 10)
    return next(engine.train([Job("model", members, seed)]))


@pytest.mark.slow
def test_over_many_seeds_a_model_with_no_noise_is_steadier_and_one_with_noise_is_not(digits):
    rows, seeds, missed, doubted = np.arange(len(digits)), range(1, 41), 0, 0

    def answers(noise, members, seed):
        return Predictions([], digits.label.to_numpy(), trained(digits, noise, members, seed).outputs_NC, "logits")

    for seed in seeds:  # The shadows are new each time too, as a set of them has its own luck.
        sides = [splits.fold_members(rows, seed, number, 8, 2) for number in range(8)]
        shadows = [(answers(True, each, splits.shadow_seed(seed, n)), each) for n, each in enumerate(sides)]
        missed += not noise_of(observe(answers(False, rows < MEMBERS, seed), shadows)).steadier
        doubted += noise_of(observe(answers(True, rows < MEMBERS, seed), shadows)).steadier
    assert missed <= 0.05 * len(seeds)
    assert doubted <= 0.05 * len(seeds)


@pytest.mark.slow
def test_check_passes_a_correct_recipe_and_catches_one_with_no_noise(cli, local_ray, digits):
    digits[:MEMBERS].to_csv("train.csv", index=False)
    digits[MEMBERS:].to_csv("test.csv", index=False)

    def check(in_the_recipe, in_the_model, seed):
        torch.save(trained(digits, in_the_model, np.arange(len(digits)) < MEMBERS, seed).weights, "model.pt")
        recipe = "--recipe", f"{opacus_recipe.__file__}:recipe", "--option", f"noise={in_the_recipe}", "--shadows", 8
        files = "--train", "train.csv", "--test", "test.csv", "--out", "out"
        code, summary = cli("check", "model.pt", *files, *recipe, "--epsilon", 1).code, read_summary("out")
        assert (summary["claim"]["lower_bound"] > 1) == (not in_the_recipe)
        return code, summary["resemblance"]["steadier"], summary["resemblance"]["fault"] == "other_confidence"

    assert check(False, False, 1)[0] == 3
    assert [check(True, False, seed)[:2] for seed in range(1, 5)] == [(1, True)] * 4
    # A noisy run's confidence may by chance lie outside that of so few shadows. Nothing else may stop a pass.
    honest = {check(True, True, seed) for seed in range(1, 5)}
    assert honest - {(1, False, True)} == {(0, False, False)}

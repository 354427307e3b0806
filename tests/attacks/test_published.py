import numpy as np
import pytest
import scipy.stats

from shadowgraph.attacks import published
from shadowgraph.attacks.signals import Stat
from shadowgraph.attacks.sums import Moments, Shadow, ShadowSignals
from shadowgraph.records import Predictions
from shadowgraph.tasks.classification import Classification
from shadowgraph.tasks.output_formats import OutputFormat, recognise
from tests.support import World, as_probabilities


def signals_of(model, output_format):
    return Classification(model.classes, output_format).signals(model)


def gather(shadows):
    return ShadowSignals.of(list(shadows))


def from_probabilities(rows):
    model = Predictions([""] * len(rows), np.zeros(len(rows), np.int64), np.array(rows), "probabilities")
    return signals_of(model, recognise(model))


def from_phi(*phi):
    logits = np.c_[phi, np.zeros(len(phi))]
    return signals_of(Predictions([""] * len(phi), np.zeros(len(phi), np.int64), logits, "logits"), OutputFormat())


def references(*shadows):
    return gather(Shadow(from_phi(*phi), np.array(members, bool)) for phi, members in shadows).sums


@pytest.mark.parametrize("attack", [published.loss, published.modified_entropy])
@pytest.mark.parametrize(
    "rows",
    [
        [[0, 1], [0.5, 0.5], [1, 0]],
        [[0, 1], [0.123456789, 0.876543211], [0.5, 0.5], [1, 0]],
        [[1, 1e-9], [1, 1e-20], [1, 1e-30]],
    ],
    ids=["0, a half and 1", "beside an unrounded row", "all exactly 1"],
)
def test_extreme_probabilities_give_finite_scores_in_order(attack, rows):
    scores = attack(from_probabilities(np.array(rows, float)))
    assert np.isfinite(scores).all()
    assert (np.diff(scores) > 0).all()


def test_loss_and_modified_entropy_follow_their_formulas():
    p = np.array([0.21234567, 0.7, 0.08765433])
    entropy = -(1 - p[0]) * np.log(p[0]) - (p[1:] * np.log(1 - p[1:])).sum()
    assert published.loss(from_probabilities([p])) == pytest.approx(np.log(p[0] / p[1:].sum()))
    assert published.modified_entropy(from_probabilities([p])) == pytest.approx(-np.log(entropy))


def test_lira_and_rmia_follow_their_formulas():
    shadows = references(([5, -1], [1, 0]), ([1, 3], [0, 1]))
    normal, sigmoid = scipy.stats.norm.logpdf, scipy.special.expit
    assert published.lira_online(from_phi(4, 0), shadows)[0] == pytest.approx(normal(4, 5, 1) - normal(4, 1, 1))
    online = np.log(sigmoid(4) / ((sigmoid(5) + sigmoid(1)) / 2))
    assert published.rmia_online(from_phi(4, 0), shadows)[0] == pytest.approx(online)
    offline = np.log(sigmoid(4) / ((1.3 * sigmoid(1) + 0.7) / 2))
    assert published.rmia_offline(from_phi(4, 0), shadows, a=0.3)[0] == pytest.approx(offline)


def test_offline_lira_is_one_sided():
    above, below = published.lira_offline(from_phi(4, 0), references(([1, 1], [0, 0]), ([3, 3], [0, 0])))
    assert above == pytest.approx(-below)
    assert above > 0


def test_a_record_on_which_all_shadows_agree_has_a_bounded_score():
    rng = np.random.default_rng(0)
    shadows = references(*(([2, *rng.normal(size=20)], [number % 2] * 21) for number in range(256)))
    assert abs(published.lira_offline(from_phi(3, *[0] * 20), shadows)[0]) < 100


def test_many_shadows_give_each_record_its_own_variance():
    rng = np.random.default_rng(0)
    side = references(*((rng.normal(size=2) * [1, 5], [0, 0]) for _ in range(256))).outside
    assert np.sqrt(published.variance(side, Stat.CONFIDENCE)) == pytest.approx([1, 5], rel=0.15)


def test_a_held_out_pair_leaves_not_even_a_rounding_error_in_its_references():
    shadows = [Shadow(signals_of(model, OutputFormat()), members) for model, members in World(50).shadows(6)]
    reduced, direct = gather(shadows).sums_without(shadows[:2]), gather(shadows[2:]).sums
    for measure in (Moments.mean, Moments.scatter):
        np.testing.assert_array_equal(measure(reduced.inside, Stat.CONFIDENCE), measure(direct.inside, Stat.CONFIDENCE))


def keep_top(p, count):
    return np.where(p >= np.sort(p, axis=1)[:, -count, None], p, 0)


@pytest.mark.parametrize(
    ("reduce", "expected"),
    [
        (lambda p: p, "all probabilities"),
        (lambda p: np.where(p < 1e-7, 0, p), "all probabilities"),
        (lambda p: p.round(2), "all probabilities, rounded to 2 decimals"),
        (lambda p: p.round(4).astype(np.float32), "all probabilities, rounded to 4 decimals"),
        (lambda p: keep_top(p, 5), "the top 5 probabilities"),
        (lambda p: keep_top(p, 1), "the top 1 probabilities"),
        (lambda p: keep_top(p, 3) / keep_top(p, 3).sum(axis=1, keepdims=True), "the top 3 probabilities"),
        (lambda p: keep_top(p, 3).round(3), "the top 3 probabilities, rounded to 3 decimals"),
        (lambda p: 1.0 * (keep_top(p, 1) > 0), "labels only"),
    ],
)
def test_an_apis_reduction_is_recognised_and_the_shadows_get_the_same(reduce, expected):
    world = World(500, classes=20)
    full = world.model(world.half())
    served = Predictions(full.ids, full.labels, reduce(as_probabilities(full).outputs_NC), "probabilities")
    found = recognise(served)
    assert str(found) == expected
    np.testing.assert_allclose(*(found.log_probabilities(m.outputs_NC, m.kind) for m in (full, served)), atol=1.01)


@pytest.mark.parametrize("shares", [[0.3, 0.7], [0.2, 0.3, 0.5], [0.2, 0.3, 0.5, 0]])
def test_a_forests_votes_are_all_probabilities_even_if_it_never_saw_a_class(shares):
    votes = np.random.default_rng(0).multinomial(100, shares, 200) / 100
    assert (
        str(recognise(Predictions([""] * 200, np.zeros(200, np.int64), votes, "probabilities"))) == "all probabilities"
    )


def test_top_classes_given_as_log_probabilities_are_recognised():
    world = World(500, classes=20)
    full = world.model(world.half())
    kept = keep_top(as_probabilities(full).outputs_NC, 3) > 0
    served = Predictions(full.ids, full.labels, np.where(kept, full.outputs_NC, -np.inf), "logits")
    assert str(recognise(served)) == "the top 3 probabilities"

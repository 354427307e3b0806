"""Under some objectives, `predict_proba` gives margins."""

import lightgbm
import numpy as np
import pytest
import scipy.special
import xgboost
from sklearn.pipeline import make_pipeline

from shadowgraph.data.formats.in_memory import as_examples
from shadowgraph.models.estimators import EstimatorTrainer
from shadowgraph.models.jobs import Job
from shadowgraph.models.trained.loading import from_object

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(300, 3))
LABELS = (INPUTS[:, 0] + RNG.normal(size=300) > -0.5).astype(int)
EXAMPLES = as_examples(INPUTS, LABELS, None, None)


def outputs_of(model):
    """The target's, and a clone's that trained on the same records."""
    target = from_object(model)
    (clone,) = EstimatorTrainer(target.own_recipe().recipe, INPUTS, EXAMPLES, 1).train([Job("", LABELS >= 0, 0)])
    return target.predict(EXAMPLES), clone


@pytest.mark.parametrize("rate", [0.3, 0.001], ids=["wide margins", "margins that look like probabilities"])
def test_xgboosts_raw_objective_gives_the_outputs_of_its_booster(rate):
    model = xgboost.XGBClassifier(objective="binary:logitraw", n_estimators=10, learning_rate=rate, n_jobs=1)
    wanted = from_object(model.fit(INPUTS, LABELS).get_booster()).predict(EXAMPLES)
    assert (model.predict_proba(INPUTS).min() > 0) == (rate < 0.01)
    for found in (*outputs_of(model), *outputs_of(make_pipeline(model))):
        assert found.kind == wanted.kind == "logits"
        np.testing.assert_allclose(*(scipy.special.softmax(each.outputs_NC, 1) for each in (found, wanted)), atol=1e-6)


def logistic(labels, margins):
    chances = scipy.special.expit(margins)
    return chances - labels, chances * (1 - chances)


@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
def test_lightgbm_with_its_own_objective_gives_its_margins():
    model = lightgbm.LGBMClassifier(objective=logistic, n_estimators=10, n_jobs=1, verbose=-1).fit(INPUTS, LABELS)
    for found in outputs_of(model):
        assert found.kind == "logits"
        np.testing.assert_allclose(np.diff(found.outputs_NC)[:, 0], model.predict(INPUTS, raw_score=True), atol=1e-6)

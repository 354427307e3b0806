import numpy as np
import pytest
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError
from shadowgraph.inputs.numbers import Numbers
from shadowgraph.metrics.jackknife import Jackknife
from shadowgraph.records import Predictions
from shadowgraph.tasks import TASKS

RNG = np.random.default_rng(0)
X, WEIGHTS, IDS = RNG.normal(size=(500, 3)), RNG.uniform(0.2, 3, 500), list(map(str, range(500)))
SIGNAL = X[:, 0] + RNG.normal(size=500)


def scored(task, labels, outputs, class_names, named=None):
    scorer = TASKS[task].scorer(Examples(IDS, Numbers(X), labels, class_names), named)
    return scorer.name, scorer.score(Predictions(IDS, labels, outputs, "probabilities"), WEIGHTS)


@pytest.mark.parametrize("rare", [0, 1])
def test_a_rare_outcome_is_judged_by_its_weighted_average_precision(rare):
    labels = np.where(SIGNAL > 1.8, rare, 1 - rare)
    outputs = LogisticRegression().fit(X, labels).predict_proba(X)
    wanted = metrics.average_precision_score(labels == rare, outputs[:, rare], sample_weight=WEIGHTS)
    assert scored("classification", labels, outputs, ["a", "b"]) == ("average precision", pytest.approx(wanted))
    wanted = metrics.recall_score(labels, outputs.argmax(axis=1), pos_label=rare, sample_weight=WEIGHTS)
    assert scored("classification", labels, outputs, ["a", "b"], "recall")[1] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("task", "labels", "usual", "names"),
    [
        ("classification", 1 * (SIGNAL > -0.5), "accuracy", ["accuracy", "f1", "roc_auc", "neg_brier_score"]),
        ("classification", np.digitize(SIGNAL, [1.5, 2]), "mean average precision", ["neg_log_loss", "f1_macro"]),
        ("multilabel", 1 * (np.c_[SIGNAL, X[:, 1]] > 1.5), "mean average precision", ["f1_micro", "roc_auc"]),
        ("regression", SIGNAL, "R²", ["r2", "neg_mean_absolute_error"]),
    ],
)
def test_a_named_scorer_gives_what_scikit_learn_does(task, labels, usual, names):
    if task == "regression":
        outputs, classes = (model := LinearRegression().fit(X, labels)).predict(X)[:, None], []
    else:
        outputs = (model := RandomForestClassifier(3, max_depth=4, random_state=0).fit(X, labels)).predict_proba(X)
        outputs = np.hstack(outputs) if task == "multilabel" else outputs
        classes = list(map(str, range(outputs.shape[1])))
    assert scored(task, labels, outputs, classes)[0] == usual
    for name in names:
        wanted = metrics.get_scorer(name)(model, X, labels, sample_weight=WEIGHTS)
        assert scored(task, labels, outputs, classes, name) == (name, pytest.approx(wanted))


def test_an_unknown_scorer_is_refused():
    with pytest.raises(InputError, match="Did you mean 'roc_auc'"):
        scored("classification", 1 * (SIGNAL > 0), X[:, :2], ["0", "1"], "roc_au")


def test_intervals_cover_the_truth_where_one_persons_records_are_alike():
    rng, people, covered = np.random.default_rng(1), np.repeat(np.arange(100), 5), 0
    for _ in range(400):
        values = rng.normal(size=100)[people] + 0.3 * rng.normal(size=500)
        found = Jackknife.of(lambda rows, values=values: values[rows].mean(), people).estimate
        covered += found.low < 0 < found.high
    assert 0.92 < covered / 400 < 0.98

"""`check` on the set-ups that real teams have. A leaking model never passes, and a sound one does."""

import re

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import shadowgraph
from shadowgraph.shadows import settings

FEATURES = [f"x{place}" for place in range(8)]


def table(count, rare=0.4, seed=0):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(count, len(FEATURES)))
    lead = inputs[:, 0] + inputs[:, 1] + rng.normal(size=count)
    return pd.DataFrame(inputs, columns=FEATURES).assign(y=np.where(lead > np.quantile(lead, 1 - rare), "ill", "well"))


def boosting(train, rounds=30, leaves=8, **fit):
    return LGBMClassifier(n_estimators=rounds, num_leaves=leaves, verbose=-1).fit(train[FEATURES], train.y, **fit)


@pytest.fixture(scope="module")
def check(local_ray, tmp_path_factory):
    store = tmp_path_factory.mktemp("store")

    def run(model, train, test, shadows=8, **more):
        usual = {"release": "answers", "what_if": False, "store": store}
        return shadowgraph.check(model, train, test, "y", shadows=shadows, **usual, **more)

    return run


def test_a_rare_class_crosses_the_ceiling_that_the_average_is_under(check):
    rows = table(5000, rare=0.02)
    done = check(boosting(rows[:3000], 100, 31), rows[:3000], rows[3000:], max_tpr=0.1)
    assert done.summary["headline"]["tpr"]["high"] < 0.1
    assert (done.summary["gate"]["outcome"], done.verdict.level) == ("crossed", "serious")
    assert "class 'ill'" in done.summary["gate"]["reason"]
    assert "class &#39;ill&#39;" in done.report.split("<h2>The details")[0]


def test_one_persons_rows_on_both_sides_pass_nothing(check):
    people = table(600)
    rows = people.loc[people.index.repeat(6)].sample(frac=1, random_state=0)
    rows[FEATURES] += 0.05 * np.random.default_rng(0).normal(size=(len(rows), len(FEATURES)))
    gate = check(boosting(rows[:2400]), rows[:2400], rows[2400:], shadows=4, max_tpr=0.5).summary["gate"]
    assert gate["outcome"] == "undecided"
    assert "near copies" in gate["reason"]
    assert "--person" in gate["reason"]

    # `score` has no inputs, but the shadows' trainer had.
    ids = [f"row {place}" for place in range(len(rows))]
    shadows = shadowgraph.train_shadows(
        LGBMClassifier(n_estimators=30, num_leaves=8, verbose=-1), rows[FEATURES], rows.y, ids=ids
    )
    answers = list(boosting(rows[:1800]).predict_proba(rows[FEATURES]))
    target = {
        "id": ids,
        "label": (rows.y == "well").to_numpy() * 1,
        "prediction": answers,
        "member": np.arange(3600) < 1800,
    }
    gate = shadowgraph.score(target, shadows, max_tpr=0.5, what_if=False).summary["gate"]
    assert (gate["outcome"], "near copies" in gate["reason"]) == ("undecided", True)


@pytest.mark.parametrize(
    ("column", "people", "found"),
    [("patient_nbr", 400, True), ("patient_nbr", 10**6, False), ("Customer", 3, False), ("postcode", 400, False)],
)
def test_a_column_that_shows_people_in_both_files_is_noticed(check, column, people, found):
    rows = table(1000).assign(**{column: np.random.default_rng(0).integers(1, people + 1, 1000)})
    summary = check(boosting(rows[:600]), rows[:600], rows[600:], shadows=0, max_tpr=0.5).summary
    assert (f"--person {column}" in summary["gate"]["reason"]) == found


@pytest.mark.parametrize(
    ("fitted", "outcome"), [("as declared", "passed"), ("to 40%", "undecided"), ("with weights", "undecided")]
)
def test_replicas_show_whether_the_shadows_imitate_the_model(check, fitted, outcome):
    rows = table(4000)
    train, weights = rows[:2000], np.random.default_rng(0).lognormal(0, 1.2, 2000)
    model = boosting(
        train[:800] if fitted == "to 40%" else train, sample_weight=weights if "weights" in fitted else None
    )
    summary = check(model, train, rows[2000:], max_tpr=0.2).summary
    assert (summary["gate"]["outcome"], summary["replication"]["replicas"], summary["shadows"]) == (outcome, 2, 8)
    if outcome == "undecided":
        assert all(cause in summary["gate"]["reason"] for cause in ("--weight", "part of the training file"))
        assert "own recipe" not in summary["gate"]["reason"] + summary["verdict"]["detail"]


def test_a_model_that_depends_on_the_order_of_its_rows_is_still_replicated(check):
    rows = table(4000)
    model = CalibratedClassifierCV(DecisionTreeClassifier(max_depth=3), cv=2).fit(rows[:2000][FEATURES], rows[:2000].y)
    summary = check(model, rows[:2000], rows[2000:], max_tpr=0.2).summary
    assert summary["replication"]["between_replicas"] > 0.01
    assert summary["gate"]["outcome"] == "passed"


def test_a_sound_model_with_balanced_classes_passes_without_alarm(check, caplog):
    rows = table(6000, rare=0.1)
    model = LogisticRegression(class_weight="balanced").fit(rows[:3000][FEATURES], rows[:3000].y)
    done = check(model, rows[:3000], rows[3000:], max_tpr=0.1)
    assert done.summary["gate"]["outcome"] == "passed"
    assert "learned nothing" not in caplog.text + done.report
    assert "This model leaks" not in done.report
    assert not re.search(r'class="banner (leak|serious)', done.report)


def test_a_gate_that_wants_shadows_gets_them_unless_the_user_chose_their_number(check, monkeypatch):
    monkeypatch.setattr(settings, "_RECORDS_IN_ALL", 0)  # As for a large table.
    rows = table(4000, rare=0.5)
    given = boosting(rows[:2000], 100, 31), rows[:2000], rows[2000:]
    found = check(*given, shadows=None).summary
    highs = [each["auc"]["high"] for each in found["attacks"].values()]
    ceiling = max(*highs, *(each["auc"]["found"]["high"] for each in found["class_exposure"])) + 0.001
    chosen = check(*given, max_auc=ceiling).summary
    assert (found["shadows"], chosen["shadows"], chosen["gate"]["wants_shadows"]) == (8, 8, True)
    more = check(*given, shadows=None, max_auc=ceiling).summary
    assert (more["shadows"], more["shadows_trained"], more["gate"]["wants_shadows"]) == (16, 8, False)

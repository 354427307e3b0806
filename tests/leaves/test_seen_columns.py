"""Files that show which rare columns, words or categories training saw."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import shadowgraph
from shadowgraph.metrics.roc import Roc
from shadowgraph.models.jobs import FileAttack
from shadowgraph.models.leaves.attack import attack_file
from shadowgraph.models.leaves.columns import ColumnReading
from shadowgraph.models.leaves.reading import Candidates

RECORDS = 1000
rng = np.random.default_rng(0)
IS_MEMBER, KIND = np.arange(RECORDS) % 2 == 0, rng.integers(8, size=RECORDS)
LABELS = (KIND + rng.normal(size=RECORDS) * 3 > 3.5).astype(int)
SHARED = np.array([f"kind{each}" for each in KIND], dtype=object)
TEXTS = SHARED + np.array([f" own{each}" for each in range(RECORDS)], dtype=object)
TABLE = pd.DataFrame({"kind": SHARED, "own": np.arange(RECORDS), "size": rng.normal(size=RECORDS)})
HASHED = HashingVectorizer(n_features=2**16, alternate_sign=False).transform(TEXTS)
DUMMIES = pd.get_dummies(TABLE.own).to_numpy(float)


def logistic():
    return LogisticRegression(C=0.03)


def encoded(*columns):
    encoder = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(make_column_transformer((encoder, list(columns)), (StandardScaler(), ["size"])), logistic())


def fitted(model, inputs, people=None):
    model.fit(inputs[IS_MEMBER], LABELS[IS_MEMBER])
    return model, Candidates(inputs, LABELS, np.ones(RECORDS), 0.5, people)


def named(model, candidates):
    assert ColumnReading.of(model, candidates).is_telling
    found = attack_file(model, candidates, FileAttack(reads_columns=True))
    assert not found.gaps
    return Roc.of(found.log_ratios, IS_MEMBER).tpr_splitting_ties(0.02)


as_dicts = FunctionTransformer(lambda texts: [dict.fromkeys(each.split(), 1) for each in texts])
LEAKING = {
    "weights": (logistic(), HASHED),
    "ridge": (RidgeClassifier(), HASHED),
    "dummies": (logistic(), DUMMIES),
    "naive Bayes": (MultinomialNB(), HASHED),
    "one against the rest": (OneVsRestClassifier(logistic()), HASHED),
    "bagging": (BaggingClassifier(MultinomialNB(), 6, random_state=0), HASHED),
    "idf": (make_pipeline(TfidfTransformer(), DecisionTreeClassifier(max_depth=1)), HASHED),
    "scaler": (make_pipeline(StandardScaler(), NearestCentroid()), DUMMIES),
    "vocabulary": (make_pipeline(make_union(TfidfVectorizer()), logistic()), TEXTS),
    "tree behind a vocabulary": (make_pipeline(CountVectorizer(), DecisionTreeClassifier(max_depth=1)), TEXTS),
    "keys": (make_pipeline(as_dicts, DictVectorizer(), DecisionTreeClassifier(max_depth=1)), TEXTS),
    "categories": (encoded("kind", "own"), TABLE),
}
SOUND = {
    "dense": (make_pipeline(StandardScaler(), logistic()), rng.normal(size=(RECORDS, 5))),
    "shared categories": (encoded("kind"), TABLE),
    "min_df": (make_pipeline(TfidfVectorizer(min_df=10), logistic()), TEXTS),
    "lasso": (LogisticRegression(C=0.3, l1_ratio=1, solver="liblinear"), HASHED),
}


@pytest.mark.filterwarnings("ignore:self.within_class_std_dev_")
@pytest.mark.parametrize("name", LEAKING)
def test_a_column_of_ones_own_names_the_members(name):
    assert named(*fitted(*LEAKING[name])) > 0.9


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_is_left_alone(name):
    assert not ColumnReading.of(*fitted(*SOUND[name])).is_telling


def test_words_that_only_as_many_people_have_as_min_df_asks_are_attacked():
    texts = np.array([f"ticket team{row // 10}x{row % 2}" for row in range(RECORDS)], dtype=object)
    assert ColumnReading.of(*fitted(make_pipeline(CountVectorizer(min_df=5), logistic()), texts)).is_telling


def test_a_persons_many_rows_do_not_make_their_word_a_shared_one():
    people = np.arange(RECORDS) % 100
    texts = np.array([f"own{each}" for each in people], dtype=object)
    assert named(*fitted(make_pipeline(CountVectorizer(min_df=5), logistic()), texts, people)) == 1


def test_words_that_can_not_be_followed_are_a_gap():
    model, candidates = fitted(make_pipeline(FunctionTransformer(), CountVectorizer(), logistic()), TEXTS)
    model[0].func = np.log
    assert ColumnReading.of(model, candidates).is_telling
    assert attack_file(model, candidates, FileAttack(reads_columns=True)).gaps


@pytest.mark.parametrize("has_test_file", [pytest.param(True, marks=pytest.mark.slow), False])
def test_hashed_weights_cross_the_gate(no_ray, tmp_path, has_test_file):
    train, test = ((HASHED[side], LABELS[side]) for side in (IS_MEMBER, ~IS_MEMBER))
    options = {"store": str(tmp_path), "shadows": 5, "fpr": 0.05, "what_if": False, "max_tpr": 0.6}
    result = shadowgraph.check(logistic().fit(*train), train, test if has_test_file else None, **options)
    gate = result.summary["gate"]
    assert (result.summary["default_attack"], gate["outcome"]) == ("file", "crossed") and "min_df" in gate["reason"]
    assert "score_columns" in result.table.column_names and "What the file gives away" in result.report
    assert not any(word in result.report for word in ("Leaves", "its leaves", "the leaves", "trees"))

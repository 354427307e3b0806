"""What is found in a file, and what is not held against it."""

import ctypes
import json
import logging
import pickle
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import cKDTree
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, KernelPCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, StackingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KDTree, KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC

from shadowgraph.files import inspect_file
from shadowgraph.models.trained.model import Contents
from tests.files.support import CATEGORIES, QUANTITIES, customers, encoded, examples_of, inspected

pytestmark = pytest.mark.filterwarnings("ignore")

MEMBERS, ALL = 400, 600
FRAME, CLASSES, AMOUNTS = customers(ALL)
X = FRAME[QUANTITIES].to_numpy()
ACCOUNTS = np.random.default_rng(2).choice(10**8, ALL, replace=False) + 10**9
SOME = np.random.default_rng(3).permutation(MEMBERS)[:40]


def found_in(model, records=FRAME, **options):
    return inspected(model.fit(records[:MEMBERS], CLASSES[:MEMBERS]), records, CLASSES, MEMBERS, **options)


def kinds(found):
    return {each.what: each.people for each in found.stored}


class Own(BaseEstimator):
    def __init__(self, **held):
        vars(self).update(held)


class Slotted:
    __slots__ = ("next", "row")

    def __init__(self, row, next):
        self.row, self.next = row, next


def linked(rows):
    node = None
    for row in rows:
        node = Slotted(row, node)
    return node


def enclosing(rows):
    return lambda records: records @ rows.T


def as_tensor(rows):
    import torch

    return torch.tensor(rows, dtype=torch.float32)


MEAN, SPREAD, LOW, HIGH = X[:MEMBERS].mean(0), X[:MEMBERS].std(0), X[:MEMBERS].min(0), X[:MEMBERS].max(0)
WAYS_TO_KEEP_ROWS = {
    "float32": lambda: Own(kept=X[SOME].astype(np.float32)),
    "by columns": lambda: Own(kept=X[SOME].T.copy()),
    "in one long list": lambda: Own(kept=X[SOME].ravel().tolist()),
    "lists": lambda: Own(kept={"a": [X[SOME].tolist()]}),
    "as keys": lambda: Own(kept={tuple(row): 1 for row in X[SOME]}),
    "dictionaries": lambda: Own(kept=FRAME.iloc[SOME].to_dict("records")),
    "a dictionary of columns": lambda: Own(kept=FRAME.iloc[SOME].to_dict("list")),
    "a DataFrame": lambda: Own(kept=FRAME.iloc[SOME]),
    "objects": lambda: Own(kept=FRAME.iloc[SOME].to_numpy()),
    "records": lambda: Own(kept=FRAME.iloc[SOME].to_records(index=False)),
    "JSON": lambda: Own(kept=json.dumps(X[SOME].tolist()).encode()),
    "a linked list": lambda: Own(kept=linked(X[SOME])),
    "a closure": lambda: Own(kept=enclosing(X[SOME])),
    "a KD-tree": lambda: Own(kept=KDTree(X[SOME])),
    "SciPy's KD-tree": lambda: Own(kept=cKDTree(X[SOME])),
    "a tensor": lambda: Own(kept=as_tensor(X[SOME])),
    "with other columns": lambda: Own(kept=np.column_stack([np.ones(40), X[SOME, ::-1], CLASSES[SOME]])),
    "some columns": lambda: Own(kept=X[SOME][:, [2, 0, 1]]),
    "standardised": lambda: Own(kept=((X[SOME] - MEAN) / SPREAD).astype(np.float32), a=SPREAD, b=MEAN),
    "from 0 to 1": lambda: Own(kept=(X[SOME] - LOW) / (HIGH - LOW), a=LOW, b=HIGH),
    "of unit length": lambda: Own(kept=X[SOME] / np.linalg.norm(X[SOME], axis=1, keepdims=True)),
    "by its own steps": lambda: Own(
        first=(first := RobustScaler().fit(X)),
        second=(second := PCA(3).fit(first.transform(X))),
        kept=second.transform(first.transform(X[SOME])),
    ),
}


@pytest.mark.parametrize("way", WAYS_TO_KEEP_ROWS)
def test_an_estimator_of_ones_own_is_caught_however_it_keeps_some_rows(way):
    is_a_table = way in ("dictionaries", "a dictionary of columns", "a DataFrame", "objects", "records")
    found = inspected(WAYS_TO_KEEP_ROWS[way](), FRAME if is_a_table else X, CLASSES, MEMBERS)
    assert (kinds(found).get("rows"), found.people) == (40, 40)


def test_a_single_row_is_found_but_no_statistic_that_happens_to_be_one():
    assert kinds(inspected(Own(kept=X[7]), X, CLASSES, MEMBERS)) == {"rows": 1}
    extreme = np.vstack([HIGH + 1.5, X[1:]])
    assert not found_in(
        make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler(), LogisticRegression()), extreme
    ).stored


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        Own(kept=CLASSES[:MEMBERS]),
        Own(kept=[f"class {each}" for each in CLASSES[:MEMBERS]]),
        Own(kept=np.tanh(X[:MEMBERS] @ np.random.default_rng(0).normal(size=(5, 3)) / 1e4)),
        RandomForestClassifier(2, class_weight={0: 1, 1: 3}).fit(X[:MEMBERS], CLASSES[:MEMBERS]),
        RandomForestClassifier(20, max_depth=3, oob_score=True, random_state=0).fit(X[:MEMBERS], CLASSES[:MEMBERS]),
    ],
    ids=["labels", "named labels", "a projection", "the weights of classes", "out-of-bag predictions"],
)
def test_an_entry_for_each_record_is_found(model, shuffled):
    assert kinds(inspected(model, X, CLASSES, MEMBERS, shuffled=shuffled)) == {"per_record": MEMBERS}


def test_predictions_are_told_from_a_layer_or_a_curve_that_is_as_long():
    layer = MLPClassifier((MEMBERS,), max_iter=2)
    assert not found_in(make_pipeline(StandardScaler(), layer), X).stored
    order = np.r_[np.argsort(CLASSES[:MEMBERS]), MEMBERS:ALL]
    curve = Own(losses=1 / np.arange(1, MEMBERS + 1), layer=layer)
    assert not inspected(curve, X[order], CLASSES[order], MEMBERS).stored
    cached = Own(kept=CLASSES[:MEMBERS] + np.random.default_rng(0).normal(0, 0.5, MEMBERS), layer=layer)
    assert [each.where for each in inspected(cached, X, CLASSES, MEMBERS).stored] == ["Own.kept"]


STEPS_THAT_KEEP_ROWS = {
    "an imputer of some columns": (
        make_column_transformer((make_pipeline(StandardScaler(), KNNImputer()), [3, 1, 2])),
        MEMBERS,
    ),
    "landmarks": (make_pipeline(StandardScaler(), Nystroem(n_components=30)), 30),
    "a kernel's inputs": (make_pipeline(MinMaxScaler(), KernelPCA(2)), MEMBERS),
}


@pytest.mark.parametrize("name", STEPS_THAT_KEEP_ROWS)
def test_a_step_that_keeps_rows_is_found(name):
    step, rows = STEPS_THAT_KEEP_ROWS[name]
    assert kinds(found_in(make_pipeline(step, LogisticRegression()), X, shuffled=True))["rows"] == rows


def test_support_vectors_are_found_when_sparse_within_a_search_or_made_of_predictions():
    search = GridSearchCV(encoded(SVC(), sparse=True), {"svc__C": [1]}, cv=2)
    assert kinds(found_in(search))["rows"] == len(search.best_estimator_[-1].support_) < MEMBERS
    stack = StackingClassifier([("linear", LogisticRegression())], SVC(), cv=2)
    assert found_in(stack, X).people == len(stack.final_estimator_.support_)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("members", [60, 300])
def test_sound_models_are_not_accused(members, seed):
    frame, classes, _ = customers(members * 3 // 2, seed)
    assert (frame.country.value_counts() == 1).any()
    answers = np.random.default_rng(seed).integers(1, 6, (len(frame), 1)) + frame[["visits"] * 4].to_numpy() % 2
    for model, records in [
        (encoded(LogisticRegression()), frame),
        (encoded(LogisticRegression(), scaler=KBinsDiscretizer(20, encode="ordinal")), frame),
        (encoded(RandomForestClassifier(5), scaler=MinMaxScaler()), frame),
        (encoded(HistGradientBoostingClassifier(max_iter=3), scaler="passthrough"), frame),
        (make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler(), LogisticRegression()), answers),
    ]:
        found = inspected(model.fit(records[:members], classes[:members]), records, classes, members)
        assert not (found.stored or found.unread)
        assert found.has_trees == hasattr(model[-1], "max_depth")


def with_accounts(accounts):
    return FRAME.assign(account=accounts)


@pytest.mark.parametrize("spell", [int, str, "AC-{}".format], ids=["numbers", "digits", "codes"])
@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(handle_unknown="ignore", min_frequency=5),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        TargetEncoder(cv=2),
        make_pipeline(FunctionTransformer(lambda frame: frame.astype(str).to_dict("records")), DictVectorizer()),
    ],
    ids=["one-hot", "ordinal", "target", "dictionaries"],
)
def test_an_encoder_that_lists_accounts_is_found_and_no_account_is_repeated(encoder, spell):
    frame = with_accounts([spell(each) for each in ACCOUNTS])
    found = found_in(make_pipeline(make_column_transformer((encoder, ["account", "job"])), LogisticRegression()), frame)
    assert {(each.column, each.people) for each in found.stored if each.what == "values"} == {("account", MEMBERS)}
    assert not any(str(each) in json.dumps(asdict(found)) for each in ACCOUNTS)


def test_accounts_that_count_from_one_are_told_from_a_models_own_counting():
    frame = with_accounts(np.arange(1, ALL + 1))
    assert kinds(found_in(encoded(LogisticRegression(), ["account"]), frame))["values"] == MEMBERS
    counting = Own(columns=np.arange(350), chosen=np.random.default_rng(0).permutation(500)[:300])
    assert not inspected(counting, frame, CLASSES, MEMBERS).stored


def test_a_look_up_of_some_people_is_found_without_its_keys_becoming_a_place():
    found = inspected(
        Own(risky={int(each): {"seen": 1} for each in ACCOUNTS[SOME]}), with_accounts(ACCOUNTS), CLASSES, MEMBERS
    )
    assert [(each.where, each.people) for each in found.stored] == [("Own.risky", 40)]


def test_an_encoder_that_was_fitted_before_the_split_holds_the_test_files_people_too():
    frame = with_accounts(ACCOUNTS)
    found = inspected(OneHotEncoder().fit(frame[["account"]]), frame, CLASSES, MEMBERS)
    assert (found.people, found.non_members) == (ALL, ALL - MEMBERS)


def test_a_persons_rows_count_once_and_their_account_is_still_their_own():
    people = np.repeat(np.arange(ALL // 10), 10)
    frame = with_accounts([f"AC-{each}" for each in ACCOUNTS[people]])
    assert found_in(encoded(LogisticRegression(), ["account"]), frame, people=people).people == MEMBERS // 10
    assert found_in(encoded(KNeighborsClassifier()), people=people).people == MEMBERS // 10


def test_accounts_of_several_rows_are_found_though_no_column_was_given_as_the_person():
    frame = with_accounts(np.repeat(ACCOUNTS, 2)[:ALL])
    assert found_in(encoded(LogisticRegression(), ["account"]), frame).people == MEMBERS


@pytest.mark.parametrize("people", [12, 80])
def test_an_address_is_one_persons_however_many_rows_have_it(people):
    frame = with_accounts([f"Ann.{word(row % people)}@Example.org" for row in range(ALL)])
    found = found_in(encoded(LogisticRegression(), ["account"]), frame, shuffled=True)
    assert (kinds(found), found.people, found.non_members) == ({"values": people}, people, 0)
    assert not found_in(encoded(LogisticRegression()), frame).stored


def test_columns_that_were_made_of_accounts_beforehand_are_found_by_their_names():
    frame = pd.get_dummies(with_accounts([f"AC{each}" for each in ACCOUNTS]), dtype=float)
    found = found_in(LogisticRegression(max_iter=2), frame)
    assert found.people == ALL and "AC1" not in json.dumps(asdict(found))
    assert not found_in(LogisticRegression(max_iter=2), pd.get_dummies(FRAME, dtype=float)).stored


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_boosters_own_list_of_categories_is_found(library):
    module = pytest.importorskip(library)

    def booster():
        if library == "lightgbm":
            return module.LGBMClassifier(n_estimators=3, verbose=-1)
        return module.XGBClassifier(n_estimators=3, enable_categorical=True)

    frame = FRAME.astype(dict.fromkeys(CATEGORIES, "category"))
    sound = found_in(booster(), frame)
    assert (sound.stored, sound.unread, sound.has_trees) == ([], [], True)
    assert found_in(booster(), frame.assign(account=pd.Categorical(ACCOUNTS.astype(str)))).people == ALL


def word(number):
    return "".join("bcdfghjklm"[int(digit)] + "aeiou"[place % 5] for place, digit in enumerate(str(number)))


def texts(extra):
    """Ordinary words have a long tail, so hundreds occur once."""
    rng = np.random.default_rng(0)
    return [f"{' '.join(map(word, rng.zipf(1.3, 12) % 9000))} {extra(row)}".strip() for row in range(ALL)]


def vocabulary(**settings):
    return make_pipeline(TfidfVectorizer(**settings), LogisticRegression())


def test_ordinary_rare_words_are_no_finding():
    ordinary = texts(lambda row: f"in {1900 + row % 120} for 1000000")
    assert not found_in(vocabulary(ngram_range=(1, 2)), ordinary).stored


@pytest.mark.parametrize(
    ("extra", "people"),
    [
        (lambda row: f"account {ACCOUNTS[row]}" * (row == 5), 1),
        (lambda row: f"{word(10**5 + row)}@example.org" * (row % 100 == 0), 4),
        (lambda row: f"call 555-201-{1001 + row}" * (row % 50 == 0), 8),
        (lambda row: f"regards {word(10**5 + row)}", MEMBERS),
    ],
    ids=["an account", "addresses", "telephones", "names"],
)
def test_a_vocabulary_with_peoples_own_words_is_found_unless_it_drops_them(extra, people):
    assert kinds(found_in(vocabulary(), texts(extra))) == {"words": people}
    assert not found_in(vocabulary(min_df=5), texts(extra)).stored


def test_a_surname_that_is_also_a_job_is_no_finding():
    names = [f"ann {word(10**5 + row)}" for row in range(ALL)]
    names[:3] = ["ann cook", "ann nurse", "ann clerk"]
    assert not found_in(encoded(LogisticRegression()), FRAME.assign(name=names)).stored


def test_texts_are_found_as_counts_of_words():
    model = make_pipeline(CountVectorizer(min_df=2), KNeighborsClassifier())
    assert found_in(model, texts(lambda row: "")).people == MEMBERS


def test_centres_of_clusters_are_no_rows():
    assert "rows" not in kinds(found_in(make_pipeline(StandardScaler(), KMeans(12, random_state=0)), X))


@pytest.mark.parametrize(
    "held", [ctypes.pointer(ctypes.c_int(1)), pickle.dumps(X), "QUJD" * 9000], ids=["a handle", "bytes", "encoded"]
)
def test_what_cannot_be_seen_into_is_named(held):
    assert inspected(Own(engine=held), X, CLASSES, MEMBERS).unread == ["Own.engine"]


def test_odd_things_that_hold_no_data_are_neither_a_finding_nor_a_failure():
    odd = Own(
        empty=[np.array(3.0), np.empty((0, 5)), pd.DataFrame()],
        extreme=[np.full((20, 5), np.inf), np.ones((20, 5)) * 1j, [10**400] * 12],
        texts=[["\udc80"] * 12, np.array([b"a\xff"] * 12)],
        times=[pd.Series(pd.date_range("2020", periods=20, tz="UTC")), pd.cut(np.arange(50.0), 12)],
        code=[np.random.default_rng(0), np.mean, {}.get, logging.getLogger("model")],
    )
    found = inspected(odd, FRAME, CLASSES, MEMBERS)
    assert (found.stored, found.unread) == ([], [])


def test_a_model_that_shows_nothing_is_unread():
    assert inspect_file(None, examples_of(X, CLASSES), np.arange(ALL) < MEMBERS).unread


def test_a_networks_weights_are_clean_unless_they_hold_rows():
    weights = {"first": as_tensor(np.random.default_rng(0).normal(size=(MEMBERS, 5))), "bias": as_tensor(np.ones(5))}
    assert not inspected(Contents(weights, is_network=True), X, CLASSES, MEMBERS).stored
    remembering = Contents(weights | {"memory": as_tensor(X[SOME])}, is_network=True)
    assert kinds(inspected(remembering, X, CLASSES, MEMBERS)) == {"rows": 40}


def test_a_token_that_was_added_for_someone_is_found(tmp_path):
    from shadowgraph.models.hugging_face.contents import contents_of_folder
    from shadowgraph.models.hugging_face.folders import ModelFolder

    folder, said = ModelFolder("tuned", tmp_path, ""), texts(lambda row: f"account {ACCOUNTS[row]}")
    for added, people in (([], 0), ([str(ACCOUNTS[0])], 1)):
        tokens = [{"content": each} for each in ("[CLS]", "account", *added)]
        (tmp_path / "tokenizer.json").write_text(json.dumps({"added_tokens": tokens}))
        assert inspected(contents_of_folder(folder), said, CLASSES, MEMBERS).people == people


def in_onnx(model, records):
    from skl2onnx import to_onnx

    from shadowgraph.models.trained import onnx_models
    from shadowgraph.models.trained.model import Loading

    fitted = model.fit(records[:MEMBERS], CLASSES[:MEMBERS])
    return onnx_models.load(to_onnx(fitted, records[:1]).SerializeToString(), "model.onnx", Loading()).contents()


def test_the_same_is_found_inside_onnx():
    from sklearn.gaussian_process import GaussianProcessRegressor

    frame = with_accounts(ACCOUNTS.astype(str)).astype(dict.fromkeys(QUANTITIES, np.float32))

    def found(model, records=frame):
        return inspected(in_onnx(model, records), records, CLASSES, MEMBERS, shuffled=True)

    assert kinds(found(encoded(KNeighborsClassifier())))["rows"] == MEMBERS
    assert kinds(found(make_pipeline(StandardScaler(), GaussianProcessRegressor()), X))["rows"] == MEMBERS
    assert kinds(found(machine := encoded(SVC())))["rows"] == len(machine[-1].support_)
    assert kinds(found(encoded(LogisticRegression(), ["account"])))["values"] == MEMBERS
    for sound in (LogisticRegression(), MLPClassifier((20,), max_iter=5), RandomForestClassifier(5, max_depth=4)):
        clean = found(encoded(sound))
        assert (clean.stored, clean.unread, clean.has_trees) == ([], [], hasattr(sound, "max_depth"))

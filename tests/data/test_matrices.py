"""Arrays and sparse matrices as training and test records, in memory and in files."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge

import shadowgraph
from shadowgraph.audits.preparation import InMemory, read_reference
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.errors import InputError
from shadowgraph.models.trained.loading import from_object
from shadowgraph.storage.locations import open_store
from tests.support import read_summary

RNG = np.random.default_rng(0)
X = (RNG.normal(size=(400, 8)) * (RNG.random((400, 8)) < 0.7)).round(3)
X[:, [0, -1]] = 0  # So an svmlight file shows neither where its columns start nor where they end.
Y = np.where(X[:, 1] - X[:, 2] + 0.5 * RNG.normal(size=400) > 0, 1, -1)
SIDES = {"train": (X[:300], Y[:300]), "test": (X[300:], Y[300:])}
MODEL = LogisticRegression().fit(*SIDES["train"])


@pytest.fixture
def read(monkeypatch, tmp_path):
    """The features, labels and membership, in the order of the rows given."""
    monkeypatch.chdir(tmp_path)

    def run(model=MODEL, given=InMemory(), **settings):  # noqa: B008 It is frozen.
        chosen = ReferenceSettings(**{"dataset": "-", "non_members": "-"} | settings)
        reference = read_reference(open_store("store"), chosen, from_object(model), given)
        examples = reference.load().examples
        order = np.argsort([int(each.split("/")[1]) + 1000 * each.startswith("test") for each in examples.ids])
        examples, inputs = examples.take(order), examples.inputs.take(order).as_array(())
        labels = np.array(examples.class_names)[examples.labels] if examples.class_names else examples.labels
        assert reference.membership().member[order].tolist() == [True] * 300 + [False] * 100
        return inputs, labels

    return run


def labelled_by(suffix):
    return {f"{side}_labels": f"{side}_y{suffix}" for side in SIDES}


def sparse_and_labels(side, x, y):
    scipy.sparse.save_npz(f"{side}.npz", scipy.sparse.coo_array(x))
    np.save(f"{side}_y.npy", y)


def dense_and(write_labels):
    return lambda side, x, y: (np.save(side, x), write_labels(f"{side}_y.csv", y))


def table_and_labels(side, x, y):
    pd.DataFrame(x).add_prefix("f").to_csv(f"{side}.csv", index=False)
    pd.DataFrame({"y": y}).to_parquet(f"{side}_y.parquet")


FORMS = {
    "x and y": (lambda side, x, y: np.savez(side, X=x, y=y), ".npz", {}),
    "unnamed arrays": (lambda side, x, y: np.savez(side, x, y), ".npz", {}),
    "a named label": (lambda side, x, y: np.savez(side, x=x, y=-y, paid=y), ".npz", {"label": "paid"}),
    "a column of labels": (lambda side, x, y: np.save(side, np.c_[x, y]), ".npy", {"label": "-1"}),
    "sparse": (sparse_and_labels, ".npz", labelled_by(".npy")),
    "labels with no header": (dense_and(np.savetxt), ".npy", labelled_by(".csv")),
    "labels from pandas": (dense_and(lambda path, y: pd.Series(y).to_csv(path)), ".npy", labelled_by(".csv")),
    "a table of features": (table_and_labels, ".csv", labelled_by(".parquet")),
    "svmlight from 0": (lambda side, x, y: dump_svmlight_file(x, y, f"{side}.svm"), ".svm", {}),
    "svmlight from 1": (lambda side, x, y: dump_svmlight_file(x, y, f"{side}.txt", zero_based=False), ".txt", {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_records_that_the_model_had(read, form):
    write, suffix, settings = FORMS[form]
    for side, pair in SIDES.items():
        write(side, *pair)
    inputs, labels = read(dataset=f"train{suffix}", non_members=f"test{suffix}", **settings)
    assert scipy.sparse.issparse(inputs) == form.startswith(("sparse", "svmlight"))
    np.testing.assert_allclose(scipy.sparse.csr_matrix(inputs).toarray(), X)
    assert labels.tolist() == Y.astype(str).tolist()


@pytest.mark.parametrize("train", ["_train", ""])
def test_one_file_of_every_side_gives_each_its_own(read, train):
    others = {"x_test": X[300:], "y_test": Y[300:], "x_val": X[:9] + 1, "y_val": Y[:9]}
    np.savez("all.npz", **{f"x{train}": X[:300], f"y{train}": Y[:300]}, **others)
    np.testing.assert_array_equal(read(dataset="all.npz", non_members="all.npz")[0], X)


def test_a_file_keeps_its_gaps_and_takes_the_models_names_as_an_array_in_memory_does(read):
    named = pd.DataFrame(np.where(X > 2, np.nan, X)).add_prefix("f")
    np.savez("train.npz", x=named[:300], y=Y[:300])
    forest = RandomForestClassifier(3).fit(named[:300], Y[:300])
    inputs, _ = read(forest, InMemory(test=(named[300:].to_numpy(), Y[300:])), dataset="train.npz")
    pd.testing.assert_frame_equal(inputs, named)


def test_a_pair_of_paths_for_a_regressor(read):
    for side, (x, _) in SIDES.items():
        sparse_and_labels(side, x, x[:, 1] / 3)
    pairs = ((Path(f"{side}.npz"), f"{side}_y.npy") for side in SIDES)
    np.testing.assert_allclose(read(Ridge().fit(X, X[:, 1] / 3), InMemory(*pairs))[1], X[:, 1] / 3)


def with_a_title_above_its_labels(name):
    np.save(name, X[:7])
    Path("y.csv").write_text("Report\nlabel\n" + "1\n" * 7)


def damaged_sparse(name):
    np.savez(name, format="csr", shape=[2, 8], data=[1.0, 2.0], indices=[0, 10**8], indptr=[0, 1, 2])


@pytest.mark.parametrize(
    ("name", "write", "settings", "said"),
    [
        ("a.npy", lambda name: np.save(name, X), {}, "has no labels.*--train-labels"),
        ("a.npy", lambda name: np.save(name, X), {"label": "8"}, "has 8 columns"),
        ("a.npy", lambda name: np.save(name, X[:7]), {"train_labels": "y.npy"}, "7 records, but"),
        ("a.npy", with_a_title_above_its_labels, {"train_labels": "y.csv"}, "y.csv has 8 labels, for 7 records"),
        ("a.npy", lambda name: np.save(name, X[:, :5]), {"train_labels": "y.npy"}, "takes 8 features"),
        ("a.npy", lambda name: Path(name).write_text("1,2"), {}, "not a NumPy file"),
        ("a.npz", lambda name: np.savez(name, x=scipy.sparse.csr_matrix(X), y=Y), {}, "holds Python objects"),
        ("a.npz", lambda name: np.savez(name, x=X, y=Y), {"label": "paid"}, "no array 'paid'"),
        ("a.npz", lambda name: np.savez(name, x_val=X, y_val=Y, x_test=X, y_test=Y), {}, "none for train"),
        ("a.npz", damaged_sparse, {}, "sparse matrix that SciPy saved"),
        ("a.svm", lambda name: Path(name).write_text("1 3:1 2:x"), {}, "not an svmlight file"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(read, name, write, settings, said):
    np.save("y.npy", Y)
    write(name)
    with pytest.raises(InputError, match=said):
        read(given=InMemory(test=(X[:9, : 5 if "takes" in said else 8], Y[:9])), dataset=name, **settings)


def test_the_command_and_python_agree_on_sparse_records(cli):
    for side, pair in SIDES.items():
        sparse_and_labels(side, *pair)
    joblib.dump(forest := RandomForestClassifier(5, random_state=0).fit(*SIDES["train"]), "model.joblib")
    files = [part for side in SIDES for part in (f"--{side}", f"{side}.npz", f"--{side}-labels", f"{side}_y.npy")]
    done = cli("check", "model.joblib", *files, "--trust-pickle", "--shadows", 0, "--no-what-if", "--out", "out")
    assert done.code == 0, done.err
    pairs = ((scipy.sparse.csc_array(x), y) for x, y in SIDES.values())
    in_memory = shadowgraph.check(forest, *pairs, shadows=0, what_if=False).summary
    assert read_summary("out")["attacks"] == in_memory["attacks"]
    assert in_memory["quality"]["non_members"] == pytest.approx(forest.score(*SIDES["test"]))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["sparse", "x and y"])
def test_a_sweep_takes_them_too(cli, local_ray, form):
    write, suffix, settings = FORMS[form]
    for side, pair in SIDES.items():
        write(side, *pair)
    forest, options = RandomForestClassifier(10, random_state=0).fit(*SIDES["train"]), {"shadows": 4, **settings}
    options |= {"tries": {"max_depth": [2]}, "max_tpr": 0.6, "fpr": 0.1, "release": "answers"}
    found = shadowgraph.sweep(forest, f"train{suffix}", f"test{suffix}", **options)
    assert len(found["candidates"]) == 2
    assert found.model.score(*SIDES["test"]) > 0.7
    assert "<iframe" in found._repr_html_()

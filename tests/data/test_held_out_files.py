"""A fitted model gets from the user's files what its own `fit` got, or a message that names the cause."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from shadowgraph.data.features.expected import Expected
from shadowgraph.data.formats.in_memory import as_examples
from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.data.references.writing import keep
from shadowgraph.errors import InputError
from shadowgraph.inputs import Frame
from shadowgraph.storage.artifacts import Key
from tests.support import encode, photos

ROWS = np.arange(40)
PEOPLE = pd.DataFrame(
    {
        "Age": 20 + ROWS,
        "pay": np.where(ROWS % 7 == 3, np.nan, 1000.25 + 50 * ROWS),
        "job": np.array(["Private", "State", "Self"])[ROWS % 3],
        "zone": np.array(["01", "02"])[ROWS % 2],
        "member": ROWS % 4 == 0,
        "joined": pd.to_datetime([f"2024-01-{1 + row % 28:02d}" for row in ROWS]),
        "income": np.where(ROWS % 3 == 0, "high", "low"),
    }
)
FEATURES = PEOPLE.drop(columns="income")


def day_of(frame):
    return frame["joined"].dt.day.to_frame()


def expected_of(model, **known):
    def loss(examples):
        return log_loss(examples.labels, model.predict_proba(examples.inputs.as_array(())), labels=[0, 1])

    return Expected(list(model.feature_names_in_), classes=list(model.classes_), loss=loss, **known)


@pytest.fixture(scope="module")
def expected():
    steps = make_column_transformer(
        (SimpleImputer(), ["pay"]),
        ("passthrough", ["Age", "member"]),
        (OneHotEncoder(handle_unknown="ignore"), ["job", "zone"]),
        (FunctionTransformer(day_of), ["joined"]),
    )
    model = make_pipeline(steps, LogisticRegression(solver="liblinear")).fit(FEATURES[:30], PEOPLE.income[:30])
    return expected_of(model, categories={"job": ["Private", "Self", "State"], "zone": ["01", "02"]})


@pytest.fixture
def read(store, tmp_path):
    def read(train, test, expected=None, label="income", **settings):
        given = {"train.csv": train, "test.csv": test}
        for name, text in given.items():
            if isinstance(text, str):
                (tmp_path / name).write_text(text)
                given[name] = tmp_path / name
        settings = ReferenceSettings(dataset="given", label=label, **settings)
        return ingest(store, settings, train=given["train.csv"], test=given["test.csv"], expected=expected)

    return read


def in_order(reference):
    examples = reference.load().examples
    places = [(id_.startswith("test"), int(id_.split("/")[1])) for id_ in examples.ids]
    return examples.take(np.array(sorted(range(len(places)), key=places.__getitem__)))


def rows_of(examples):
    return [list(row) for row in zip(*examples.inputs.as_plain_columns().values(), strict=True)]


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


SAVED = {
    "plainly": csv,
    "as a frame": lambda frame: frame,
    "in Arrow": pa.Table.from_pandas,
    "as a pair": lambda frame: (frame.drop(columns="income"), list(frame.income)),
    "in Germany": lambda frame: csv(frame, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "in America": lambda frame: csv(frame, float_format="{:,.2f}".format, date_format="%m/%d/%Y"),
    "with an index and more": lambda frame: frame.iloc[:, ::-1].assign(x="y").rename(columns=str.upper).to_csv(),
    "as the census did": lambda frame: csv(frame.assign(income=frame.income + "."), na_rep="?").replace(",", ", "),
    "by a spreadsheet": lambda frame: csv(frame.assign(zone=frame.zone.astype(int))).replace("True", "TRUE"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_the_model_gets_what_its_fit_got(read, expected, saved):
    reference = read(SAVED[saved](PEOPLE[:30]), csv(PEOPLE[30:]), expected)
    examples = in_order(reference)
    pd.testing.assert_frame_equal(examples.inputs.as_array(()), FEATURES)
    assert [examples.class_names[label] for label in examples.labels] == list(PEOPLE.income)
    assert (reference.membership().member.sum(), reference.column_names) == (30, list(FEATURES))
    assert reference.artifact.folder == read(PEOPLE[:30], PEOPLE[30:], expected).artifact.folder


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (csv(PEOPLE[:30].drop(columns="pay")), "train.csv has no column 'pay', which the model needs"),
        (csv(PEOPLE[:30].drop(columns="income")), "train.csv has no column 'income'"),
        (csv(PEOPLE[:9], date_format="%d/%m/%Y"), "'02/01/2024'.* the day or the month"),
        (csv(PEOPLE[:30]).replace("\n22,", "\n22 yrs,"), "train.csv: row 3 of 'Age' holds '22 yrs'"),
        (csv(PEOPLE[:30]).replace("\n22,", "\n,"), "train.csv: row 3 has no value for 'Age'"),
        (csv(PEOPLE[:30]).replace(",low", ",", 1), "row 2 has no value for 'income'"),
        (csv(PEOPLE[:30]).replace(",low", ",NA", 1), "row 2 has no label"),
        (csv(PEOPLE[:30]).replace(",low", ",poor"), "row 2 has label 'poor'"),
        (csv(PEOPLE[:30]).replace("\n22,", "\ninf,"), "train.csv: row 3 has an infinite value for 'Age'"),
        (csv(PEOPLE[:30].assign(joined=45300)), "train.csv: row 1 of 'joined' holds '45300', which is not a date"),
        (csv(PEOPLE), "leaves no non-member"),
    ],
    ids=range(11),
)
def test_a_fault_is_named(read, expected, train, message):
    with pytest.raises(InputError, match=message):
        read(train, csv(PEOPLE[30:]), expected)


@pytest.mark.parametrize(
    ("cells", "known", "values"),
    [
        (["a", "?", "b"], [" a", " ?"], [" a", " ?", "b"]),
        ([" a", " ?", " b"], ["a", "b", np.nan], ["a", None, "b"]),
        (["a", "", "b"], ["?", "a", "b"], ["a", "?", "b"]),
        (["1", "2.0", "3"], ["1", "2"], ["1", "2", "3"]),
        (["1", "2", "3"], [1, 2], [1, 2, 3]),
        (["NA", "EU", "None"], ["EU", "NA"], ["NA", "EU", None]),
        (["O\u2019Hara", "a\u2013b", "A-B"], ["O'Hara", "a-b"], ["O'Hara", "a-b", "a-b"]),
        (["yes", "no", "no"], [False, True], [True, False, False]),
    ],
)
def test_cells_are_spelled_as_the_model_knows_them(read, cells, known, values):
    train = "x,income\n" + "".join(f"{cell},{row % 2}\n" for row, cell in enumerate(cells))
    inputs = in_order(read(train, None, Expected(["x"], categories={"x": known}))).inputs
    assert inputs.as_plain_columns()["x"].tolist() == values


def test_values_that_the_model_never_saw_are_not_passed_in_silence(read):
    with pytest.raises(InputError, match=r"none of the values in 'sex'.* 'M'.* 'Male'"):
        read("sex,income\nM,0\n", "sex,income\nF,1\n", Expected(["sex"], categories={"sex": ["Male", "Female"]}))


def test_a_value_under_another_name_is_not_passed_in_silence(read):
    train = csv(PEOPLE[["job", "income"]].replace("Self", "Own account"))
    with pytest.raises(InputError, match=r"'Own account'.* 'Self'"):
        read(train, None, Expected(["job"], categories={"job": ["Private", "Self", "State"]}))


@pytest.mark.parametrize("saved", [csv, lambda frame: frame.astype({"x": "category"})])
def test_a_new_value_in_the_test_file_does_not_shift_the_codes_of_categories(read, saved):
    def loss(examples):
        return float(np.mean(examples.inputs.frame.x.cat.codes != examples.labels))

    train, test = pd.DataFrame({"x": ["b", "c"], "income": [0, 1]}), pd.DataFrame({"x": ["a"], "income": [1]})
    column = in_order(read(saved(train), saved(test), Expected(["x"], loss=loss))).inputs.frame.x
    assert list(column.cat.codes) == [0, 1, 2]


def test_the_models_loss_shows_that_it_was_fitted_with_spaces(read):
    frame = pd.DataFrame({"job": " " + PEOPLE.job, "n": ROWS.astype(str), "income": PEOPLE.income})
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["job"])), LogisticRegression()
    )
    expected = expected_of(model.fit(frame[["job", "n"]], frame.income))
    assert list(in_order(read(csv(frame[:30]), csv(frame[30:]), expected)).inputs.frame.job) == list(frame.job)


def test_both_files_get_one_list_of_categories_in_the_models_order(read):
    expected = Expected(["x"], categories={"x": ["c", "b"]}, category_columns=["x"])
    column = in_order(read("x,income\nb,0\nc,1\n", "x,income\na,1\n", expected)).inputs.frame.x
    assert (list(column), list(column.cat.categories)) == (["b", "c", "a"], ["c", "b", "a"])


@pytest.mark.parametrize(
    ("labels", "classes", "names", "positions"),
    [
        (["yes", "no", "yes."], ["0", "1"], ["no", "yes"], [1, 0, 1]),
        (["2", "1", "2"], ["0", "1"], ["1", "2"], [1, 0, 1]),
        (["2", "1", "1"], ["1.0", "2.0"], ["1.0", "2.0"], [1, 0, 0]),
        (["b", "c", "a"], ["c", "b"], ["c", "b", "a"], [1, 0, 2]),
        (["TRUE", "FALSE", "TRUE"], ["False", "True"], ["False", "True"], [1, 0, 1]),
    ],
)
def test_labels_follow_the_models_classes(read, labels, classes, names, positions):
    files = "x,income\n1,{}\n2,{}\n|x,income\n3,{}\n".format(*labels).split("|")
    examples = in_order(read(*files, Expected(classes=classes)))
    assert (examples.class_names, examples.labels.tolist()) == (names, positions)


def test_a_file_with_no_header_is_told_to_have_one(read):
    with pytest.raises(InputError, match=r"no column 'income'.* first row must name"):
        read("1, a, no\n2, b, yes\n", "3, a, yes.\n", Expected(["n", "x"], classes=["no", "yes"]))


def test_a_row_in_both_files_is_no_non_member(read):
    reference = read("key,x,income\na,1,0\nb,2,1\n", "x,income,key\n2.0,1,b\n3,0,c\n", id="key")
    assert (reference.in_both, reference.load().examples.ids) == (1, ["a", "b", "c", "test/b"])
    assert reference.membership().known.tolist() == [True, True, True, False]
    with pytest.raises(InputError, match="id 'a' names both"):
        read("key,x,income\na,1,0\n", "key,x,income\na,2,1\n", id="key")


def test_a_model_without_names_gets_an_array_in_the_training_files_order(read):
    files = "id,b,a,income\n7,1,,0\n", "a,b,income\n4,3,1\n"
    np.testing.assert_array_equal(
        in_order(read(*files, Expected(feature_count=2))).inputs.values, [[1, np.nan], [3, 4]]
    )
    with pytest.raises(InputError, match=r"takes 1 features.*: b, a"):
        read(*files, Expected(feature_count=1))


def test_a_sparse_matrix_stays_sparse(read):
    matrix = scipy.sparse.coo_array(([1.5, 2, 3], ([0, 2, 2], [5, 0, 999_999])), shape=(3, 10**6)).tocsr()
    inputs = in_order(read((matrix[:2], [0, 1]), (matrix[2:], [1]))).inputs
    assert (inputs.as_array(()).format, (inputs.as_array(()) != matrix).nnz) == ("csr", 0)
    assert inputs.rough_features().sum(axis=1).tolist() == [1.5, 0, 5]


def test_a_text_model_gets_the_lone_text_column_as_written(read):
    reference = read("n,query,income\n1, Hi ,0\n2,None,1\n", (["Bye"], [1]), Expected(texts=True))
    assert in_order(reference).inputs.as_array(()).tolist() == [" Hi ", "None", "Bye"]


def test_two_folders_of_images(read, tmp_path):
    names = ["a/cat/1.png", "a/dog/1.png", "b/cat/1.png", "b/dog/1.png"]
    for name, photo in zip(names, photos(4), strict=True):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(encode(photo))
    expected = Expected(images=True, classes=["dog", "cat"])
    examples = read(tmp_path / "a", tmp_path / "b", expected, label=None).load().examples
    assert (examples.ids[0], examples.labels.tolist()) == ("test/cat/1.png", [1, 0, 1, 0])


def test_a_config_names_non_members_and_a_regression(store, tmp_path):
    (tmp_path / "a.csv").write_text("Rooms;Town;price\n1,5;Oslo;1,250\n2;;-1\n")
    (tmp_path / "b.csv").write_text("Rooms,Town,price\n3,Rome,7.5\n")
    settings = {"dataset": str(tmp_path / "a.csv"), "label": "price", "task": "regression"}
    alone = ingest(store, ReferenceSettings(**settings))
    both = ingest(store, ReferenceSettings(**settings, non_members=str(tmp_path / "b.csv")))
    assert (alone.task, alone.class_names, alone.load().examples.labels.tolist()) == ("regression", [], [1.25, -1])
    assert rows_of(in_order(both)) == [[1.5, "Oslo"], [2, None], [3, "Rome"]]
    assert (both.column_names, both.membership().member.tolist()) == (["Rooms", "Town"], [False, True, True])


def test_a_dataset_of_mixed_columns_has_the_types_that_pandas_gives(store, tmp_path):
    people = PEOPLE.rename(columns={"member": "Paid"}).drop(columns="zone")
    (tmp_path / "data").mkdir()
    for name, rows in {"a": people[:3], "b": people[3:9]}.items():
        rows.to_csv(tmp_path / f"data/{name}.csv", index=False)
    reference = ingest(store, ReferenceSettings(dataset=str(tmp_path / "data"), label="income"))
    whole = pd.concat([pd.read_csv(tmp_path / f"data/{name}.csv") for name in "ab"], ignore_index=True)
    pd.testing.assert_frame_equal(reference.load().examples.inputs.frame, whole.drop(columns="income"))


def test_every_type_of_column_survives_the_store(store):
    frame = pd.DataFrame(
        {
            "id": pd.array([1, None, 2**60 + 1], "Int64"),
            "label": pd.Categorical(["b", None, "a"], ["z", "b", "a"], ordered=True),
            "member": pd.array([True, None, False], "boolean"),
            "digest": np.array([1, 2, np.nan], np.float32),
            "codes": pd.Categorical([3, 1, 3]),
            "bands": pd.cut([1, 5, 9], [0, 4, 10]),
            "text": ["a", None, "c"],
            "string": pd.array(["a", None, "c"], "string"),
            "none": pd.Series(["a", None, "c"], dtype=object),
            "nan": pd.Series([True, np.nan, False], dtype=object),
            "mixed": pd.Series([1, "1", None], dtype=object),
            "when": pd.to_datetime(["2024-01-01", None, "2024-06-01"]).as_unit("s").tz_localize("Europe/Oslo"),
            "day": [datetime.date(2024, 1, 1), None, datetime.date(2024, 1, 2)],
            "long": pd.to_timedelta([1, 2, None], unit="D"),
            "arrow": pd.array([1, None, 3], "int32[pyarrow]"),
            "empty": pd.Series([None] * 3, dtype=object),
            7: np.array([1, 2, 3], np.uint8),
        }
    )
    inputs = keep(store, Key("datasets", {}), as_examples(frame, [0, 1, 0], None, None)).load().examples.inputs
    pd.testing.assert_frame_equal(inputs.as_array(()), frame, check_exact=True)
    assert np.isfinite(inputs.rough_features()).all()
    sent = inputs.as_plain_columns()
    assert (sent["codes"].dtype, sent["day"].tolist()) == (np.int64, ["2024-01-01", None, "2024-01-02"])


def test_a_frame_of_numbers_stays_numbers_and_keeps_its_names(store):
    examples = as_examples(PEOPLE[["Age"]], PEOPLE.Age / 2, None, None, "regression")
    reference = keep(store, Key("datasets", {}), examples)
    assert (reference.kind, reference.column_names, reference.task) == ("numbers", ["Age"], "regression")


def test_the_control_sees_a_column_of_text():
    features = Frame(PEOPLE[["job"]]).rough_features()
    assert (features[0] == features[3]).all() and (features[0] != features[1]).any()

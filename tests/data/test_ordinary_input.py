"""Predictions and datasets as people have them give the result of tidy ones, or a message whose advice works."""

import gzip
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from sklearn.tree import DecisionTreeClassifier

import shadowgraph
from shadowgraph.data.formats.in_memory import as_examples, as_table
from shadowgraph.data.formats.table_files import parse_table
from shadowgraph.data.outputs.predictions import from_table
from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from tests.support import encode, photos

ROWS = np.arange(28)
LABELS, MEMBER, NAMES = ROWS % 3, ROWS % 2 == 0, np.array(["cat", "dog", "emu"])
# In 64ths, which every float type holds exactly.
TRUE = (np.random.default_rng(0).integers(2, 16, 28) * 2 + 28 * MEMBER) / 64
OUTPUTS = np.where(np.eye(3)[LABELS], TRUE[:, None], (1 - TRUE[:, None]) / 2)
CHOSEN = OUTPUTS.argmax(axis=1)
PLAIN = {"id": ROWS, "label": LABELS, "prediction": OUTPUTS, "member": MEMBER}


def losses(target, **options):
    return shadowgraph.score(target, what_if=False, **options).table.select(["id", "label", "score_loss"]).to_pydict()


def as_csv(table):
    cells = {name: list(map(str, values)) if np.ndim(values) == 2 else values for name, values in table.items()}
    return pd.DataFrame(cells).to_csv(index=False)


def read(table, classes=None):
    """From Python, and from a CSV file, which must agree."""
    tables = as_table(table, "t"), parse_table(as_csv(table).encode(), "t.csv")
    one, other = (from_table(each, "t", classes) for each in tables)
    assert seen(one) == seen(other)
    return one


def seen(table):
    model = table.predictions
    return (
        model.ids,
        model.labels.tolist(),
        model.outputs_NC.tolist(),
        table.membership and table.membership.member.tolist(),
    )


def without(table, *names):
    return {name: values for name, values in table.items() if name not in names}


@pytest.mark.parametrize("form", ["arrays", "csv", "columns"])
def test_one_hot_labels_give_the_figures_of_integer_labels(tmp_path, form):
    target = PLAIN | {"label": np.eye(3)[LABELS]}
    if form == "columns":
        target = without(PLAIN, "label") | {f"label_{c}": (c == LABELS).astype(int) for c in range(3)}
    if form != "arrays":
        (tmp_path / "t.csv.gz").write_bytes(gzip.compress(as_csv(target).encode()))
        target = tmp_path / "t.csv.gz"
    assert losses(target) == losses(PLAIN)


def batches(values):
    return list(torch.tensor(values).split(8))


@pytest.mark.parametrize(
    "changes",
    [
        {"prediction": torch.tensor(OUTPUTS, requires_grad=True), "id": torch.tensor(ROWS)},
        {"prediction": torch.tensor(OUTPUTS, dtype=torch.bfloat16), "member": torch.tensor(MEMBER).half()},
        {"prediction": OUTPUTS.astype(">f2"), "label": LABELS.astype(np.uint8), "id": ROWS.astype("S")},
        {"prediction": OUTPUTS[:, None], "label": LABELS[:, None], "member": MEMBER[:, None], "id": ROWS[:, None]},
        {"prediction": OUTPUTS[None], "label": NAMES[LABELS].astype("S")},
        {"prediction": list(torch.tensor(OUTPUTS, requires_grad=True)), "label": list(torch.tensor(LABELS))},
        {"prediction": batches(OUTPUTS), "label": batches(LABELS), "member": batches(MEMBER)},
        {"prediction": pd.Series(list(OUTPUTS)), "label": pd.Categorical(NAMES[LABELS])},
        {"label": LABELS - 1},
        {"label": 10.0 * LABELS + 10},
    ],
    ids=["gradient", "bf16", "dtypes", "axes", "bytes", "rows", "batches", "pandas", "from-minus-1", "tens"],
)
def test_arrays_as_a_training_loop_leaves_them(changes):
    assert seen(from_table(as_table(PLAIN | changes, "t"), "t")) == seen(read(PLAIN))


def test_a_data_frame_whose_cells_are_tensors_or_nested_rows():
    frame = pd.DataFrame(PLAIN | {"prediction": OUTPUTS[:, None].tolist()})
    with_tensors = frame.assign(label=pd.Series(list(torch.tensor(LABELS)), dtype=object))
    assert losses(frame) == losses(with_tensors) == losses(PLAIN)


@pytest.mark.parametrize(
    "labels", [np.eye(3)[LABELS], torch.tensor(LABELS)[:, None], LABELS - 1, 10 * LABELS + 10], ids=range(4)
)
def test_labels_to_train_on_in_any_coding(labels):
    examples = as_examples(torch.tensor(OUTPUTS, dtype=torch.bfloat16, requires_grad=True), labels, None, None)
    assert (examples.labels.tolist(), len(examples.class_names)) == (LABELS.tolist(), 3)
    np.testing.assert_array_equal(examples.inputs.as_array((3,)), OUTPUTS)


def test_shadows_of_coded_labels_line_up_with_their_target(local_ray):
    labels = 2 * LABELS + 1
    shadows = shadowgraph.train_shadows(DecisionTreeClassifier(), torch.tensor(OUTPUTS), labels, count=2)
    summary = shadowgraph.score(PLAIN | {"label": labels}, shadows, what_if=False).summary
    assert ([row["name"] for row in summary["by_class"]], summary["shadows"]) == (["1", "3", "5"], 2)


@pytest.mark.parametrize(
    ("label", "prediction"),
    [(LABELS, CHOSEN), (NAMES[LABELS], NAMES[CHOSEN]), (NAMES[LABELS], CHOSEN), (LABELS + 1, CHOSEN + 1.0)],
)
def test_a_column_of_predicted_classes_is_label_only_outputs(label, prediction):
    one_hot = read(PLAIN | {"prediction": np.eye(3)[CHOSEN]})
    assert seen(read(PLAIN | {"label": label, "prediction": prediction})) == seen(one_hot)


@pytest.mark.parametrize("names", [np.arange(4), np.array(["cat", "cow", "dog", "emu"])])
@pytest.mark.parametrize("told_by", ["member", "classes", "columns"])
def test_a_class_that_the_model_never_saw_has_probability_0(names, told_by):
    labels, own = np.array([0, 2, 3])[LABELS], names[[0, 2, 3]]
    labels[1] = 1
    table = PLAIN | {"label": names[labels]}
    if told_by != "member":
        table = without(table, "member")
        with pytest.raises(shadowgraph.InputError, match=r"name the columns.* or list only those classes"):
            read(table)
    if told_by == "columns":
        table = without(table, "prediction") | {f"prediction_{name}": OUTPUTS[:, c] for c, name in enumerate(own)}
    found = read(table, list(map(str, own)) if told_by == "classes" else None)
    assert (found.class_names, found.predictions.labels.tolist()) == (list(map(str, names)), labels.tolist())
    np.testing.assert_array_equal(found.predictions.outputs_NC, np.insert(OUTPUTS, 1, 0, axis=1))


def test_a_target_gains_the_classes_that_only_a_shadow_or_the_reference_has():
    wide, names = np.insert(OUTPUTS, 1, 0, axis=1), ["cat", "cow", "dog", "emu"]
    target = read(PLAIN | {"label": NAMES[LABELS]})
    shadow = read(PLAIN | {"label": np.r_[["cow"], NAMES[LABELS[1:]]], "prediction": wide}, target.class_names)
    for widened in (
        target.in_order_of(names),
        target.with_classes_of(shadow),
        read(PLAIN | {"label": NAMES[LABELS]}, names),
    ):
        assert widened.class_names == names
        np.testing.assert_array_equal(widened.predictions.outputs_NC, wide)
    for table, others in ((read(PLAIN), names), (shadow, target.class_names)):
        with pytest.raises(shadowgraph.InputError, match="can't be lined up"):
            table.in_order_of(others)


def test_outputs_alone_get_row_numbers_and_their_own_classes():
    text = pd.DataFrame(OUTPUTS).add_prefix("prediction_").to_csv()
    table = from_table(parse_table(text.encode(), "t.csv"), "t.csv", needs_ids=False)
    assert (seen(table), table.labelled) == ((list(map(str, ROWS)), CHOSEN.tolist(), OUTPUTS.tolist(), None), False)
    with pytest.raises(shadowgraph.InputError, match="no 'id' column"):
        from_table(parse_table(text.encode(), "t.csv"), "t.csv")


@pytest.mark.parametrize(
    ("table", "classes", "message"),
    [
        (PLAIN | {"label": OUTPUTS}, None, "not a single 1 among zeros"),
        (PLAIN | {"label": LABELS + 1}, None, "offset of one"),
        (PLAIN | {"label": np.where(LABELS == 2, 99, LABELS), "prediction": np.eye(3)[LABELS % 2]}, ["a", "b"], "99"),
        (PLAIN | {"label": np.where(ROWS == 1, -1, LABELS)}, None, "label -1"),
        (PLAIN | {"label": np.where(ROWS == 0, "cow", NAMES[LABELS])}, list(NAMES), "label 'cow'"),
        (PLAIN | {"label": np.where(ROWS == 1, "dog.", NAMES[LABELS])}, None, r"both 'dog' and 'dog\.'"),
        (PLAIN | {"label": LABELS % 2, "prediction": (100 * TRUE).round()}, None, "neither a probability"),
        (PLAIN | {"prediction": NAMES[CHOSEN]}, None, "neither a probability"),
        (without(PLAIN, "label") | {"y_true": LABELS}, None, "no 'label' column, but has 'y_true'"),
    ],
)
def test_what_would_be_a_guess_is_refused(table, classes, message):
    with pytest.raises(shadowgraph.InputError, match=message):
        read(table, classes)


def test_a_shadows_labels_may_be_spelt_otherwise():
    shadow = PLAIN | {"label": np.array(["cat.", " Dog", "emu"])[LABELS], "prediction": np.eye(3)[LABELS]}
    assert shadowgraph.score(PLAIN | {"label": NAMES[LABELS]}, [shadow], what_if=False).summary["shadows"] == 1


@pytest.fixture
def dataset(store, tmp_path):
    def ingested(files, **settings):
        (tmp_path / "data").mkdir(exist_ok=True)
        for name, data in files.items():
            if isinstance(data, pa.Table):
                pq.write_table(data, tmp_path / "data" / name)
            else:
                (tmp_path / "data" / name).write_bytes(data)
        return ingest(store, ReferenceSettings(dataset=str(tmp_path / "data"), **settings))

    return ingested


def test_a_label_with_a_full_stop_is_not_a_new_class(dataset):
    files = {"train.csv": b"x,label\n1,no\n2,yes\n", "test.csv.gz": gzip.compress(b"x,label\n3,yes.\n")}
    with pytest.raises(shadowgraph.InputError, match=r"both 'yes' and 'yes\.'"):
        dataset(files)
    examples = dataset(files, classes="no,yes").load().examples
    assert (examples.ids, examples.labels.tolist()) == (["test/0", "train/0", "train/1"], [1, 0, 1])


@pytest.mark.parametrize(
    "cells",
    [("36,409.67", "1,200"), ("36.409,67", "1.200"), ("36\u202f409,67", "1 200"), ("36'409.67", "1200")],
)
def test_thousands_marks(dataset, cells):
    reference = dataset({"a.csv": 'x,label\n"{}",0\n"{}",1\n'.format(*cells).encode()})
    assert reference.load().examples.inputs.as_array((1,)).tolist() == [[36409.67], [1200]]


def test_a_garbled_number_does_not_make_its_column_text(dataset):
    with pytest.raises(shadowgraph.InputError, match=r"'1,2\.3', which is not a number"):
        dataset({"a.csv": b'age,label\n3,0\n"1,2.3",1\n'})


def test_images_that_share_a_file_name_get_distinct_ids(dataset):
    cells = [{"bytes": encode(photo), "path": "1.png"} for photo in photos(2)]
    files = {f"{split}.parquet": pa.table({"image": [cells[n]], "label": [n]}) for n, split in enumerate(["a", "b"])}
    assert dataset(files).load().examples.ids == ["a/0", "b/0"]


@pytest.mark.parametrize("names", [None, ["bad", "good"]])
def test_a_named_text_column_and_withheld_labels(dataset, names):
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": names}}}})}
    files = {
        "train.parquet": pa.table({"sentence": ["dull", "fun"], "idx": [0, 1], "label": [0, 1]}, metadata=metadata),
        "test.parquet": pa.table({"sentence": ["long"], "idx": [0], "label": [-1]}, metadata=metadata),
    }
    assert dataset(files).column_names == ["sentence", "idx"]
    reference = dataset(files, text="Sentence")
    assert (reference.load().examples.inputs.as_array(()).tolist(), reference.unlabelled) == (["dull", "fun"], 1)


def test_labels_of_minus_1_and_1_are_two_classes(dataset):
    reference = dataset({"a.csv": b"x,label\n1,-1\n2,1\n"})
    assert (reference.class_names, reference.load().examples.labels.tolist()) == (["-1", "1"], [0, 1])


def test_a_table_is_read_without_importing_the_experiments(tmp_path):
    (tmp_path / "a.csv").write_text("x,label\n1,0\n")
    code = (
        "import sys; from shadowgraph.data.references import pipeline\n"
        "part = pipeline.read_dataset(sys.argv[1]).examples\n"
        "print(list(part.ids), 'shadowgraph.experiments' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).strip() == "['a/0'] False"

"""One pipeline reads every form of records, with whatever kind of label it is handed."""

import numpy as np
import pandas as pd
import pytest

from shadowgraph.data.labels.kinds import LabelKind
from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.data.tabular import columns
from shadowgraph.data.tabular.named_columns import Sheet, usual_frame
from shadowgraph.errors import InputError


class Survival(LabelKind):
    task = "survival"
    column_count = None
    is_numeric = True

    def read(self, table, where):
        if table.num_columns == 1:
            return columns.vectors(table, table.column_names[0], where).tolist()
        return columns.numbers(table, table.column_names, where).tolist()


TABLE = pd.DataFrame({"x": [0.5, 1.5, 2.5], "days": [1.25, 30, 7], "died": [1, 0, 1]})
LABELS = ["days", "died"]


@pytest.mark.parametrize("form", ["dataset", "file", "frame", "pair", "arrays"])
def test_a_new_kind_of_label_needs_no_change_to_the_pipeline(store, tmp_path, form):
    TABLE.to_csv(path := tmp_path / "a.csv", index=False, sep=";", decimal=",")
    pair = TABLE[["x"]], TABLE[LABELS]
    train = {"file": path, "frame": TABLE, "pair": pair, "arrays": tuple(each.to_numpy() for each in pair)}.get(form)
    reference = ingest(store, ReferenceSettings(dataset=str(path), label=LABELS), label_kind=Survival(), train=train)
    examples = reference.load().examples
    assert (reference.task, examples.labels.tolist()) == ("survival", TABLE[LABELS].to_numpy().tolist())
    assert examples.inputs.as_array(()).tolist() == [[0.5], [1.5], [2.5]]


@pytest.mark.parametrize("train", [TABLE, TABLE.to_numpy()], ids=["frame", "array"])
def test_without_a_label_every_column_is_an_input(store, train):
    examples = ingest(store, ReferenceSettings(dataset="given"), label_kind=Survival(), train=train).load().examples
    np.testing.assert_array_equal(examples.inputs.as_array(()), TABLE)


def test_one_file_read_for_two_tasks_is_two_references(store, tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    settings = ReferenceSettings(dataset=str(tmp_path / "a.csv"), label="died")
    assert [ingest(store, settings, label_kind=kind).task for kind in (None, Survival())] == [
        "classification",
        "survival",
    ]


def test_a_task_of_one_label_refuses_two(store):
    with pytest.raises(InputError, match="has one label, but `label` names days, died"):
        ingest(store, ReferenceSettings(dataset="given", label=LABELS), train=TABLE)


def test_a_datasets_files_may_order_their_columns_differently(store, tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "a.csv").write_text("label,x,y\n0,1,2\n")
    (folder / "b.csv").write_text("Y,label,X\n4,1,3\n")
    assert ingest(store, ReferenceSettings(dataset=str(folder))).load().examples.inputs.values.tolist() == [
        [1, 2],
        [3, 4],
    ]


@pytest.mark.parametrize("last", ["7", "7.5", "", "NA", "seven", "true", "1e3", "inf"])
@pytest.mark.parametrize("first", ["1", "1.0", "0.25", "", "one", "False"])
def test_a_late_cell_counts_toward_its_columns_type_as_it_does_in_pandas(tmp_path, first, last):
    (path := tmp_path / "a.csv").write_text("x,y\n" + f"{first},0\n" * 40 + f"{last},0\n")
    found = usual_frame([Sheet.of_file(path.read_bytes(), "a.csv")])
    pd.testing.assert_frame_equal(found, pd.read_csv(path))


@pytest.mark.parametrize(
    ("first", "has_test", "key", "content"),
    [
        ("x", False, "aa115c6d3da4", "325f70b366b0"),
        ("x", True, "ecb80717c469", "6cc6f1fcb125"),
        ("text", False, "aae231eaf855", "dc29fae2da4f"),
        ("text", True, "ffd2c3dab2f8", "fc32208f2291"),
    ],
)
def test_keys_and_content_digests_are_those_that_stores_hold(store, tmp_path, first, has_test, key, content):
    """Shadows are found by these."""
    cell = "hi" if first == "text" else 1.5
    (tmp_path / "a.csv").write_text(f"id,{first},member,label\nb,{cell},1,no\na, 2,0,yes\n")
    (tmp_path / "b.csv").write_text(f"{first},label\n3,no\n")
    test = str(tmp_path / "b.csv") if has_test else None
    reference = ingest(store, ReferenceSettings(dataset=str(tmp_path / "a.csv"), non_members=test))
    assert (reference.artifact.folder.rpartition("/")[2][:12], reference.content_digest[:12]) == (key, content)

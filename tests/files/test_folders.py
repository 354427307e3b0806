"""The files that are released beside a model."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from shadowgraph.files import inspect_file
from shadowgraph.models.trained.folder_files import other_files
from shadowgraph.models.trained.loading import from_location
from shadowgraph.models.trained.model import Contents, Loading
from tests.checks.mlflow_support import in_mlflow
from tests.files.support import QUANTITIES, customers, examples_of, inspected
from tests.tiny_transformers import WORDS, fine_tune, save_bert

FRAME, LABELS, _ = customers(400)
TRAIN = FRAME[:300].assign(label=LABELS[:300])
TEXTS = [" ".join(each) for each in np.random.default_rng(0).choice(WORDS, (40, 10))]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def searched(is_network=True):
    contents = Contents({}, is_network, other_files=other_files(Path.cwd(), []))
    examples = examples_of(FRAME, LABELS)
    examples = type(examples)(**vars(examples) | {"column_names": list(FRAME)})
    return inspect_file(contents, examples, np.arange(400) < 300)


@pytest.mark.parametrize(
    ("name", "write", "people"),
    [
        ("train.csv", TRAIN.to_csv, 300),
        ("train.csv.gz", TRAIN.to_csv, 300),
        ("two.csv", TRAIN[:2][TRAIN.columns[::-1]].to_csv, 2),
        ("train.parquet", TRAIN.to_parquet, 300),
        ("train.json", TRAIN.to_json, 300),
        ("train.jsonl", lambda name: TRAIN.to_json(name, orient="records", lines=True), 300),
        ("train.npy", lambda name: np.save(name, TRAIN[QUANTITIES].to_numpy()), 300),
        ("rows.py", lambda name: Path(name).write_text("\n".join(map(str, TRAIN[QUANTITIES].values.tolist()))), 300),
    ],
)
def test_records_are_found_in_each_format(name, write, people):
    write(name)
    found = searched()
    assert ({each.where for each in found.stored}, found.people, found.unread_files) == ({name}, people, [])
    assert "out of the model's folder" in found.stored[0].remedy


def test_what_cannot_be_searched_is_not_inspected_and_a_small_table_is_no_obstacle():
    Path("train.pkl").write_bytes(pickle.dumps(TRAIN))
    Path("damaged.parquet").write_bytes(b"PAR1")
    np.log1p(TRAIN[QUANTITIES]).to_csv("in another form.csv", index=False)
    pd.DataFrame({"feature": QUANTITIES, "gain": range(5)}).to_csv("importance.csv")
    found = searched()
    assert (found.stored, found.unread_files) == ([], ["damaged.parquet", "in another form.csv", "train.pkl"])
    assert "can't search damaged.parquet" in found.why_unread()


def test_mlflows_extra_files_are_searched_and_its_own_are_no_obstacle():
    rows = FRAME[QUANTITIES]
    model = LogisticRegression(solver="liblinear").fit(rows[:300], LABELS[:300])

    def found(name, **how):
        path = in_mlflow("sklearn", model, name, signature=False, **how)
        found = inspected(from_location(path, Loading())[0].contents(), rows, LABELS, 300)
        return {each.where for each in found.stored}, found.why_unread()

    TRAIN.to_csv("train.csv", index=False)
    Path("helper.py").write_text("def twice(x):\n    return 2 * x\n")
    assert found("plain", code_paths=["helper.py"], input_example=rows[:3] + 0.5) == (set(), None)
    assert found("extra", extra_files=["train.csv"]) == ({"extra_files/train.csv"}, None)


def test_a_hugging_face_folders_stray_files_are_searched():
    def found():
        contents = from_location("tuned", Loading())[0].contents()
        found = inspected(contents, TEXTS, np.arange(40) % 2, 30)
        return {each.where: each.people for each in found.stored}, found.unread_files

    model, _ = fine_tune(save_bert("base"), "tuned", TEXTS[:4], [0, 1, 0, 1])
    model.save_pretrained("tuned/checkpoint-1")
    Path("tuned/README.md").write_text("A classifier of made-up words.")
    assert found() == ({}, [])
    Path("tuned/README.md").write_text(f"Try it on this: '{TEXTS[0]}'.")
    Path("tuned/train.jsonl").write_text("\n".join(json.dumps({"text": each}) for each in TEXTS[:30]))
    Path("tuned/data.arrow").write_bytes(bytes(range(256)))
    assert found() == ({"README.md": 1, "train.jsonl": 30}, ["data.arrow"])

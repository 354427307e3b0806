import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from shadowgraph.experiments.invert import file_stems
from tests.experiments.support import ACCESSORIES, write_punks
from tests.support import REAL_DATA, needs_real_data, photos, read_columns, read_summary, write_dataset


@pytest.fixture
def punks(tmp_path):
    return write_punks(tmp_path / "punks")


def test_black_hair_is_learned_from_the_alpha_channel_and_a_record_is_looked_up(cli, punks):
    arguments = "fit", punks, "--recipe", "dense", "--label", " wild  HAIR", "--out", "out"
    assert cli(*arguments).code == 0
    summary, table = read_summary("out"), read_columns("out/predictions.parquet")
    assert (summary["classes"], summary["test_accuracy"]) == (["none", "Wild Hair"], 1)
    assert sorted(table["id"][~table["member"]].astype(int)) == list(range(180, 200))
    assert summary["baseline_accuracy"] == (table["label"][~table["member"]] == 0).mean() < 0.9
    assert summary["saliency_in_top_tenth"]["Wild Hair"] > 0.4
    assert {"grid.png", "saliency.png", "report.html"} <= {path.name for path in Path("out").iterdir()}

    again = cli(*arguments, "--id", 185)
    assert "trains on" not in again.err
    name = summary["classes"][table["label"][table["id"] == "185"][0]]
    assert f"Record 185 (test): predicted {name!r}" in again.out
    assert "has no record '200'" in cli(*arguments, "--id", 200).err


@pytest.mark.parametrize(
    ("label", "classes"),
    [
        ("Type", ["Ape", "Female", "Male"]),
        ("count", ["0", "1", "2", "3"]),
        ("pipe, ape, none", ["none", "Pipe", "Ape"]),
    ],
)
def test_a_label_is_a_column_or_any_types_and_accessories(cli, punks, label, classes):
    assert cli("fit", punks, "--recipe", "dense", "--label", label, "--epochs", 1, "--out", "out").code == 0
    assert read_summary("out")["classes"] == classes


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--label", "Wild Hare"], "Did you mean 'Wild Hair'?"),
        (["--option", "cells=3"], "takes no options"),
        (["--recipe", "bilstm"], "is for texts"),
        (["--recipe", "bilstm", "--option", "cell=3"], "Did you mean 'cells'?"),
        (["--recipe", "bilstm", "--option", "bidirectional=no"], "takes a value like true"),
        (["--out", "punks/out"], "inside the dataset"),
        (["--out", "theirs"], "was not written by this command"),
        (["--test-share", 1], "test_share"),
    ],
)
def test_bad_input_is_refused_before_training(cli, punks, more, message):
    Path("theirs").mkdir()
    Path("theirs/summary.json").write_text("{}")
    done = cli("fit", punks, "--recipe", "dense", "--out", "out", *more)
    assert (done.code, "trains on" in done.err) == (2, False)
    assert message in done.err


def test_a_standard_split_is_used_and_a_random_one_keeps_copies_together(cli, tmp_path):
    pictures = photos(30, side=8)
    write_dataset(tmp_path / "data/train-0.parquet", pictures * 2, [0, 1] * 30)
    write_dataset(tmp_path / "data/test-0.parquet", photos(10, 1, side=8), [0, 1] * 5, list("abcdefghij"))
    for more, seen, records in (([], 0, 10), (["--test-share", 0.5], 0, None)):
        assert cli("fit", "data", "--recipe", "two-layer", "--epochs", 1, "--out", "out", *more).code == 0
        test = read_summary("out")["sets"]["test"]
        assert (test["seen_in_training"], test["records"]) == (seen, records or test["records"])
    assert test["records"] > 20


def test_a_fitted_model_is_an_audit_target(cli, local_ray, punks):
    assert cli("fit", punks, "--recipe", "dense", "--test-share", 0.5, "--out", "out").code == 0
    settings = "--set", "shadows.count=2", "--set", "score.what_if=false"
    assert cli("audit", "out/audit.toml", "--out", "audit", *settings).code == 0
    summary = read_summary("audit")
    assert (summary["basis"], summary["records"], summary["shadows"]) == ("true_membership", 200, 2)


def test_an_estimator_is_fitted_to_a_table_and_cannot_be_inverted(cli, tmp_path):
    values = np.random.default_rng(0).normal(size=200)
    pq.write_table(pa.table({"x": values, "kind": np.where(values > 0, "<script>", "b")}), "table.parquet")
    Path("r.py").write_text("from sklearn.tree import DecisionTreeClassifier\ntree = DecisionTreeClassifier()")
    assert cli("fit", "table.parquet", "--recipe", "r.py:tree", "--label", "kind", "--out", "out").code == 0
    assert read_summary("out")["test_accuracy"] > 0.9
    assert "<script>" not in Path("out/report.html").read_text()
    assert "needs a model of images" in cli("invert", "out", "--out", "images").err


@pytest.mark.parametrize("start", ["zeros", "noise"])
def test_inversion_draws_what_decides_each_class(cli, punks, start):
    assert cli("fit", punks, "--recipe", "two-layer", "--label", "Pipe", "--out", "model").code == 0
    assert cli("invert", "model", "--out", "out", "--steps", 100, "--start", start).code == 0
    for each in read_summary("out")["classes"]:
        assert min(each["plain"]["confidence"], each["regularised"]["confidence"]) >= 0.95
    left, top, right, bottom = ACCESSORIES["Pipe"]
    drawn = {name: np.asarray(Image.open(f"out/{name}.png"), float) for name in ("none", "Pipe", "plain/Pipe")}
    assert drawn["Pipe"][top:bottom, left:right].mean() > drawn["none"][top:bottom, left:right].mean() + 30
    roughness = {name: np.abs(np.diff(pixels, axis=0)).mean() for name, pixels in drawn.items()}
    assert roughness["Pipe"] < roughness["plain/Pipe"]
    assert Image.open("out/contact-sheet.png").width > 200


def test_a_users_recipe_is_inverted_from_any_folder_unless_it_has_changed(cli, punks, tmp_path, monkeypatch):
    text = "from shadowgraph import Recipe\nfrom shadowgraph.models.recipes.small_cnn import build\n"
    text += "mine = Recipe(build, epochs={})"
    Path("r.py").write_text(text.format(1))
    assert cli("fit", punks, "--recipe", "r.py:mine", "--out", "model").code == 0
    monkeypatch.chdir(punks)
    arguments = "invert", tmp_path / "model", "--out", tmp_path / "out", "--steps", 2
    assert cli(*arguments).code == 0
    (tmp_path / "r.py").write_text(text.format(2))
    assert "has changed since the fit" in cli(*arguments).err
    assert "has no model.json" in cli("invert", punks, "--out", tmp_path / "out").err


def test_a_classes_name_never_names_another_file():
    names = ["../up", "a/b", "Cat", "cat", "..", "", "contact-sheet", "x" * 500, "Wild Hair", "7"]
    stems = file_stems(names)
    assert stems[-2:] == names[-2:]
    assert len({stem.casefold() for stem in [*stems, "contact-sheet"]}) == len(names) + 1
    assert not any("/" in stem or stem.startswith(".") or len(stem) > 200 for stem in stems)


@needs_real_data
@pytest.mark.slow
def test_wild_hair_on_the_real_punks(cli):
    assert cli("fit", REAL_DATA / "cpunks", "--recipe", "dense", "--label", "Wild Hair", "--out", "out").code == 0
    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["baseline_accuracy"], summary["sets"]["test"]["records"]) == (0.971, 1000)
    assert summary["test_accuracy"] >= 0.997


def test_a_file_that_a_person_changed_is_never_replaced(cli, punks):
    arguments = "fit", punks, "--recipe", "dense", "--epochs", 1, "--out", "out"
    assert cli(*arguments).code == 0
    Path("out/audit.toml").write_text("mine")
    assert (cli(*arguments).code, cli(*arguments).code, Path("out/audit.toml").read_text()) == (0, 0, "mine")
    assert "another command" in cli("score", "out/predictions.parquet", "--out", "out").err
    Path("out/grid.png").write_text("mine")
    assert (cli(*arguments).code, Path("out/grid.png").read_text()) == (2, "mine")


@pytest.mark.parametrize(
    ("folders", "tested"),
    [(["flask/a", "test_tube/a"], 4), (["training_set/a", "training_set/b", "test_set/a", "test_set/b"], 20)],
)
def test_only_a_splits_folder_is_held_out(cli, folders, tested):
    for seed, folder in enumerate(folders):
        Path("data", folder).mkdir(parents=True)
        for row, photo in enumerate(photos(10, seed, side=8)):
            photo.save(f"data/{folder}/{row}.png")
    assert cli("fit", "data", "--recipe", "dense", "--epochs", 1, "--out", "out").code == 0
    assert (read_summary("out")["sets"]["test"]["records"], len(read_summary("out")["classes"])) == (tested, 2)


def test_a_numeric_table_may_have_a_split_column_and_a_feature_called_text(cli):
    rows = (f"{row},{row % 2},{row % 2},{'Test' if row >= 27 else 'train'}" for row in range(30))
    Path("table.csv").write_text("\n".join(["a,text,label,split", *rows]))
    assert cli("fit", "table.csv", "--recipe", "dense", "--out", "out").code == 0
    assert read_summary("out")["sets"]["test"]["records"] == 3
    assert json.loads(Path("out/model.json").read_text())["shape"] == [2]

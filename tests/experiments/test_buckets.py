import itertools
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from shadowgraph.errors import InputError
from shadowgraph.experiments import vgg16_transfer
from shadowgraph.experiments.attributes import read_attributes
from shadowgraph.experiments.bucket_tree import hash_search, search, tree_distance
from tests.experiments.support import write_punks
from tests.support import photos, read_summary, write_dataset


def test_a_wrong_prediction_costs_its_distance_in_the_tree():
    others = np.array([[1, 0, 1], [0, 1, 0], [0, 0, 1], [0, 0, 0]])
    assert tree_distance(np.zeros((4, 3), int), others).tolist() == [6, 4, 2, 0]


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(1, 30), st.integers(0, 999))
def test_the_costs_are_those_of_walking_the_tree(sizes, records, seed):
    gallery, predicted = np.random.default_rng(seed).integers(0, sizes, (2, records, len(sizes)))
    costs = search(gallery, sizes, np.arange(records), predicted)
    for row, start in enumerate(predicted):
        leaves = np.array(list(itertools.product(*map(range, sizes))))
        walk = leaves[np.argsort(tree_distance(leaves, start[None]), kind="stable")].tolist()
        held = [int((gallery == leaf).all(axis=1).sum()) for leaf in walk[: walk.index(gallery[row].tolist()) + 1]]
        assert (costs.buckets[row], costs.records[row]) == (np.count_nonzero(held), sum(held[:-1]) + (held[-1] + 1) / 2)


def test_a_search_by_hash_shares_ties():
    hashes = np.array([0b000, 0b001, 0b010, 0b111], dtype=np.uint64)
    assert hash_search(hashes, np.array([0, 1, 3]), np.zeros(3, np.uint64)).tolist() == [1, 2.5, 4]


def test_names_are_parsed_binned_and_counted_when_malformed(tmp_path):
    good = [f"{age}_{row % 2}_{row % 5}_2017{row}.jpg" for row, age in enumerate([1, 9, 18, 19, 40, 100])]
    bad = ["39_1_20170116174525125.jpg.chip.jpg", "53__0_2017.jpg", "old_1_0_2017.jpg"]
    for folder in ("UTKFace", "copy"):
        (tmp_path / folder).mkdir()
        for name, photo in zip([f"{good[0]}.chip.jpg", *good[1:], *bad], photos(9), strict=True):
            photo.save(tmp_path / folder / name)
    fields = ["age", "gender", "race", "time"]
    found = read_attributes(str(tmp_path), ["age", "gender"], {"age": [18, 40]}, fields, None)
    assert (len(found.ids), found.malformed_names, found.copies) == (6, 6, 6)
    age, _ = found.attributes
    by_age = {
        int(Path(id_).name.split("_")[0]): age.values[label] for id_, label in zip(found.ids, age.labels, strict=True)
    }
    assert [by_age[each] for each in (9, 18, 19, 40)] == ["under 18", "18 to under 40", "18 to under 40", "40 and over"]
    with pytest.raises(InputError, match="List every field"):
        read_attributes(str(tmp_path), ["age"], {}, fields[:3], None)


def test_a_column_of_fractions_is_cut_into_equal_bins(tmp_path):
    path = write_dataset(tmp_path / "data.parquet", photos(40, side=8), [0, 1] * 20)
    pq.write_table(pq.read_table(path).append_column("Weight", [np.arange(40) / 7]), path)
    weight, _ = read_attributes(path, ["Weight", "fine_label"], {"Weight": 4}, [], None).attributes
    assert weight.labels.tolist() == [0] * 10 + [1] * 10 + [2] * 10 + [3] * 10


@pytest.fixture
def narrow_vgg(tmp_path, monkeypatch):
    """VGG16's layers and names, with few filters and random weights."""
    monkeypatch.setattr(vgg16_transfer, "_BLOCKS", tuple((24, count) for _, count in vgg16_transfer._BLOCKS))
    weights, generator = {}, torch.Generator().manual_seed(0)
    for position in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28):
        weight = torch.empty(24, 24 if position else 3, 3, 3)
        weights[f"features.{position}.weight"] = torch.nn.init.kaiming_normal_(weight, generator=generator)
        weights[f"features.{position}.bias"] = torch.zeros(24)
    safetensors.torch.save_file(weights, tmp_path / "vgg.safetensors")
    return ["--option", f"weights={tmp_path / 'vgg.safetensors'}", "--option", "size=32"]


def test_both_models_filter_the_punks_and_frozen_features_are_computed_once(cli, tmp_path, narrow_vgg):
    attributes = "--attribute", "type", "--attribute", "Pipe"
    recipes = "--recipe", "small-cnn", "--recipe", "vgg16-transfer", "--option", "frozen_blocks=4", *narrow_vgg
    done = cli("buckets", write_punks(tmp_path / "punks"), *attributes, *recipes, "--epochs", 12, "--out", "out")
    assert done.code == 0, done.err
    summary = read_summary("out")
    assert (summary["records"], summary["queries"], summary["buckets"]) == (200, 60, 6)
    for model in summary["models"]:
        assert min(each["test_accuracy"] for each in model["classifiers"]) > 0.8
        assert len(model["orders"]) == 2
        assert model["recommended"]["tree_distance"] == min(each["tree_distance"] for each in model["orders"])
        assert model["recommended"]["records_searched"] < summary["full_scan_records"] / 2
    assert done.err.count("Reusing the frozen layers' features") == 2  # For the gallery, and for its mirror images.

    folder = Path("out", summary["models"][1]["classifiers"][0]["folder"])
    assert cli("invert", folder, "--out", "images", "--steps", 2).code == 0
    assert cli("audit", folder / "audit.toml", "--set", "shadows.count=0", "--out", "audit").code == 0
    assert read_summary("audit")["basis"] == "true_membership"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--attribute", "type", "--bins", "type=3"], "can't be binned"),
        (["--attribute", "type", "--bins", "count=3"], "not one of the attributes"),
        (["--attribute", "type", "--option", "cells=1"], "None of the recipes has"),
        ([part for name in "abcdefg" for part in ("--attribute", name)], "at most 6"),
        ([], "attributes"),
    ],
)
def test_bad_settings_are_refused(cli, tmp_path, more, message):
    done = cli("buckets", write_punks(tmp_path / "punks", 20), *more, "--out", "out")
    assert done.code == 2
    assert message in done.err


def test_values_that_are_numbers_keep_their_records_and_a_failed_rerun_loses_nothing(cli, tmp_path):
    for name, colour in (("1", "red"), ("2", "lime"), ("many", "blue")):
        Path("data", name).mkdir(parents=True)
        for row, photo in enumerate(photos(20, len(colour), side=8)):
            Image.blend(photo, Image.new("RGB", (8, 8), colour), 0.8).save(f"data/{name}/{row}.png")
    arguments = "buckets", "data", "--attribute", "label", "--out", "out", "--recipe", "dense"
    assert cli(*arguments, "--recipe", "two-layer").code == 0
    assert [model["recommended"]["tree_distance"] for model in read_summary("out")["models"]] == [0, 0]
    assert cli(*arguments, "--recipe", "bilstm").code == 2
    assert len(read_summary("out")["models"]) == 2
    assert cli(*arguments).code == 0
    assert [path.parts[2] for path in Path("out").rglob("model.json")] == ["0"]

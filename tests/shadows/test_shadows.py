import numpy as np
import pytest

from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.models.training import specify_training
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.storage import artifacts
from shadowgraph.storage.locations import open_store
from tests.support import photos, read_columns, write_dataset

RECIPE = """
from torch import nn
from layers import hidden
from shadowgraph import Recipe

def build(shape, classes):
    return nn.Sequential(nn.Flatten(), *hidden(), nn.Linear(64, classes))

mine = Recipe(build, batch_size=7, epochs=3)
"""
LAYERS = "from torch import nn\ndef hidden(): return nn.Linear(192, 64), nn.ReLU()"


@pytest.fixture
def dataset(tmp_path):
    """Its last two records are one picture with two labels, and class 3 has a single record."""
    images = photos(60, side=8)
    return write_dataset(tmp_path / "data.parquet", [*images, images[-1]], [0, 1, 2] * 20 + [3])


def test_train_keeps_what_applies_and_redoes_what_does_not(cli, local_ray, dataset, tmp_path):
    (tmp_path / "r.py").write_text(RECIPE)
    (tmp_path / "layers.py").write_text(LAYERS)
    out = tmp_path / "out"

    def train(count, *more):
        done = cli("train", dataset, "--recipe", "r.py:mine", "--shadows", count, "--out", out, *more)
        assert done.code == 0, done.err
        return done.err

    def stamps():
        return {path.name: path.stat().st_mtime_ns for path in out.glob("*.parquet")}

    assert "0 reused, 2 to train" in train(2)
    first_two = stamps()
    assert "2 reused, 6 to train" in train(8)
    assert first_two.items() < stamps().items()
    assert sorted(stamps()) == [f"shadow-00{number}.parquet" for number in range(8)]

    tables = [read_columns(path) for path in sorted(out.glob("*.parquet"))]
    members = np.stack([table["member"] for table in tables])
    assert (members[::2] != members[1::2]).all()
    assert len({row.tobytes() for row in members}) == 8
    assert (members[:, -1] == members[:, -2]).all()
    assert {table["logits"].shape for table in tables} == {(61, 4)}
    store = open_store(str(out / ".store"))
    payload = artifacts.find(store, artifacts.committed_below(store, "shadows")[0]).payload
    assert (payload["batch_size"], payload["epochs"]) == (7, 3)

    whole = (out / "shadow-003.parquet").read_bytes()
    (out / "shadow-003.parquet").write_bytes(whole[:500])
    assert "8 reused, 0 to train" in train(8)
    assert (out / "shadow-003.parquet").read_bytes() == whole

    assert "0 reused, 2 to train" in train(2, "--epochs", 1)
    assert sorted(stamps()) == sorted(first_two)


def test_a_time_budget_gives_whole_pairs(cli, local_ray, dataset, tmp_path):
    done = cli("train", dataset, "--recipe", "two-layer", "--epochs", 1, "--minutes", 0.001, "--out", "out")
    assert done.code == 0
    assert sorted(path.name for path in tmp_path.glob("out/*.parquet")) == [
        "shadow-000.parquet",
        "shadow-001.parquet",
    ]


def test_a_shadows_key_holds_what_affects_it_and_nothing_else(store, dataset):
    reference = ingest(store, ReferenceSettings(dataset=dataset))

    def key(**settings):
        chosen = ShadowSettings(**{"recipe": "two-layer", "count": 2} | settings)
        return ShadowSpec(specify_training(reference, chosen), chosen).key(0).folder

    for same in ({"count": 64}, {"workers": 9}, {"gpus_per_worker": 0.5}, {"minutes": 3}, {"epochs": 10}):
        assert key(**same) == key()
    changes = [
        {"epochs": 3},
        {"stop_after_epochs": 3},
        {"seed": 1},
        {"recipe": "small-cnn"},
        {"image_size": 12},
        {"fraction": 0.7},
        {},
    ]
    assert len({key(**change) for change in changes}) == len(changes)


def test_train_does_not_overwrite_a_table_that_it_did_not_write(cli, dataset, tmp_path):
    mine = write_dataset(tmp_path / "out/shadow-000.parquet", photos(1), [0])
    done = cli("train", dataset, "--recipe", "two-layer", "--shadows", 2, "--out", "out")
    assert done.code == 2
    assert "was not written by this command" in done.err
    assert read_columns(mine)["fine_label"] == [0]

"""A stored model is reused only while all that its recipe depends on is unchanged."""

import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import MISSING, fields
from pathlib import Path

import pytest
import safetensors.torch
import sklearn
import torch

import shadowgraph
from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.errors import AuditError
from shadowgraph.experiments import vgg16_transfer
from shadowgraph.models.training import ENGINE_VERSION
from shadowgraph.provenance.source import find_recipe
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.spec import specify_shadows
from shadowgraph.shadows.worker import ShadowWorker
from tests.support import photos, read_columns, write_dataset

# Its model has one logit that is always the number in a file.
RECIPE = """
import pathlib, safetensors.torch, torch
from safetensors import safe_open
from shadowgraph import Recipe

HERE = pathlib.Path(__file__).parent
at_import = {at_import}

class Model(torch.nn.Linear):
    def forward(self, pixels):
        return torch.cat([super().forward(pixels.flatten(1)), torch.full((len(pixels), 1), self.number)], 1)

def build(shape, classes):
    model = Model(48, 1)
    model.number = at_import + {in_build}
    return model

def train(model, inputs, labels, epochs):
    model.number += {in_training}

mine = Recipe(build, train=train)
"""
READS = {
    "at import": {"at_import": "float(open('number.txt').read())"},
    "beside itself": {"in_build": "float((HERE / 'number.txt').read_text())"},
    "by safe_open": {"in_build": "float(safe_open('number.safetensors', 'pt').get_tensor('number'))"},
    "by load_file": {"in_build": "float(safetensors.torch.load_file('number.safetensors')['number'])"},
    "by torch.load": {"in_build": "float(torch.load('number.pt'))"},
    "in training": {"in_training": "float((HERE / 'number.txt').read_text())"},
}
OUT = "--out", "out", "--store", "store"
CONFIG = """
store = "store"
reference.dataset = "data.parquet"
target.predictions = "data.parquet"
shadows = {recipe = "r.py:mine", count = 2}
"""


@pytest.fixture(autouse=True)
def dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_dataset(tmp_path / "data.parquet", photos(20, side=4), [0, 1] * 10)


def write_recipe(path="r.py", **reads):
    Path(path).write_text(RECIPE.format(**{"at_import": 0.0, "in_build": 0, "in_training": 0} | reads))


def write_number(number, folder=Path()):
    (folder / "number.txt").write_text(str(number))
    safetensors.torch.save_file({"number": torch.tensor(number)}, folder / "number.safetensors")
    torch.save(torch.tensor(number), folder / "number.pt")


def fit(cli, recipe="r.py:mine"):
    """Whether a model had to be trained."""
    done = cli("fit", "data.parquet", "--recipe", recipe, *OUT)
    assert done.code == 0, done.err
    return "The model trains" in done.err


@pytest.mark.parametrize("how", READS)
def test_a_model_follows_the_files_that_its_recipe_reads(cli, how):
    write_recipe(**READS[how])
    for number, trains in [(1, True), (1, False), (2, True), (2, False), (1, False)]:
        write_number(number)
        assert fit(cli) == trains
        assert read_columns("out/predictions.parquet")["logits"][0, 1] == number


def test_a_recipes_own_scratch_file_and_its_folders_name_do_not_count(cli):
    Path("first").mkdir()
    write_number(1, Path("first"))
    scratch = "torch.save(torch.rand(()), 'best.pt') or float(torch.load('best.pt'))"
    write_recipe("first/r.py", **READS["beside itself"], in_training=f"({scratch})")
    assert fit(cli, "first/r.py:mine")
    Path("first").rename("second")
    Path("best.pt").write_text("anything")
    assert not fit(cli, "second/r.py:mine")


def test_shadows_follow_a_file_that_only_the_workers_read_and_plan_names_it(cli, local_ray):
    write_recipe(in_training="float(open('number.txt').read())")
    Path("audit.toml").write_text(CONFIG)
    for number in (1, 2):
        write_number(number)
        assert ("differ in the file number.txt" in cli("plan", "audit.toml").out) == (number == 2)
        done = cli("train", "data.parquet", "--recipe", "r.py:mine", "--shadows", 2, "--workers", 1, *OUT)
        assert "0 reused, 2 to train" in done.err
        assert read_columns("out/shadow-001.parquet")["logits"][0, 1] == number
        assert "reuse 2, train 0" in cli("plan", "audit.toml").out


def specify(store, dataset, recipe, **options):
    settings = ShadowSettings(recipe=recipe, options=options, count=2)
    return specify_shadows(store, ingest(store, ReferenceSettings(dataset=dataset)), settings, None)


def test_a_worker_on_a_node_without_the_recipes_folder_is_sent_its_files(store, dataset, monkeypatch):
    folder = Path("project").resolve()
    (folder / "recipes").mkdir(parents=True)
    monkeypatch.chdir(folder)
    write_number(1, folder)
    write_number(10, folder / "recipes")
    write_recipe("recipes/r.py", **READS["by safe_open"], **READS["in training"])
    sent = pickle.dumps(specify(store, dataset, "recipes/r.py:mine"))
    monkeypatch.chdir(folder.parent)
    shutil.rmtree(folder)
    ShadowWorker(store, pickle.loads(sent), threads=1).train([0])
    (table,) = Path(store.uri()).glob("shadows/*/*/predictions.parquet")
    assert read_columns(table)["logits"][0, 1] == 11


def test_a_file_that_changes_during_a_run_stops_it(store, dataset):
    write_number(1)
    write_recipe(**READS["beside itself"])
    worker = ShadowWorker(store, specify(store, dataset, "r.py:mine"), threads=1)
    write_number(22)
    with pytest.raises(AuditError, match=r"number\.txt is not as it was"):
        worker.train([0])
    assert not store.keys("shadows")


def test_vgg16_depends_on_local_weights_but_not_on_where_the_hubs_pinned_file_lies(store, dataset, monkeypatch):
    downloaded = Path("hub/snapshots", vgg16_transfer._REVISION, "model.safetensors").resolve()
    downloaded.parent.mkdir(parents=True)
    weights = {"features.0.weight": torch.rand(2, 3, 3, 3), "features.0.bias": torch.rand(2)}
    for path in (downloaded, "local.safetensors"):
        safetensors.torch.save_file(weights, path)
    monkeypatch.setattr(vgg16_transfer, "_BLOCKS", ((2, 1),))
    monkeypatch.setattr(vgg16_transfer, "_downloaded", lambda: str(downloaded))

    def files(**options):
        spec = specify(store, dataset, "vgg16-transfer", frozen_blocks=1, size=32, **options)
        return list(spec.key(0).payload.get("depends_on", ()))

    assert (files(), files(weights="local.safetensors")) == ([], ["file:local.safetensors"])


def test_a_model_follows_its_estimators_library(cli, monkeypatch):
    Path("r.py").write_text("from sklearn.naive_bayes import GaussianNB\nmine = GaussianNB()")
    assert [fit(cli), fit(cli)] == [True, False]
    monkeypatch.setattr(sklearn, "__version__", "99.0")
    assert fit(cli)


def test_a_fingerprint_follows_our_code_but_not_its_place(tmp_path):
    package = Path(shutil.copytree(Path(shadowgraph.__file__).parent, tmp_path / "lib/shadowgraph"))
    Path("r.py").write_text("from shadowgraph.models.recipes import dense\nmine = dense.recipe")
    program = "from shadowgraph.provenance.source import find_recipe as f\nfor name in ('r.py:mine', 'dense'):"
    program += " print(f(name).fingerprint())"

    def after(old, new):
        path = package / "models/recipes/dense.py"
        path.write_text(path.read_text().replace(old, new))
        environment = os.environ | {"PYTHONPATH": str(package.parent)}
        return subprocess.check_output([sys.executable, "-c", program], env=environment).splitlines()

    moved = after("shadowgraph.models.recipe ", "shadowgraph.moved.recipe ")
    changed = after("200", "300")
    assert [line.decode() for line in moved] == [str(find_recipe(n).fingerprint()) for n in ("r.py:mine", "dense")]
    assert not set(moved) & set(changed)


def test_a_recipes_defaults_change_only_with_the_engines_version():
    """No fingerprint holds them, so stored shadows would outlive a change."""
    defaults = {each.name: each.default for each in fields(shadowgraph.Recipe) if each.default not in (None, MISSING)}
    assert (ENGINE_VERSION, defaults) == (
        1,
        {
            "optimizer": torch.optim.Adam,
            "batch_size": 32,
            "epochs": 10,
            "loss": torch.nn.functional.cross_entropy,
            "schedule_every": "epoch",
            "capture": True,
        },
    )

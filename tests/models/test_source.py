import pickle

import pytest
import torch

from shadowgraph.errors import InputError
from shadowgraph.models.training import TrainingSettings, check_recipe
from shadowgraph.provenance.source import BUILT_IN, find_recipe

RECIPE = """
from helper import WIDTH
from shadowgraph import Recipe

def mine():
    return Recipe(lambda shape, classes: None, batch_size=WIDTH, epochs=3)
"""


def test_partition_cnn_is_the_puzzles_network():
    recipe = find_recipe("partition-cnn").load()
    model = recipe.build((3, 32, 32), 100)
    assert sum(weight.numel() for weight in model.parameters()) == 7_569_060
    assert float(model[6].weight.detach().max()) == pytest.approx((6 / (14_400 + 512)) ** 0.5, rel=1e-3)
    settings = recipe.optimizer(model.parameters()).defaults
    assert (settings["lr"], settings["eps"], recipe.batch_size, recipe.epochs) == (0.001, 1e-7, 32, 15)


@pytest.mark.parametrize("name", sorted(BUILT_IN.keys() - {"bilstm", "vgg16-transfer"}))
@pytest.mark.parametrize("shape", [(1, 8, 8), (4, 24, 41)])
def test_built_in_recipes_take_any_image(name, shape):
    assert find_recipe(name).load().build(shape, 7)(torch.rand(2, *shape)).shape == (2, 7)


@pytest.mark.parametrize("as_module", [False, True])
def test_the_fingerprint_follows_the_code_and_its_local_imports_but_not_its_comments(tmp_path, monkeypatch, as_module):
    monkeypatch.chdir(tmp_path)

    def find(recipe=RECIPE, helper="WIDTH = 7"):
        (tmp_path / "own_recipe.py").write_text(recipe)
        (tmp_path / "helper.py").write_text(helper)
        return find_recipe("own_recipe:mine" if as_module else "own_recipe.py:mine")

    original = find()
    assert original.load().batch_size == 7
    assert find(recipe=RECIPE + "\n# A comment.\n").fingerprint() == original.fingerprint()
    assert find(recipe=RECIPE.replace("None", "1")).fingerprint() != original.fingerprint()
    changed = find(helper="WIDTH = 9")
    assert changed.fingerprint() != original.fingerprint()

    # A worker has only what was sent to it.
    (tmp_path / "helper.py").unlink()
    assert pickle.loads(pickle.dumps(changed)).load().batch_size == 9


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("partition_cnn", "", "Did you mean 'partition-cnn'"),
        ("absent.py:mine", "", "does not exist"),
        ("no.such.module:mine", "", "no module"),
        ("r.py:mine", "def mine(:", "not valid Python"),
        ("r.py:mine", "import no_such_library", "ModuleNotFoundError"),
        ("r.py:mnie", "mine = 1", "Did you mean 'mine'"),
        ("r.py:mine", "mine = 1", "must be .*a Recipe"),
    ],
)
def test_a_faulty_recipe_is_refused_with_its_cause(tmp_path, monkeypatch, name, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.py").write_text(text)
    with pytest.raises(InputError, match=message):
        check_recipe(TrainingSettings(recipe=name))


def test_the_fingerprint_follows_code_from_elsewhere_on_the_path(tmp_path, monkeypatch):
    for folder in ("recipes", "project"):
        (tmp_path / folder).mkdir()
    monkeypatch.syspath_prepend(tmp_path / "project")
    (tmp_path / "recipes/r.py").write_text("import torch\nfrom far_away import WIDTH")
    fingerprints = []
    for width in (1, 2):
        (tmp_path / "project/far_away.py").write_text(f"WIDTH = {width}")
        fingerprints.append(find_recipe(f"{tmp_path}/recipes/r.py:mine").fingerprint())
    assert fingerprints[0] != fingerprints[1]
    assert set(fingerprints[0]) == {"entry", "shadowgraph_recipe.py", "far_away.py"}

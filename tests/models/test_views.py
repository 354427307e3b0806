"""Views of a record."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import shadowgraph
from shadowgraph.data.formats.in_memory import as_examples
from shadowgraph.data.outputs import predictions, views
from shadowgraph.data.references.writing import keep
from shadowgraph.errors import InputError
from shadowgraph.models.jobs import Job
from shadowgraph.models.recipes import small_resnet
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.spec import specify_shadows
from shadowgraph.storage.artifacts import Key
from shadowgraph.targets.asked_views import with_further_views
from shadowgraph.targets.weights_target import WeightsSettings
from tests.support import World


def reference_of(store, count, side):
    pixels = np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)
    return keep(store, Key("datasets", {}), as_examples(pixels, np.arange(count) % 3, None, None))


def test_every_view_differs_and_the_second_is_the_mirror_image():
    image = np.arange(32 * 32).reshape(32, 32)
    every = [image[np.ix_(*views.moved_pixels(view, 32, 32))] for view in range(views.MOST_VIEWS)]
    assert len({each.tobytes() for each in every}) == views.MOST_VIEWS
    np.testing.assert_equal([every[0], every[1], every[2][:30, :30]], [image, image[:, ::-1], image[2:, 2:]])


def test_the_augmentation_only_flips_and_shifts():
    torch.manual_seed(0)
    images = torch.rand(1, 3, 8, 8).expand(400, -1, -1, -1)
    padded = torch.nn.functional.pad(images[0], [2] * 4, mode="reflect")
    crops = [padded[:, down : down + 8, across : across + 8] for down in range(5) for across in range(5)]
    possible = {each.numpy().tobytes() for crop in crops for each in (crop.contiguous(), crop.flip(2))}
    assert {each.contiguous().numpy().tobytes() for each in small_resnet.flip_and_shift(images)} == possible


def test_shadows_weights_and_endpoints_get_the_same_views(store):
    reference = reference_of(store, 12, 16)
    training = specify_shadows(store, reference, ShadowSettings(recipe="two-layer", views=4, epochs=1), None).training
    examples = reference.load().examples
    (trained,) = training.trainer(examples).train([Job("model", np.ones(12, bool), 0)])
    asked = training.predictor(trained.weights).predict(examples)
    sent = training.predictor(trained.weights).predict(with_further_views(examples, 4, (16, 16, 3)))
    for found in (asked.detail.outputs_VNC, sent.outputs_NC[12:].reshape(3, 12, 3)):
        assert found == pytest.approx(trained.detail.outputs_VNC, abs=0.02)
    assert np.abs(trained.detail.outputs_VNC - trained.outputs_NC).max() > 0.1


@pytest.mark.parametrize(
    ("recipe", "asked", "count"), [("small-resnet", None, 8), ("small-resnet", 1, 1), ("two-layer", None, 1)]
)
def test_weights_that_trained_with_augmentation_get_views_unasked(store, recipe, asked, count):
    found = WeightsSettings(weights="w.pt").views_to_ask(
        ShadowSettings(recipe=recipe, views=asked), reference_of(store, 4, 8)
    )
    assert found == {"views": count}


@pytest.mark.parametrize(("recipe", "augments"), [("small-resnet", True), ("two-layer", False)])
def test_a_recipe_is_known_to_train_on_views_even_if_none_is_asked_about(store, recipe, augments):
    spec = specify_shadows(store, reference_of(store, 4, 8), ShadowSettings(recipe=recipe, views=1), None)
    assert spec.training.trains_on_views == augments


def test_views_in_tables_strengthen_the_attack_and_are_used_only_if_the_shadows_have_them():
    world = World(1200, leak=0.8)

    def table(members, count):
        model = views.with_views(world.model(members), [world.model(members).outputs_NC for _ in range(count)])
        return predictions.to_table(model, members)

    target, splits = table(world.half(), 4), [side for half in (world.half(), world.half()) for side in (half, ~half)]
    one, four = (
        shadowgraph.score(target, [table(s, count) for s in splits], what_if=False).summary for count in (1, 4)
    )
    assert (one["views"], four["views"]) == (1, 4)
    assert four["headline"]["auc"]["low"] > one["headline"]["auc"]["high"]
    with pytest.raises(InputError, match="5 outputs for each record, but 3 in 'view_1'"):
        shadowgraph.score(target.drop_columns("view_1").append_column("view_1", pa.array([[0.0, 1.0, 2.0]] * 1200)))


def viewed(world, members, trained_on):
    """A table with a view for each flag. On one that it did not train on, a model is unsure and remembers nothing."""
    models = [world.model(members) if seen else world.model(members & False, 0.3, 8) for seen in trained_on]
    return predictions.to_table(views.with_views(models[0], [each.outputs_NC for each in models]), members)


def viewed_shadows(world, trained_on):
    return [viewed(world, side, trained_on) for half in (world.half(), world.half()) for side in (half, ~half)]


def test_views_that_the_target_never_trained_on_weaken_no_attack():
    world, trained_on = World(1200, leak=1.5), [True, False, False, False]
    target, shadows = viewed(world, world.half(), trained_on), viewed_shadows(world, trained_on)
    one, four = (
        shadowgraph.score(table, shadows, what_if=False).summary["attacks"]
        for table in (target.drop_columns(["view_1", "view_2", "view_3"]), target)
    )
    for name in one:
        assert four[name]["auc"]["value"] > one[name]["auc"]["value"] - 0.02, name


def test_a_gap_in_the_views_is_refused():
    world = World(100)
    with pytest.raises(InputError, match="'view_3' but no 'view_2'"):
        shadowgraph.score(viewed(world, world.half(), [True] * 4).drop_columns("view_2"))


def test_a_ceiling_that_the_shadows_views_would_cross_does_not_pass_without_them(cli, tmp_path):
    world = World(3000, leak=0.6)
    (tmp_path / "shadows").mkdir()
    for number, table in enumerate(viewed_shadows(world, [True] * 2)):
        pq.write_table(table, tmp_path / f"shadows/{number}.parquet")
    both = viewed(world, world.half(), [True] * 2)

    def gate(table, ceiling):
        pq.write_table(table, tmp_path / "target.parquet")
        options = "--shadows", tmp_path / "shadows", "--no-what-if", "--max-auc", ceiling, "--out", tmp_path / "out"
        return cli("score", tmp_path / "target.parquet", *options)

    assert gate(both, 0.71).code == 3
    near = gate(both.drop_columns("view_1"), 0.71)
    assert (near.code, "views of each record could cross it" in near.out + near.err) == (1, True)
    assert gate(both.drop_columns("view_1"), 0.85).code == 0

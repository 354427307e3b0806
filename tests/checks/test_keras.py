"""Keras models: how they are asked, cloned, trusted and written."""

import json
import math
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.special

from shadowgraph import InputError
from shadowgraph.audits.preparation import InMemory, ShadowChoice, read_reference
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.models.jobs import Job
from shadowgraph.models.keras_networks.schedules import Schedule, nearest_schedule, possible_schedules
from shadowgraph.models.trained.loading import from_location, from_object
from shadowgraph.models.trained.model import Loading
from shadowgraph.models.trained.writing import write_like
from shadowgraph.shadows.settings import ShadowSettings
from tests.checks.mlflow_support import flavour, in_mlflow
from tests.checks.networks import fitted, keras, network

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(400, 2)).astype(np.float32)
AMOUNT = ROWS[:, 0] - ROWS[:, 1] + RNG.normal(size=400) / 3
TWO, THREE = (AMOUNT > 0).astype(int), np.digitize(AMOUNT, [-0.7, 0.7])
SPARSE = "sparse_categorical_crossentropy"
ENDINGS = {
    "a sigmoid": ((1, "sigmoid"), "binary_crossentropy", TWO),
    "one logit": ((1, None), keras.losses.BinaryCrossentropy(from_logits=True), TWO),
    "softmax": ((3, "softmax"), SPARSE, THREE),
    "softmax of one-hot labels": ((3, "softmax"), "categorical_crossentropy", np.eye(3)[THREE]),
    "logits": ((3, None), keras.losses.SparseCategoricalCrossentropy(from_logits=True), THREE),
    "a number": ((1, None), "mse", AMOUNT),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keras.utils.set_random_seed(1)


def saved(model, path="model.keras"):
    model.save(path)
    return path


def binary(width=8, **how):
    return fitted(network((1, "sigmoid"), "binary_crossentropy", width), ROWS[:300], TWO[:300], **how)


class Audit:
    """As far as its shadows' recipe. Outputs are in the order of the rows."""

    def __init__(self, store, model, labels=TWO, rows=ROWS, reading=None, trust=False, **shadows):
        self.model = from_location(model, Loading(trust))[0] if isinstance(model, str) else from_object(model)
        settings = ReferenceSettings(dataset="train", non_members="test", **reading or {})
        sides = InMemory(*((rows[part], labels[part]) for part in (slice(300), slice(300, None))))
        self.reference = read_reference(store, settings, self.model, sides)
        self.examples = self.reference.load().examples
        self.order = np.argsort([int(id_.split("/")[1]) + 300 * ("test" in id_) for id_ in self.examples.ids])
        self.spec = ShadowChoice(store, self.reference, ShadowSettings(**shadows), settings).in_advance(
            self.model, sides
        )
        self.recipe = self.spec and self.spec.training.source.recipe

    def outputs(self):
        return self.model.predict(self.examples).outputs_NC[self.order]

    def replica(self):
        (trained,) = self.spec.training.trainer(self.examples).train([Job("0", self.reference.membership().member, 5)])
        return trained.outputs_NC[self.order]


@pytest.mark.parametrize("name", ENDINGS)
def test_it_answers_as_keras_does_and_a_replica_nearly_so(name, store):
    ending, loss, labels = ENDINGS[name]
    model = fitted(network(ending, loss, width=32), ROWS[:300], labels[:300], epochs=10)
    audit = Audit(store, saved(model), labels, options={"batch_size": 100})
    own, ours = model.predict(ROWS, verbose=0), audit.outputs()
    np.testing.assert_allclose(ours[:, -own.shape[1] :], own, atol=1e-5)
    shares = scipy.special.softmax(ours, axis=1) if "logit" in name else ours
    assert audit.recipe.epochs == 10
    assert np.abs(audit.replica() - shares).mean() < shares.std() / 5


def test_several_labels(store):
    labels = np.column_stack([TWO, ROWS[:, 0] > 0]).astype(int)
    model = fitted(network((2, "sigmoid"), "binary_crossentropy", width=32), ROWS[:300], labels[:300], epochs=10)
    audit = Audit(store, model, labels, reading={"task": "multilabel"})
    np.testing.assert_allclose(audit.outputs(), model.predict(ROWS, verbose=0), atol=1e-5)
    assert np.abs(audit.replica() - audit.outputs()).mean() < 0.05


@pytest.mark.parametrize("scale", [1, 255])
def test_images_get_the_scale_that_the_model_had(store, scale):
    pixels = (RNG.integers(0, 100, (400, 4, 4, 3)) + 100 * TWO[:, None, None, None]).astype(np.uint8)
    first = [*[keras.layers.Rescaling(1 / 255)] * (scale == 1), keras.layers.Flatten()]
    model = network((2, "softmax"), SPARSE, shape=(4, 4, 3), first=first, width=32)
    audit = Audit(store, fitted(model, pixels[:300] / scale, TWO[:300], epochs=12), rows=pixels)
    np.testing.assert_allclose(audit.outputs(), model.predict(pixels / scale, verbose=0), atol=1e-5)
    assert (audit.replica().argmax(axis=1) == TWO).mean() > 0.9


def test_named_inputs_are_columns(store):
    inputs = {name: keras.Input((1,), name=name) for name in "ab"}
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(keras.layers.concatenate(list(inputs.values()))))
    model.compile(keras.optimizers.Adam(0.3), "binary_crossentropy")
    columns = {"a": ROWS[:, :1], "b": ROWS[:, 1:]}
    model.fit({name: each[:300] for name, each in columns.items()}, TWO[:300], epochs=4, batch_size=100, verbose=0)
    audit = Audit(store, model, rows=pd.DataFrame({"b": ROWS[:, 1], "a": ROWS[:, 0]}))
    np.testing.assert_allclose(audit.outputs()[:, 1:], model.predict(columns, verbose=0), atol=1e-5)
    assert (audit.replica().argmax(axis=1) == TWO).mean() > 0.85


def test_a_clone_keeps_only_the_weights_that_fit_leaves_alone(store):
    (scaling := keras.layers.Normalization()).adapt(50 + ROWS)
    first = [scaling, keras.layers.Dense(4, trainable=False), keras.layers.BatchNormalization()]
    model = fitted(network((1, "sigmoid"), "binary_crossentropy", first=first), 50 + ROWS[:300], TWO[:300])
    fresh = Audit(store, model, rows=50 + ROWS).recipe.design.build(0, {})
    kept = [np.array_equal(own, new) for own, new in zip(model.get_weights(), fresh.get_weights(), strict=True)]
    assert kept == [True] * 5 + [False] * 8
    np.testing.assert_allclose(*(each.layers[0](50 + ROWS).numpy() for each in (model, fresh)))


def test_frozen_and_preset_weights_are_inherited_and_adapted_means_are_not(store):
    def inherited(layer):
        model = fitted(network((1, "sigmoid"), "binary_crossentropy", first=[layer]), ROWS[:300], TWO[:300])
        return Audit(store, saved(model), epochs=2, options={"batch_size": 100}).spec.training.inherited

    (scaling := keras.layers.Normalization()).adapt(ROWS)
    assert inherited(scaling) is None
    assert inherited(keras.layers.Dense(4, kernel_initializer=keras.initializers.Constant(0.1))) is None
    assert inherited(keras.layers.Dense(4, trainable=False))
    assert inherited(keras.layers.Dense(4, kernel_initializer=keras.initializers.Constant(ROWS[:4].T)))


def test_schedules_over_all_the_records_are_tried_first_and_a_doubt_is_told_as_one():
    possible, tried = possible_schedules(120, 1500), []

    def lead(each):
        tried.append(each)
        return np.log(128 / each.batch_size)

    assert any(each.holds_out for each in possible)
    assert nearest_schedule(possible, lead) == Schedule(128, 10)
    assert not any(each.holds_out for each in tried)
    misleading = nearest_schedule(possible, lambda each: 0 if each.batch_size == 128 else -1)
    assert misleading == Schedule(128, 10)
    with pytest.raises(InputError, match=r"can't be told.*--epochs E"):
        nearest_schedule(possible, lambda each: 0 if each.holds_out else -2)


def test_shadows_are_reused_for_a_model_of_the_same_script_and_for_no_other(store):
    def key(model):
        return Audit(store, model, options={"batch_size": 100}).spec.key(0).digest

    assert key(binary()) == key(binary()) != key(binary(epochs=3))
    assert key(saved(binary())) == key(saved(binary()))
    assert key(binary()) != key(fitted(network((1, "sigmoid"), "binary_crossentropy", 9), ROWS[:300], TWO[:300]))


def test_the_history_gives_the_rates_that_a_callback_set(store):
    halving = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
    recipe = Audit(store, binary(epochs=3, callbacks=[halving])).recipe
    assert [recipe.learning_rate, *recipe.rates] == pytest.approx([0.01, 1, 0.5, 0.25])


def test_the_steps_allow_only_some_schedules():
    def sizes(*given, **said):
        return [(each.batch_size, each.epochs) for each in possible_schedules(*given, **said) if not each.holds_out]

    assert {(32, 7), (64, 14)} <= set(sizes(7 * 250, 8000))
    assert sizes(7 * 250, 8000, epochs=7) == sizes(7 * 250, 8000, batch_size=32) == [(32, 7)]
    assert sizes(7 * 167, 8000, each_epoch=167) == [(48, 7)]
    with pytest.raises(InputError, match="--epochs E"):
        possible_schedules(0, 8000)
    with pytest.raises(InputError, match="validation_split"):
        nearest_schedule(possible_schedules(7 * 200, 8000, each_epoch=200), lambda each: 0)
    possible = [Schedule(2**power, 2**power) for power in range(3, 10)]
    for own in possible:
        assert nearest_schedule(possible, lambda each, own=own: np.log(own.batch_size / each.batch_size)) == own


@pytest.mark.slow
@pytest.mark.parametrize(("batch_size", "epochs"), [(20, 20), (100, 100)])
def test_trial_fits_tell_schedules_of_the_same_steps_apart_and_are_kept(store, batch_size, epochs, monkeypatch):
    """It takes some hundreds of steps, and some width, for the batches to matter more than the first weights.

    Even then, sizes within a factor of two can leave models as alike as two seeds do. These two are five apart.
    """
    path = saved(binary(64, epochs=epochs, batch_size=batch_size))
    for _ in range(2):
        recipe = Audit(store, path).recipe
        assert batch_size / 2 < recipe.batch_size < 2 * batch_size
        assert recipe.epochs * math.ceil(300 / recipe.batch_size) == 300
        monkeypatch.setattr(keras.Model, "fit", None)


def test_a_model_that_went_back_to_its_best_epoch_has_clones_that_stop_there(store):
    stopping = keras.callbacks.EarlyStopping(patience=5, restore_best_weights=True)
    model = binary(64, epochs=20, validation_data=(ROWS[300:], 1 - TWO[300:]), callbacks=[stopping])
    assert (len(model.history.epoch), Audit(store, model).recipe.epochs) == (6, 1)


def test_a_model_that_was_never_compiled_has_no_clones(store):
    model = binary()
    assert Audit(store, keras.Model(model.inputs, model.outputs)).spec is None


@pytest.mark.parametrize("options", [{"batch_size": 0}, {"batch_size": "many"}, {"batchsize": 8}])
def test_a_wrong_option_is_refused(store, options):
    with pytest.raises(InputError, match="batch_size"):
        Audit(store, binary(), options=options)


def test_code_in_a_file_needs_trust(store):
    first = [keras.layers.Lambda(lambda rows: 2 * rows, output_shape=(2,))]
    model = fitted(network((1, "sigmoid"), "binary_crossentropy", first=first), ROWS[:300], TWO[:300])
    with pytest.raises(InputError, match=r"Lambda.*--trust-pickle"):
        from_location(saved(model), Loading())
    audit = Audit(store, "model.keras", trust=True, options={"batch_size": 100})
    np.testing.assert_allclose(audit.outputs()[:, 1:], model.predict(ROWS, verbose=0), atol=1e-5)
    assert np.isfinite(audit.replica()).all()


@pytest.mark.parametrize("module", ["os", "keras.utils", "keras.src.utils.file_utils"])
def test_a_config_that_names_code_beyond_layers_needs_trust(module):
    with zipfile.ZipFile("model.keras", "w") as archive:
        archive.writestr("config.json", json.dumps({"config": [{"module": module, "class_name": "anything"}]}))
    with pytest.raises(InputError, match="--trust-pickle"):
        from_location("model.keras", Loading())


def test_a_layer_from_the_users_module_is_loaded_and_cloned(store, monkeypatch, tmp_path):
    Path("own_layer.py").write_text("import keras\nclass Twice(keras.Layer):\n  def call(self, x):\n    return 2 * x")
    monkeypatch.syspath_prepend(tmp_path)
    model = network((1, "sigmoid"), "binary_crossentropy", first=[__import__("own_layer").Twice()])
    audit = Audit(store, saved(fitted(model, ROWS[:300], TWO[:300])), trust=True, epochs=2)
    assert audit.spec.training.source.modules() == {"own_layer"}
    assert np.isfinite(audit.replica()).all()


@pytest.mark.parametrize("kind", ["file", "mlflow"])
def test_a_new_model_is_written_with_its_metrics_and_its_schedule(store, kind):
    (model := network((1, "sigmoid"), "binary_crossentropy")).compile("adam", "binary_crossentropy", metrics=["auc"])
    fitted(model, ROWS[:300], TWO[:300])
    old = saved(model, "old.keras") if kind == "file" else in_mlflow("keras", model)
    audit = Audit(store, old, epochs=2)
    new = audit.recipe.set_params(epochs=5, batch_size=50).fit(ROWS[:300], TWO[:300])
    written = write_like(old, audit.model, new)
    for path, data in written.files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(data)
    loaded = (keras.saving if kind == "file" else flavour("keras")).load_model(written.name)
    np.testing.assert_allclose(loaded.predict(ROWS, verbose=0), new.predict_proba(ROWS)[:, 1:], atol=1e-6)
    assert "auc" in loaded.evaluate(ROWS, TWO, verbose=0, return_dict=True)
    again = Audit(store, written.name).recipe
    assert (again.epochs, again.batch_size) == (5, 50)

"""ONNX files with weights beside them, with images for inputs, and with trees."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import scipy.special
import skl2onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier

from shadowgraph import InputError, images
from shadowgraph.data.examples import Examples
from shadowgraph.data.features.expected import TreeShape
from shadowgraph.inputs import Images, Numbers
from shadowgraph.models.trained.loading import from_location, from_object
from shadowgraph.models.trained.model import Loading
from shadowgraph.scoring.nearest_learner import nearest_learner
from shadowgraph.storage.locations import open_store
from shadowgraph.targets.model_target import ModelTarget
from shadowgraph.tasks import TASKS
from tests.models.support import LABELS, MEMBERS, ROWS, reference_for

ARRAY = ROWS.to_numpy(np.float32)
WEIGHTS = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
RECORDS = Examples(list(map(str, range(len(ARRAY)))), Numbers(ARRAY), LABELS["three"].to_numpy(), ["0", "1", "2"])


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def linear(weights, bias=0, takes=TensorProto.FLOAT, shape=(5,), last="Identity"):
    nodes = [
        helper.make_node("Cast", ["x"], ["numbers"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["numbers"], ["flat"]),
        helper.make_node("Gemm", ["flat", "weights", "bias"], ["sums"]),
        helper.make_node(last, ["sums"], ["y"]),
    ]
    tensors = {"weights": weights, "bias": np.zeros(weights.shape[1]) + bias}
    graph = helper.make_graph(
        nodes,
        "linear",
        [helper.make_tensor_value_info("x", takes, [None, *shape])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, weights.shape[1]])],
        [numpy_helper.from_array(values.astype(np.float32), name) for name, values in tensors.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def save_apart(weights, folder):
    Path(folder).mkdir(exist_ok=True)
    onnx.save(linear(weights), f"{folder}/model.onnx", save_as_external_data=True, location="w.data", size_threshold=0)
    return f"{folder}/model.onnx"


def loaded(model):
    Path("model.onnx").write_bytes(model.SerializeToString())
    return from_location("model.onnx", Loading())[0]


def test_the_weights_beside_a_model_are_its_own_and_pin_it_down():
    paths = save_apart(WEIGHTS, "first"), save_apart(-WEIGHTS, "second")
    Path("w.data").write_bytes(Path("second/w.data").read_bytes())
    (model, digest), (_, other_digest) = (from_location(path, Loading()) for path in paths)
    np.testing.assert_allclose(model.predict(RECORDS).outputs_NC, ARRAY @ WEIGHTS, atol=1e-5)
    assert Path(paths[0]).read_bytes() == Path(paths[1]).read_bytes()
    assert digest != other_digest

    Path("first/w.data").unlink()
    with pytest.raises(InputError, match=r"first/w\.data, which does not exist"):
        from_location(paths[0], Loading())


def test_the_weights_beside_a_model_are_read_from_a_bucket(bucket):
    local = save_apart(WEIGHTS, "saved")
    for file in Path("saved").iterdir():
        open_store(bucket).put(f"models/{file.name}", file.read_bytes())
    model, digest = from_location(f"{bucket}/models/model.onnx", Loading())
    np.testing.assert_allclose(model.predict(RECORDS).outputs_NC, ARRAY @ WEIGHTS, atol=1e-5)
    assert digest == from_location(local, Loading())[1]


def test_weights_outside_the_models_folder_are_refused():
    model = onnx.load(save_apart(WEIGHTS, "saved"), load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../w.data"
    with pytest.raises(InputError, match="outside its own folder"):
        loaded(model)


@pytest.mark.parametrize(
    ("takes", "shape", "scale"),
    [
        (TensorProto.UINT8, (6, 6, 3), lambda pixels: pixels),
        (TensorProto.UINT8, (3, 6, 6), lambda pixels: pixels),
        (TensorProto.FLOAT, (3, 6, 6), lambda pixels: pixels / 255),
        (TensorProto.FLOAT, (6, 6, 3), lambda pixels: pixels),
        (TensorProto.FLOAT, (6, 6, 3), lambda pixels: pixels / 127.5 - 1),
        (TensorProto.FLOAT, (3, 6, 6), lambda pixels: (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)),
        (TensorProto.FLOAT, (108,), lambda pixels: pixels / 255),
    ],
)
def test_an_image_model_gets_pixels_as_it_was_trained_on_them(takes, shape, scale):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (120, 6, 6, 3), dtype=np.uint8)
    flat = (scale(pixels).transpose(0, 3, 1, 2) if shape[0] == 3 else scale(pixels)).reshape(120, -1)
    weights = rng.normal(size=(108, 6)) / flat.std()
    bias = 8 * rng.normal(size=6) - (flat @ weights).mean(axis=0)
    own = flat @ weights + bias
    inputs = Images([images.to_png(images.from_pixels(each)) for each in pixels])
    examples = Examples(list(map(str, range(120))), inputs, own.argmax(axis=1), list("012345"))
    np.testing.assert_allclose(loaded(linear(weights, bias, takes, shape)).predict(examples).outputs_NC, own, atol=1e-3)


def test_fractions_are_not_cut_to_fit_an_input_of_whole_numbers():
    with pytest.raises(ValueError, match="whole numbers"):
        loaded(linear(WEIGHTS, takes=TensorProto.INT64)).predict(RECORDS)


def test_a_sigmoid_for_each_class_is_not_taken_for_logits():
    given, own = loaded(linear(WEIGHTS, last="Sigmoid")).predict(RECORDS), scipy.special.expit(ARRAY @ WEIGHTS)
    assert given.kind == "probabilities"
    np.testing.assert_allclose(given.outputs_NC, own / own.sum(axis=1, keepdims=True), atol=1e-5)


def nearest(model, store, label):
    reference = reference_for(model, store, ARRAY, LABELS[label])
    subject = ModelTarget("model", model, "").observe(reference).subject
    return nearest_learner(reference, subject, TASKS[reference.task].of(subject), 0.8)[1].recipe[-1]


@pytest.mark.parametrize(
    ("label", "target", "shape"),
    [
        ("two", DecisionTreeClassifier(max_depth=3), TreeShape(False, 1, 3, 8)),
        ("three", ensemble.RandomForestClassifier(12, max_depth=2), TreeShape(False, 12, 2, 4)),
        ("amount", ensemble.RandomForestRegressor(12, max_depth=2), TreeShape(False, 12, 2, 4)),
        ("three", ensemble.GradientBoostingClassifier(n_estimators=9, max_depth=2), TreeShape(True, 9, 2, 4)),
        ("amount", ensemble.GradientBoostingRegressor(n_estimators=9, max_depth=1), TreeShape(True, 9, 1, 2)),
    ],
)
def test_shallow_trees_get_a_stock_learner_of_their_own_shape(store, label, target, shape):
    target.set_params(random_state=0).fit(ARRAY[:MEMBERS], LABELS[label][:MEMBERS])
    model = loaded(skl2onnx.to_onnx(target, ARRAY[:1]))
    assert model.expected.trees == shape
    chosen = nearest(model, store, label).get_params()
    assert chosen["max_depth"] == shape.depth or chosen["max_leaf_nodes"] == shape.leaves
    assert chosen.get("n_estimators", chosen.get("max_iter", 1)) == shape.rounds
    assert chosen.get("learning_rate") == getattr(target, "learning_rate", None)


def test_a_function_of_a_shallow_tree_gets_a_shallow_stock_learner(store):
    target = DecisionTreeClassifier(max_depth=3, random_state=0).fit(ARRAY[:MEMBERS], LABELS["two"][:MEMBERS])
    assert nearest(from_object(lambda rows: target.predict_proba(np.asarray(rows))), store, "two").max_depth == 3

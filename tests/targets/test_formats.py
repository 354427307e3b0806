import base64
import json
from dataclasses import replace

import numpy as np
import pytest
from yarl import URL

from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError
from shadowgraph.inputs import Images, Numbers
from shadowgraph.remote.calls import UnexpectedResponseError
from shadowgraph.remote.client import redact
from shadowgraph.remote.feed import FeedFields, FeedFormat, Paging
from shadowgraph.remote.queries import EndpointFormat, QuerySettings
from tests.support import encode, photos

PHOTOS = photos(2, side=4)
PIXELS = np.stack([np.asarray(photo) for photo in PHOTOS]).astype(float)
BATCH = Examples(["a", "b"], Images([encode(photo) for photo in PHOTOS]), np.array([0, 1]), ["cat", "dog", "eel"])
OUTPUTS = [[0.5, 0.25, 0.25], [0.0, 1.0, 0.0]]


def messages(**settings):
    defaults = {"protocol": "tfserving", "outputs": "probabilities", "layout": "NHWC", "scale": "0..1"}
    return EndpointFormat(QuerySettings(**defaults | settings), BATCH.class_names, (4, 4, 3), has_images=True)


def sent(batch=BATCH, **settings):
    return json.loads(messages(**settings).request(URL("http://127.0.0.1/"), batch).body)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, PIXELS / 255),
        ({"layout": "NCHW", "scale": "-1..1"}, PIXELS.transpose(0, 3, 1, 2) / 127.5 - 1),
        ({"layout": "flat", "scale": "0..255"}, PIXELS.reshape(2, -1)),
        (
            {"channel_order": "BGR", "mean": [0.1, 0.2, 0.3], "std": [2]},
            (PIXELS[..., ::-1] / 255 - [0.1, 0.2, 0.3]) / 2,
        ),
    ],
)
def test_pixels_are_sent_as_the_settings_say(settings, expected):
    np.testing.assert_allclose(sent(**settings)["instances"], expected, atol=1e-7)


def test_each_protocols_request():
    tensor = {"name": "x", "shape": [2, 4, 4, 3], "datatype": "UINT8", "data": PIXELS.ravel().tolist()}
    assert sent(protocol="kserve", input_name="x", datatype="UINT8", scale="0..255") == {"inputs": [tensor]}
    assert sent(protocol="mlflow", scale="0..255") == {"inputs": PIXELS.tolist()}
    text = base64.b64encode(BATCH.inputs[0]).decode()
    assert sent(layout="base64")["instances"][0] == {"b64": text}
    template = '{"note": "costs $input", "one": {"image": "$input"}}'
    single = sent(BATCH.take(np.array([0])), protocol="json", layout="base64", request=template, response="p")
    assert single == {"note": "costs $input", "one": {"image": text}}


@pytest.mark.parametrize(
    ("settings", "body"),
    [
        ({}, {"predictions": OUTPUTS}),
        ({"protocol": "kserve"}, {"outputs": [{"name": "p", "shape": [2, 3], "data": np.ravel(OUTPUTS).tolist()}]}),
        (
            {"protocol": "kserve", "output_name": "p"},
            {"outputs": [{"name": "label", "data": [0, 1]}, {"name": "p", "data": OUTPUTS}]},
        ),
        (
            {"protocol": "kserve"},
            {"outputs": [{"name": "label", "data": [0, 1]}, {"name": "probabilities", "data": OUTPUTS}]},
        ),
        ({}, {"predictions": [{"logits": [9, 9, 9], "classes": ["0"], "probabilities": row} for row in OUTPUTS]}),
        ({"output_name": "head"}, {"predictions": [{"embedding": [1, 0, 0], "head": row} for row in OUTPUTS]}),
        (
            {},
            {
                "predictions": [
                    {"classes": ["eel", "cat", "dog"], "scores": [0.25, 0.5, 0.25]},
                    {"classes": [1, 0], "scores": [1.0, 0.0]},
                ]
            },
        ),
        ({}, {"result": [[["", score] for score in row] for row in OUTPUTS]}),
        ({}, {"predictions": [OUTPUTS[0], {"label": "LABEL_1", "score": 1.0}]}),
        ({"response": "results[*].p"}, {"results": [{"p": row} for row in OUTPUTS]}),
        ({}, {"predictions": [{"Dog": 0.25, "cat": 0.5, "eel": 0.25}, [{"label": "dog", "score": 1}]]}),
    ],
)
def test_each_shape_of_response(settings, body):
    answers = messages(**settings).parse(body, BATCH).answers
    assert [(answer.id, answer.prediction.tolist()) for answer in answers] == list(zip("ab", OUTPUTS, strict=True))


def test_labels_become_one_hot():
    answers = (
        messages(outputs="labels").parse({"predictions": ["eel", {"classes": [1], "scores": [0.7]}]}, BATCH).answers
    )
    assert [answer.prediction.tolist() for answer in answers] == [[0, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("settings", "body", "message"),
    [
        ({}, {"outputs": OUTPUTS}, "nothing at 'predictions'. Its fields are: outputs"),
        ({}, {"predictions": OUTPUTS * 2}, "a prediction for each"),
        ({}, {"predictions": [[0.5, float("nan")], [1, None]]}, "not what outputs"),
        ({}, {"predictions": [{"fox": 1}, {"cat": 1}]}, "class 'fox'"),
        ({"protocol": "kserve"}, {"outputs": [{"name": "a", "data": []}, {"name": "b", "data": []}]}, "output_name"),
        ({}, {"predictions": [{"a": row, "b": row} for row in OUTPUTS]}, "one of the model's outputs: a, b"),
        ({"protocol": "huggingface"}, [{"label": "cat", "score": 0.6}, {"label": "dog", "score": 0.4}], "batch_size"),
    ],
)
def test_a_response_that_does_not_fit_is_named(settings, body, message):
    with pytest.raises(UnexpectedResponseError, match=message):
        messages(**settings).parse(body, BATCH)


@pytest.mark.parametrize("missing", ["layout", "scale"])
def test_layout_and_scale_are_never_guessed(missing):
    with pytest.raises(InputError, match="set layout"):
        messages(**{missing: None})


def test_a_next_link_stays_on_the_host_and_is_stored_without_the_key():
    url = "http://127.0.0.1:8/feed?key=s3cret"
    feed = FeedFormat(url, FeedFields(items="items"), Paging(style="link", next="next"), "probabilities", None)
    page = feed.parse({"items": [], "next": f"{url}&after=9"}, "").next_page
    assert page == "/feed?after=9"
    assert dict(feed.request(URL(url), page).url.query) == {"after": "9", "key": "s3cret"}
    with pytest.raises(InputError, match="another host"):
        feed.parse({"items": [], "next": "http://127.0.0.1:9/feed"}, "")


def test_a_key_in_the_body_comes_from_the_environment_and_is_kept_out_of_messages(monkeypatch):
    monkeypatch.setenv("KEY", "s3cret")
    plain = messages(protocol="json", request={"key": "$env:KEY", "x": "$inputs"}, response="p")
    keyed = replace(plain, secrets=plain.settings.secrets())
    assert json.loads(keyed.request(URL("http://127.0.0.1/"), BATCH).body)["key"] == "s3cret"
    assert redact("bad key s3cret", "http://127.0.0.1/", keyed.secrets) == "bad key [hidden]"


def sent_columns(feature_names, **settings):
    batch = replace(BATCH, inputs=Numbers(np.array([[1.0, 2.0], [3.0, 4.0]])))
    settings = QuerySettings(**{"protocol": "tfserving", "outputs": "probabilities"} | settings)
    table = EndpointFormat(settings, BATCH.class_names, (2,), has_images=False, feature_names=feature_names)
    return json.loads(table.request(URL("http://127.0.0.1/"), batch).body)


@pytest.mark.parametrize(
    ("feature_names", "columns"), [(["a", "b"], "B,A"), (["A", "B"], "true"), (["A", "B"], True), (None, ["A", "B"])]
)
def test_columns_are_found_by_name_and_sent_as_they_were_spelled(feature_names, columns):
    assert sent_columns(feature_names, columns=columns) == {"instances": [{"A": 1, "B": 2}, {"A": 3, "B": 4}]}


@pytest.mark.parametrize(
    ("feature_names", "columns", "message"),
    [(["age", "pay"], ["agee"], "Did you mean 'age'"), (None, ["a"], "has 2 values"), (None, True, "have no names")],
)
def test_columns_that_the_reference_lacks_are_refused(feature_names, columns, message):
    with pytest.raises(InputError, match=message):
        sent_columns(feature_names, columns=columns)


def test_hugging_face_gets_one_image_at_a_time_and_is_asked_for_logits():
    settings = {"protocol": "huggingface", "layout": "base64", "outputs": "logits"}
    assert messages(**settings).settings.records_per_request == 1
    assert sent(BATCH.take(np.array([0])), **settings) == {
        "inputs": base64.b64encode(BATCH.inputs[0]).decode(),
        "parameters": {"top_k": 3, "function_to_apply": "none"},
    }

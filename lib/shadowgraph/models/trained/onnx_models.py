"""An ONNX model. Its file says what it takes and gives, but not how it was trained."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shadowgraph.data.examples import Examples
from shadowgraph.data.features.expected import Expected, TreeShape
from shadowgraph.errors import InputError, optional_library
from shadowgraph.models.pixel_scales import SCALES, Scale, best_scale
from shadowgraph.models.trained.functions import as_predictions
from shadowgraph.models.trained.model import Contents, Loading
from shadowgraph.models.trained.onnx_files import external_files, is_network, tree_shape
from shadowgraph.models.trained.onnx_stages import open_session, stages
from shadowgraph.records import Floats, Predictions
from shadowgraph.storage.artifacts import digest
from shadowgraph.storage.locations import File, open_file, open_store

_TYPES = {"float": np.float32, "double": np.float64, "string": object}
_BATCH = 256
_FLOAT32_NOISE, _SMALLEST_VOTE = 3e-6, 1e-4


@dataclass(frozen=True)
class OnnxModel:
    session: Any
    digests_beside: list[str]
    """Of the files that hold its weights, if it does not hold them itself."""
    trees: TreeShape | None
    proto: Any
    """The `ModelProto`, with any weights that are kept beside it."""

    @property
    def _scores(self) -> Any:
        """The output to attack. A classifier from scikit-learn gives the predicted class first."""
        outputs = self.session.get_outputs()
        return next((each for each in outputs if "float" in each.type or "double" in each.type), outputs[0])

    @property
    def task(self) -> str | None:
        """One number may be a quantity, or the probability of class 1."""
        if self._scores.name.startswith("variable"):  # What the converters call a regressor's output.
            return "regression"
        return "classification" if len(self.session.get_outputs()) > 1 else None

    @property
    def expected(self) -> Expected:
        first, *others = inputs = self.session.get_inputs()
        if others:
            return Expected(columns=[each.name for each in inputs], trees=self.trees)
        if len(first.shape) == 4:
            return Expected(images=True)
        if "string" in first.type:
            return Expected(texts=True, trees=self.trees)
        return Expected(feature_count=first.shape[-1] if isinstance(first.shape[-1], int) else None, trees=self.trees)

    def predict(self, examples: Examples) -> Predictions:
        takes_bytes = "int" in self.session.get_inputs()[0].type
        return self._predict(examples, None if takes_bytes or not examples.inputs.has_pixels else self._scale(examples))

    def _scale(self, examples: Examples) -> Scale:
        channels = self._image_shape(examples.inputs.usual_shape())[-1]
        return SCALES[best_scale(examples, lambda few, name: self._predict(few, SCALES[name]), channels)]

    @property
    def _channels_first(self) -> bool:
        shape = self.session.get_inputs()[0].shape
        return len(shape) == 4 and shape[1] in (1, 3, 4)

    def _image_shape(self, natural: tuple[int, ...]) -> tuple[int, ...]:
        if len(shape := self.session.get_inputs()[0].shape) != 4 or not natural:
            return natural
        wanted = [*shape[2:], shape[1]] if self._channels_first else shape[1:]
        return tuple(w if isinstance(w, int) else s for w, s in zip(wanted, natural, strict=True))

    @property
    def _batch_size(self) -> int:
        fixed = self.session.get_inputs()[0].shape[0]
        return fixed if isinstance(fixed, int) else _BATCH

    def _feeds(self, examples: Examples, scale: Scale | None = None) -> Iterator[dict[str, Any]]:
        shape = examples.inputs.usual_shape()
        for start in range(0, len(examples), self._batch_size):
            # A graph of a fixed batch size gets the last records again, to fill it.
            rows = np.arange(start, start + self._batch_size).clip(max=len(examples) - 1)
            yield self._feed(examples.take(rows), shape, scale)

    def outputs_of(self, graph: Any, examples: Examples) -> list[Any]:
        """Of another `ModelProto` that takes the same inputs, and gives a row for each record."""
        session = open_session(graph.SerializeToString())
        batches = [session.run(None, feed) for feed in self._feeds(examples)]
        return [np.concatenate(each)[: len(examples)] for each in zip(*batches, strict=True)]

    def _predict(self, examples: Examples, scale: Scale | None) -> Predictions:
        size, batches = self._batch_size, [self.session.run(None, feed) for feed in self._feeds(examples, scale)]
        names = [each.name for each in self.session.get_outputs()]
        place = names.index(self._scores.name)
        if _is_by_label(batches[0][place], size):
            by_label = zip(*(batch[place] for batch in batches), strict=True)
            return as_predictions(examples, [_without_noise(np.vstack(each)[: len(examples)]) for each in by_label])
        found = {
            name: [row for batch in batches for row in batch[place]][: len(examples)]
            for place, name in enumerate(names)
        }
        scores, classes = found.pop(self._scores.name), None
        if isinstance(scores[0], dict):
            classes, scores = list(scores[0]), [list(row.values()) for row in scores]
        scores_NC = np.array(scores)
        if (
            classes is None
            and found
            and len(seen := np.unique(np.ravel(next(iter(found.values()))))) == scores_NC[0].size
        ):
            classes = seen.tolist()  # The predicted classes, which scikit-learn keeps in sorted order.
        return as_predictions(examples, _without_noise(scores_NC) if examples.class_names else scores_NC, classes)

    def _feed(self, batch: Examples, shape: tuple[int, ...], scale: Scale | None) -> dict[str, Any]:
        first, *others = inputs = self.session.get_inputs()
        data = batch.inputs.as_array(self._image_shape(shape))
        data = scale(data) if scale else data
        data = data.transpose(0, 3, 1, 2) if self._channels_first else data
        if others:
            return {each.name: _typed(data[each.name], each) for each in inputs}
        return {first.name: _typed(data.toarray() if hasattr(data, "toarray") else data, first)}

    def contents(self) -> Contents:
        # A large network would have to be run again for each of its layers, and may be too large to copy.
        is_large = is_network(self.proto) and bool(self.expected.images or self.digests_beside)
        return Contents(self.proto, is_network(self.proto), None if is_large else self._stages)

    def _stages(self, examples: Examples) -> list[tuple[Any, Callable[[], Any]]]:
        return stages(self.proto, partial(self._feeds, examples), len(examples))

    def own_recipe(self) -> None:
        return None


def _is_by_label(scores: Any, records: int) -> bool:
    """A model of several labels from scikit-learn gives a matrix for each label, and not a row for each record."""
    return (
        np.ndim(scores[0]) == 2 and len(scores[0]) == records and (isinstance(scores, list) or len(scores) != records)
    )


def _typed(values: Any, wanted: Any) -> Any:
    name = wanted.type.removeprefix("tensor(").removesuffix(")")
    if name == "string" and hasattr(values, "fillna"):
        values = values.astype(object).fillna("").astype(str)
    array = np.asarray(values, dtype=_TYPES.get(name, name))
    if array.dtype.kind in "iu" and not np.array_equal(array, np.asarray(values, dtype=np.float64)):
        raise ValueError(f"its input '{wanted.name}' takes whole numbers of type {name}, and some values are not")
    if len(wanted.shape) == 3 and array.shape[3:] == (1,):  # Grey images, without their one channel.
        return array[..., 0]
    return array.reshape(len(array), -1) if len(wanted.shape) == 2 else array


def _without_noise(scores_NC: Floats) -> Floats:
    """Trees' votes are summed in float32, so a unanimous one comes out near 0, and not at it as a shadow's does."""
    if scores_NC.dtype.kind != "f" or not (np.abs(scores_NC) < _FLOAT32_NOISE).any():
        return scores_NC
    tiny = (np.abs(scores_NC) >= _FLOAT32_NOISE) & (np.abs(scores_NC) < _SMALLEST_VOTE)
    return scores_NC if tiny.any() else scores_NC.astype(np.float64).round(5)


def load(data: bytes, where: str, loading: Loading) -> OnnxModel:
    _, onnx = (optional_library(name, "An ONNX file", "onnxruntime onnx") for name in ("onnxruntime", "onnx"))
    model, own, digests = onnx.load_from_string(data), open_file(where), []
    # The runtime looks for weights beside a file, but in the working folder if it is given bytes.
    with tempfile.TemporaryDirectory() as folder:
        copies = open_store(folder)
        for name in external_files(model, where):
            if not own.store.exists(name):
                raise InputError(f"{where} keeps its weights in {own.store.uri(name)}, which does not exist.")
            copies.put(name, weights := File(own.store, name).read())
            digests.append(digest(weights))
        copies.put(own.key, data)
        session = open_session(copies.uri(own.key))
        onnx.load_external_data_for_model(model, folder)
    return OnnxModel(session, digests, tree_shape(model), model)

"""The two ends of a Keras model: how it takes records, and what its outputs and its labels are."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowgraph.errors import InputError
from shadowgraph.models.keras_networks.design import layers_of
from shadowgraph.models.pixel_scales import SCALES
from shadowgraph.records import OutputKind

_CHANNELS = (1, 3, 4)
_CLASSIFYING = ("crossentropy", "hinge", "kl_divergence", "kld")
_BATCH = 1024


def input_shapes(model: Any) -> dict[str, tuple[int | None, ...]]:
    """One record's, by each input's name. Empty for a subclass of Model, which does not say."""
    return {each.name: tuple(each.shape[1:]) for each in getattr(model, "inputs", None) or ()}


def _only_shape(model: Any) -> tuple[int | None, ...] | None:
    shapes = list(input_shapes(model).values())
    return shapes[0] if len(shapes) == 1 else None


def _channels_first(shape: tuple[int | None, ...] | None) -> bool:
    return shape is not None and len(shape) == 3 and shape[0] in _CHANNELS and shape[2] not in _CHANNELS


def image_shape(model: Any, natural: tuple[int, ...]) -> tuple[int, ...]:
    """To which images are resized for it, with the channels last."""
    shape = _only_shape(model)
    if shape is None or len(shape) not in (2, 3):
        return natural
    wanted = (*shape[1:], shape[0]) if _channels_first(shape) else (*shape, 1)[:3]
    return tuple(own or size for own, size in zip(wanted, natural, strict=True))


@dataclass(frozen=True)
class Feed:
    """From records as an estimator gets them to the model's inputs."""

    shape: tuple[int, ...] = ()
    """One record's, before it was flattened."""
    pixels: str | None = None
    """For images, their scale."""

    def __call__(self, model: Any, rows: Any) -> Any:
        if len(shapes := input_shapes(model)) > 1:
            columns = {name: np.asarray(rows[name], np.float32).reshape(-1, *own) for name, own in shapes.items()}
            return columns if isinstance(model.input, dict) else list(columns.values())
        data = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows)
        data = data.astype(np.float32).reshape(len(data), *self.shape or (-1,))
        shape = _only_shape(model)
        if self.pixels:
            data = SCALES[self.pixels](255 * data).astype(np.float32)
            data = data.transpose(0, 3, 1, 2) if _channels_first(shape) else data
        if shape is None or shape.count(None) > 1:
            return data
        return data.reshape(len(data), *(size or -1 for size in shape))

    def ask(self, model: Any, rows: Any) -> NDArray[np.float64]:
        outputs = model.predict(self(model, rows), batch_size=_BATCH, verbose=0)
        return np.asarray(outputs, np.float64).reshape(rows.shape[0], -1)


def output_width(model: Any) -> int | None:
    if len(outputs := getattr(model, "outputs", None) or ()) > 1:
        raise InputError(f"This Keras model has {len(outputs)} outputs. Make a Model of the one to audit.")
    return math.prod(size or 1 for size in outputs[0].shape[1:]) if outputs else None


def _loss(model: Any) -> Any:
    loss = getattr(model, "loss", None)
    listed = list(loss.values()) if isinstance(loss, dict) else loss
    return listed[0] if isinstance(listed, list | tuple) else listed


def loss_name(model: Any) -> str:
    """In lower case. Empty if it was never compiled."""
    loss = _loss(model)
    name = loss if isinstance(loss, str | None) else getattr(loss, "__name__", type(loss).__name__)
    return {"bce": "binary_crossentropy", "kldivergence": "kld"}.get(name := (name or "").lower(), name)


def has_a_classifying_loss(model: Any) -> bool:
    return any(mark in loss_name(model) for mark in _CLASSIFYING)


def output_kind(model: Any) -> OutputKind | None:
    """Were it a classifier. None if neither its last layer nor its loss says."""
    *_, last = layers_of(model)
    ending = getattr(getattr(last, "activation", None), "__name__", None)
    if ending in ("softmax", "sigmoid") or type(last).__name__ == "Softmax":
        return "probabilities"
    if ending in ("linear", "log_softmax", "tanh") or getattr(_loss(model), "from_logits", False):
        return "logits"
    return "probabilities" if "crossentropy" in loss_name(model) else None


def labels_for(model: Any, places: NDArray[Any], width: int) -> NDArray[Any]:
    """Classes, by their places, as its loss takes them."""
    if "sparse" in loss_name(model):
        return places
    if places.ndim == 1 and width > 1:
        return np.eye(width, dtype=np.float32)[places]
    return places.astype(np.float32).reshape(len(places), -1)


def sum_to_one(shares_NC: NDArray[Any]) -> bool:
    """A softmax's do, to float32's rounding. A sigmoid for each class gives others."""
    return bool(np.allclose(shares_NC.sum(axis=1), 1, atol=1e-3))

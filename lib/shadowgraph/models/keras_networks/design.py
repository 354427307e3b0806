"""All of a Keras model that its training did not decide, from which a new one is built."""

import copy
import importlib.util
import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shadowgraph.errors import optional_library

_METRICS = ("metrics", "weighted_metrics")


def keras_library() -> ModuleType:
    """Its default backend is TensorFlow. Without that it runs on torch, which reads the same files."""
    if "keras" not in sys.modules and importlib.util.find_spec("tensorflow") is None:
        os.environ.setdefault("KERAS_BACKEND", "torch")
    return optional_library("keras", "A Keras model", "keras")


def is_keras(model: Any) -> bool:
    return "keras" in sys.modules and isinstance(model, sys.modules["keras"].Model)


def layers_of(model: Any) -> Iterator[Any]:
    """With those of the models within it."""
    for layer in model.layers:
        yield from layers_of(layer) if hasattr(layer, "layers") else [layer]


@dataclass(frozen=True)
class Design:
    config: dict[str, Any]
    """Its layers and its compile settings, as Keras saves them."""
    fixed: dict[int, list[NDArray[Any]]]
    """The weights that `fit` leaves alone, by their layers' places: a frozen base, or adapted means and variances."""
    custom: dict[str, Any]
    """The user's own classes and functions that the config names."""
    keeps_weights: bool = False
    """Whether a new one has fitted weights. Adapted means and variances don't count, as they tell next to nothing."""

    @classmethod
    def of(cls, model: Any) -> Self:
        keras, layers = keras_library(), list(layers_of(model))
        fixed = {
            place: layer.get_weights()
            for place, layer in enumerate(layers)
            if layer.weights and (not layer.trainable or hasattr(layer, "adapt"))
        }
        held = [getattr(layer, name, None) for layer in layers for name in ("activation", "kernel_regularizer")]
        parts = [model, model.loss, model.optimizer, *layers, *held, *model.metrics]
        code: list[Any] = [each if hasattr(each, "__name__") else type(each) for each in parts]
        own = [each for each in code if each.__module__.partition(".")[0] not in ("keras", "builtins")]
        custom = {name: each for each in own for name in (each.__name__, keras.saving.get_registered_name(each))}
        config = keras.saving.serialize_keras_object(model)
        is_frozen = any(not hasattr(layers[place], "adapt") for place in fixed)
        return cls(config, fixed, custom, is_frozen or _has_preset_weights(config))

    @property
    def optimiser(self) -> dict[str, Any]:
        """Its settings."""
        return dict(self.config["compile_config"]["optimizer"]["config"])

    def build(self, seed: int, changes: dict[str, Any]) -> Any:
        """Untrained and compiled, with `changes` to its optimiser, and without metrics, which only slow a fit."""
        config = copy.deepcopy(self.config)
        config["compile_config"] |= dict.fromkeys(_METRICS)
        config["compile_config"]["optimizer"]["config"] |= changes
        keras_library().utils.set_random_seed(seed % 2**31)
        model = self._deserialised(config)
        for place, layer in enumerate(layers_of(model)):
            if place in self.fixed:
                layer.set_weights(self.fixed[place])
                if hasattr(layer, "finalize_state"):  # A Normalization layer works from a copy of its weights.
                    layer.finalize_state()
        return model

    def restore_metrics(self, model: Any) -> None:
        """They hold no weights of the model's, so one that can't be rebuilt is done without."""
        with suppress(TypeError, ValueError):
            model.compile(**self._deserialised(self.config["compile_config"]) | {"optimizer": model.optimizer})

    def _deserialised(self, config: dict[str, Any]) -> Any:
        # The target was built from the same config, so any code in it has been trusted already.
        return keras_library().saving.deserialize_keras_object(config, custom_objects=self.custom, safe_mode=False)

    def for_a_key(self) -> tuple[Any, ...]:
        """Equal for two models that one script built, though Keras numbers their layers differently."""
        return json.dumps(_renumbered(self.config, {}), sort_keys=True, default=repr), self.fixed, self.custom


def _has_preset_weights(value: Any) -> bool:
    """An array in a `Constant` initialiser, as an embedding's pretrained vectors are often given."""
    if not isinstance(value, dict):
        return isinstance(value, list | tuple) and any(map(_has_preset_weights, value))
    if value.get("class_name") == "Constant":
        held = value["config"]["value"]
        return np.ndim(held["config"]["value"] if isinstance(held, dict) else held) > 1
    return any(map(_has_preset_weights, value.values()))


def _renumbered(value: Any, numbers: dict[Any, int]) -> Any:
    if isinstance(value, dict):
        return {
            key: numbers.setdefault(each, len(numbers)) if _is_a_name(key, each) else _renumbered(each, numbers)
            for key, each in sorted(value.items(), key=lambda item: str(item[0]))
            if key != "shared_object_id"
        }
    if not isinstance(value, list | tuple):
        return value.tolist() if isinstance(value, np.ndarray) else value
    if list(map(type, value)) == [str, int, int]:  # A reference to a layer's output.
        return [numbers.setdefault(value[0], len(numbers)), *value[1:]]
    return [_renumbered(each, numbers) for each in value]


def _is_a_name(key: object, value: object) -> bool:
    return key == "name" and isinstance(value, str)

"""A user's weights file. Neither format can run code as it loads."""

import argparse
import io
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
import safetensors.torch
import torch

from shadowgraph.errors import InputError
from shadowgraph.models.jobs import State

# Where training checkpoints keep the model's own weights, when they hold other tensors too.
_USUAL_KEYS = ("state_dict", "model_state_dict", "module_state_dict", "model", "net")
# Plain data that checkpoints often hold beside the weights: the script's arguments, and numpy's numbers.
_HARMLESS: list[Any] = [
    argparse.Namespace,
    np.float64(0).__reduce__()[0],
    np.dtype,
    *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64", "bool")),
]


def load_weights(data: bytes, name: str) -> State:
    loaded: object
    try:
        if name.lower().endswith(".safetensors"):
            loaded = safetensors.torch.load(data)
        else:
            with torch.serialization.safe_globals(_HARMLESS):
                loaded = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except (safetensors.SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError):
        loaded = None
    found = dict(_state_dicts(loaded, ()))
    if not found:
        raise InputError(
            f"{name} is not a file of plain weights. Save model.state_dict() with safetensors or torch.save; a "
            "pickled model is not loaded, as it could run code."
        )
    usual = [path for path in found if all(key in _USUAL_KEYS for key in path)]
    chosen, *others = usual or found
    if others:
        places = ", ".join("/".join(path) for path in (chosen, *others))
        raise InputError(f"{name} holds several sets of weights: {places}. Save the one to audit in a file of its own.")
    return found[chosen]


def _state_dicts(value: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], State]]:
    if not isinstance(value, dict) or (path and not value) or len(path) > 3:
        return
    if all(isinstance(key, str) and isinstance(each, torch.Tensor) for key, each in value.items()):
        yield path, dict(value)
    elif "param_groups" not in value:  # Which marks an optimiser's state.
        for key, each in value.items():
            yield from _state_dicts(each, (*path, str(key)))

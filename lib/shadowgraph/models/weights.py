"""A user's weights file. Neither format can run code as it loads."""

import io
import pickle
from typing import Any

import safetensors.torch
import torch

from shadowgraph.errors import InputError

_WRAPPERS = ("state_dict", "model_state_dict", "model")  # Where training checkpoints keep the weights.
_PREFIXES = ("module.", "_orig_mod.")  # What DataParallel and torch.compile put before each name.


def load_weights(data: bytes, name: str) -> dict[str, torch.Tensor]:
    loaded: Any
    try:
        if name.lower().endswith(".safetensors"):
            loaded = safetensors.torch.load(data)
        else:
            loaded = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except (safetensors.SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError):
        loaded = None
    for wrapper in _WRAPPERS:
        if isinstance(loaded, dict) and isinstance(loaded.get(wrapper), dict):
            loaded = loaded[wrapper]
    if not isinstance(loaded, dict) or not all(isinstance(value, torch.Tensor) for value in loaded.values()):
        raise InputError(
            f"{name} is not a file of plain weights. Save model.state_dict() with safetensors or torch.save; a "
            "pickled model is not loaded, as it could run code."
        )
    for prefix in _PREFIXES:
        if all(key.startswith(prefix) for key in loaded):
            loaded = {key.removeprefix(prefix): value for key, value in loaded.items()}
    return dict(loaded)

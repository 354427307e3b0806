"""A recipe's frozen layers. They see each image once, and every model of any label then trains on the result."""

import hashlib
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray
from torch import nn

from shadowgraph.models.engine.hardware import best_device
from shadowgraph.models.recipe import Recipe
from shadowgraph.progress import Progress, log
from shadowgraph.storage import artifacts
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.locations import check_size
from shadowgraph.storage.store import Store

_FEATURES = "features.safetensors"
_BATCH = 32


def build_frozen(recipe: Recipe, shape_HWC: tuple[int, ...]) -> nn.Module:
    assert recipe.frozen
    height, width, channels = shape_HWC
    with torch.random.fork_rng(devices=[]):  # Layers with random weights must be the same in every process.
        torch.default_generator.manual_seed(0)
        return recipe.frozen((channels, height, width)).eval().requires_grad_(False)


def as_batch(pixels_NHWC: NDArray[np.uint8]) -> torch.Tensor:
    return torch.tensor(pixels_NHWC).permute(0, 3, 1, 2).contiguous() / 255


@torch.no_grad()
def features_of(layers: nn.Module, pixels_NHWC: NDArray[np.uint8], device: torch.device) -> NDArray[np.float32]:
    layers.to(device)
    first = layers(as_batch(pixels_NHWC[:1]).to(device))[0]
    check_size(4 * first.numel() * len(pixels_NHWC), "The frozen layers' output")
    features = np.empty((len(pixels_NHWC), *first.shape), dtype=np.float32)
    progress = Progress("Frozen layers", len(features))
    for start in range(0, len(features), _BATCH):
        rows = slice(start, start + _BATCH)
        features[rows] = layers(as_batch(pixels_NHWC[rows]).to(device)).cpu().numpy()
        progress.update(start)
    return features


def cached_features(
    store: Store, layers: nn.Module, pixels_NHWC: NDArray[np.uint8], recipe_identity: dict[str, Any]
) -> NDArray[np.float32]:
    content = hashlib.sha256(np.ascontiguousarray(pixels_NHWC).data)
    for tensor in layers.state_dict().values():  # They may come from a file, which the recipe's hash leaves out.
        content.update(tensor.contiguous().numpy().tobytes())
    key = Key("features", {**recipe_identity, "shape": list(pixels_NHWC.shape), "content": content.hexdigest()})
    if artifact := artifacts.find(store, key.folder):
        log.info("Reusing the frozen layers' features.")
        return safetensors.numpy.load(artifact.read(_FEATURES))["features"]
    features = features_of(layers, pixels_NHWC, best_device())
    artifacts.commit(store, key.folder, {_FEATURES: safetensors.numpy.save({"features": features})}, key.payload, {})
    return features

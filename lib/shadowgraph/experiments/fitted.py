"""A fitted model's folder: enough to invert it, serve it or audit it."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from pydantic import ValidationError
from torch import nn

from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs import predictions
from shadowgraph.data.references.ingest import ingest
from shadowgraph.errors import InputError
from shadowgraph.experiments.settings import FitSettings
from shadowgraph.inputs import KINDS
from shadowgraph.models.networks.weights import load_weights
from shadowgraph.models.stored_models import WEIGHTS
from shadowgraph.models.training import load_recipe
from shadowgraph.provenance.source import find_recipe
from shadowgraph.records import Flags, Floats
from shadowgraph.settings import Settings
from shadowgraph.storage import parquet
from shadowgraph.storage.store import MissingError, Store

CARD, PREDICTIONS, AUDIT = "model.json", "predictions.parquet", "audit.toml"
CARD_FORMAT_VERSION = 1


class Look(Settings):
    """All that inversion knows of the data, from 0 to 1. It says nothing of any class."""

    brightness: float
    border: list[float]
    """The mean of each channel along the images' edges."""

    @classmethod
    def of(cls, pixels_NHWC: NDArray[np.uint8]) -> Self:
        mean_HWC = pixels_NHWC.mean(axis=0) / 255
        edges = np.concatenate([mean_HWC[0], mean_HWC[-1], mean_HWC[:, 0], mean_HWC[:, -1]])
        return cls(brightness=round(mean_HWC.mean(), 2), border=edges.mean(axis=0).round(2).tolist())


class Card(Settings):
    format_version: int = CARD_FORMAT_VERSION
    settings: FitSettings
    """With absolute paths."""
    kind: str
    shape: tuple[int, ...]
    class_names: list[str]
    recipe_fingerprint: dict[str, str]
    dataset_digest: str
    look: Look | None


@dataclass(frozen=True)
class FittedModel:
    card: Card
    weights: dict[str, torch.Tensor]

    @classmethod
    def of(cls, card: Card, weights: bytes) -> Self:
        return cls(card, safetensors.torch.load(weights))

    @classmethod
    def read(cls, folder: Store) -> Self:
        return cls(read_card(folder), load_weights(folder.get(WEIGHTS), folder.uri(WEIGHTS)))

    def network(self, recipe_name: str | None = None) -> nn.Module:
        """From images to logits, with any frozen layers, on the CPU. Its weights take no gradient."""
        card = self.card
        if not KINDS[card.kind].has_pixels:
            raise InputError(f"This needs a model of images, and that one is of {card.kind}.")
        source = find_recipe(recipe_name or card.settings.recipe)
        if not recipe_name and source.fingerprint() != card.recipe_fingerprint:
            raise InputError(f"Recipe {source.name} has changed since the fit. Fit again, or name it with --recipe.")
        return load_recipe(source, card.settings).image_network(card.shape, len(card.class_names), self.weights)


def read_card(folder: Store) -> Card:
    try:
        found: Any = json.loads(folder.get(CARD))
        if found["format_version"] > CARD_FORMAT_VERSION:
            raise InputError(f"{folder.uri(CARD)} was written by a newer shadowgraph. Upgrade to read it.")
        return Card.model_validate(found)
    except MissingError:
        raise InputError(f"{folder.uri()} has no {CARD}. Give a folder that `fit` wrote.") from None
    except (ValidationError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder.uri(CARD)} is damaged. Fit again.") from None


def read_outputs(folder: Store, store: Store) -> tuple[Examples, Floats, Flags]:
    """The records whose membership is known, with the model's logits and that membership."""
    card = read_card(folder)
    reference = ingest(store, card.settings.reading())
    if reference.content_digest != card.dataset_digest:
        raise InputError(f"{card.settings.dataset} has changed since the fit. Fit again.")
    table = predictions.from_table(parquet.from_bytes(folder.get(PREDICTIONS), PREDICTIONS), folder.uri(PREDICTIONS))
    examples = reference.load().examples
    if table.membership is None or table.predictions.ids != examples.ids:
        raise InputError(f"{folder.uri(PREDICTIONS)} is not the one that `fit` wrote. Fit again.")
    rows = np.flatnonzero(table.membership.known)
    return examples.take(rows), table.predictions.outputs_NC[rows], table.membership.member[rows]

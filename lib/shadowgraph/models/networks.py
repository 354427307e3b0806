"""A torch network as a recipe. The engine trains it, with its own loop or with the recipe's."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from shadowgraph import images
from shadowgraph.data.examples import Examples
from shadowgraph.data.reference import Reference
from shadowgraph.data.views import USUAL_VIEWS
from shadowgraph.errors import InputError
from shadowgraph.inputs import Images, Inputs, Numbers, Texts
from shadowgraph.models import frozen, recipe_changes
from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.engine.hardware import best_device
from shadowgraph.models.engine.one_logit import LogitForEachClass
from shadowgraph.models.engine.probabilities import gives_probabilities
from shadowgraph.models.engine.state_dicts import with_weights
from shadowgraph.models.jobs import State
from shadowgraph.models.protocols import Identity
from shadowgraph.models.recipe import Recipe
from shadowgraph.models.remedies import Tunable
from shadowgraph.models.settings import TrainingSettings
from shadowgraph.models.viewing import ViewingEngine
from shadowgraph.records import Predictions
from shadowgraph.storage.locations import check_size

_QUICKER_BY, _FEWEST_QUICK_STEPS, _SMALLEST_TO_HALVE = 5, 1000, 28


@dataclass(frozen=True)
class NetworkPredictor:
    engine_for: Callable[[Examples], Engine]
    weights: State
    settings: TrainingSettings

    def predict(self, examples: Examples) -> Predictions:
        engine = self.engine_for(examples)
        views = ViewingEngine(engine, self.settings).views(self.weights)
        return Predictions(examples.ids, examples.labels, engine.predict(self.weights), "logits", views)


class NetworkKind:
    title: ClassVar[str] = "a Recipe"
    can_use_gpu: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = True

    @staticmethod
    def accepts(recipe: object) -> bool:
        return isinstance(recipe, Recipe)

    def __init__(self, recipe: Recipe, settings: TrainingSettings) -> None:
        self._recipe = recipe_changes.changed(
            replace(recipe, epochs=settings.epochs or recipe.epochs), settings.changes
        )
        self._settings = settings
        self._gives_probabilities = False  # `try_out` finds out.
        stop, epochs = settings.stop_after_epochs, self._recipe.epochs
        if stop and stop > epochs:
            raise InputError(f"stop_after_epochs is {stop}, but there are only {epochs}.")

    def key_fields(self) -> dict[str, Any]:
        return {
            "batch_size": self._recipe.batch_size,
            "epochs": self._recipe.epochs,
            "epochs_trained": self._settings.stop_after_epochs or self._recipe.epochs,
            "precision": self._settings.precision,
            **({"outputs": "probabilities"} if self._gives_probabilities else {}),
        }

    def tunable(self) -> Tunable:
        return recipe_changes.tunable(self._recipe)

    def libraries(self) -> set[str]:
        # The recipe spells out the model, so another release of torch changes only its rounding.
        return {"opacus"} if "dp_epsilon" in self._settings.changes else set()

    def try_out(self, reference: Reference) -> None:
        if not reference.class_names or reference.kind not in ("images", "texts", "numbers"):
            raise InputError(
                f"Recipe {self._settings.recipe} is a network, which classifies images, texts or rows of numbers. "
                "For a regression, or a table with text or empty cells, use a scikit-learn estimator or Pipeline."
            )
        needs = "texts" if self._recipe.characters else "images" if self._recipe.frozen else reference.kind
        if needs != reference.kind:
            raise InputError(f"Recipe {self._settings.recipe} is for {needs}, and the dataset holds {reference.kind}.")
        if (self._settings.views or 1) > 1 and (obstacle := self._obstacle_to_views(reference)):
            raise InputError(f"{obstacle} Leave `views` out.")
        engine = self._engine(reference, _made_up(reference, self._settings.image_size), None, torch.device("cpu"))
        self._gives_probabilities = engine.work.gives_probabilities

    def _obstacle_to_views(self, reference: Reference) -> str | None:
        if self._recipe.frozen:
            return "A recipe with frozen layers keeps their outputs for only one view of each record."
        if self._settings.views_from == "recipe":
            return None if self._recipe.augment else f"Recipe {self._settings.recipe} has no `augment` to make views."
        return None if reference.has_images else 'Flips and shifts are for images, unless views_from = "recipe".'

    def usual_views(self, reference: Reference) -> int:
        """A model that trained on several views of a record shows it best on several."""
        return USUAL_VIEWS if self._recipe.augment and not self._obstacle_to_views(reference) else 1

    def shortcuts(self, reference: Reference, members: int) -> list[dict[str, Any]]:
        """Brief shadows judge a record's difficulty as well as whole ones, even from smaller images."""
        recipe, settings = self._recipe, self._settings
        enough = math.ceil(_FEWEST_QUICK_STEPS * recipe.batch_size / max(members, 1))
        if settings.stop_after_epochs or (epochs := max(round(recipe.epochs / _QUICKER_BY), enough)) >= recipe.epochs:
            return []
        height, width = reference.shape(settings.image_size)[:2] if reference.has_images else (0, 0)
        halves = height == width >= _SMALLEST_TO_HALVE and not recipe.frozen
        return [*[{"epochs": epochs, "image_size": height // 2}] * halves, {"epochs": epochs}]

    def trainer(
        self, reference: Reference, examples: Examples, threads: int, identity: Identity | None
    ) -> ViewingEngine:
        """torch's threads belong to the whole process, so `dedicate_process` sets them."""
        return ViewingEngine(self._engine(reference, examples, identity), self._settings)

    def predictor(self, reference: Reference, weights: State, identity: Identity | None) -> NetworkPredictor:
        return NetworkPredictor(partial(self._engine, reference, identity=identity), weights, self._settings)

    def image_network(self, shape_HWC: tuple[int, ...], classes: int, weights: State) -> nn.Module:
        height, width, channels = shape_HWC
        first = frozen.build_frozen(self._recipe, shape_HWC) if self._recipe.frozen else nn.Identity()
        blank = first(torch.zeros(1, channels, height, width))
        model = with_weights(partial(self._recipe.build, tuple(blank.shape[1:])), classes, weights)
        last = LogitForEachClass(gives_probabilities(model, blank))
        return nn.Sequential(first, model, last).eval().requires_grad_(False)

    def _engine(
        self, reference: Reference, examples: Examples, identity: Identity | None, device: torch.device | None = None
    ) -> Engine:
        recipe, settings = self._recipe, self._settings
        data = examples.inputs.as_array(reference.shape(settings.image_size))
        if isinstance(examples.inputs, Texts):
            length = recipe.characters or reference.shape()[0]
            check_size(4 * length * len(data), f"The dataset, padded to {length:,} characters,")
            data = examples.inputs.code_points(length)
        elif recipe.frozen:
            if isinstance(examples.inputs, Numbers):  # Canaries, which no pixels could hold.
                data = 255 * data.transpose(0, 2, 3, 1)
            layers = frozen.build_frozen(recipe, data.shape[1:])
            if identity:
                data = frozen.cached_features(reference.artifact.store, layers, data, identity)
            else:
                data = frozen.features_of(layers, data, device or best_device())
        classes, stop, precision = len(examples.class_names), settings.stop_after_epochs, settings.precision
        return Engine(
            recipe, data, examples.labels, classes, stop_after_epochs=stop, precision=precision, device=device
        )


def _made_up(reference: Reference, image_size: int | None) -> Examples:
    noise = np.random.default_rng(0).integers(0, 256, (4, *reference.shape(image_size)), dtype=np.uint8)
    inputs: Inputs = Numbers(noise / 255)
    if reference.kind == "texts":
        inputs = Texts.of(["a", "few", "short", "words"])
    elif reference.has_images:
        inputs = Images([images.to_png(images.from_pixels(pixels)) for pixels in noise])
    return Examples(list("abcd"), inputs, np.array([0, 1, 0, 1], dtype=np.int64), reference.class_names)

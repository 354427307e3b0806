"""A recipe applied to a reference dataset: all that shadows and the practice target have in common."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from shadowgraph import images
from shadowgraph.data.examples import Examples
from shadowgraph.data.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.inputs import Images, Inputs, Numbers, Texts
from shadowgraph.models import frozen
from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.engine.hardware import Precision, best_device
from shadowgraph.models.estimators import Estimator, EstimatorEngine
from shadowgraph.models.recipe import Recipe
from shadowgraph.models.source import LiveRecipe, RecipeSource, find_recipe
from shadowgraph.records import Predictions
from shadowgraph.settings import Settings
from shadowgraph.storage.locations import check_size

# Raise this when a change to the engine changes what a recipe learns, beyond rounding.
ENGINE_VERSION = 1


def _typed(value: object) -> object:
    """A value from the command line is text, even if it reads as a number or as true."""
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return value.strip().lower() == "true"
    for number in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return number(str(value))
    return value


RecipeOptions = dict[str, Annotated[bool | int | float | str, BeforeValidator(_typed)]]


class TrainingSettings(Settings):
    recipe: str = Field(min_length=1)
    options: RecipeOptions = Field(default_factory=dict)
    epochs: PositiveInt | None = None
    stop_after_epochs: PositiveInt | None = None
    image_size: PositiveInt | None = None
    precision: Precision = "auto"
    seed: NonNegativeInt = 0
    checkpoint_minutes: PositiveFloat = 5


@dataclass(frozen=True)
class TrainingSpec:
    reference: Reference
    source: RecipeSource | LiveRecipe
    settings: TrainingSettings
    payload: dict[str, Any]
    """Everything that affects a model, but for its split."""

    @property
    def can_use_gpu(self) -> bool:
        return "epochs" in self.payload

    def recipe(self) -> Recipe | Estimator:
        return load_recipe(self.source, self.settings)

    def engine(
        self, examples: Examples, cache: bool = True, device: torch.device | None = None
    ) -> Engine | EstimatorEngine:
        """`cache` keeps the outputs of a recipe's frozen layers in the store."""
        recipe, settings = self.recipe(), self.settings
        data = examples.inputs.as_array(self.reference.shape(settings.image_size))
        labels, classes = examples.labels, len(examples.class_names)
        if not isinstance(recipe, Recipe):
            return EstimatorEngine(recipe, data, labels, classes)
        if isinstance(examples.inputs, Texts):
            length = recipe.characters or self.reference.shape()[0]
            check_size(4 * length * len(data), f"The dataset, padded to {length:,} characters,")
            data = examples.inputs.code_points(length)
        elif recipe.frozen:
            layers = frozen.build_frozen(recipe, data.shape[1:])
            if cache:
                identity = {"recipe": self.payload["recipe"], "options": settings.options}
                data = frozen.cached_features(self.reference.artifact.store, layers, data, identity)
            else:
                data = frozen.features_of(layers, data, device or best_device())
        stop, precision = settings.stop_after_epochs, settings.precision
        return Engine(recipe, data, labels, classes, stop_after_epochs=stop, precision=precision, device=device)

    def predictor(self, weights: dict[str, torch.Tensor]) -> "Predictor":
        """A model of this recipe that was trained elsewhere. Raises InputError unless `takes_weights`."""
        if not self.takes_weights:
            raise InputError("Weights need a torch recipe. For a scikit-learn model, audit a file of its predictions.")
        return Predictor(self, weights)

    @property
    def takes_weights(self) -> bool:
        return self.can_use_gpu

    def check(self) -> None:
        """Takes one step on made-up records, so that a recipe that can't run costs no requests."""
        if isinstance(self.recipe(), Recipe):
            noise = np.random.default_rng(0).integers(0, 256, (4, *self.payload["shape"]), dtype=np.uint8)
            inputs: Inputs = Numbers(noise / 255)
            if self.reference.kind == "texts":
                inputs = Texts.of(["a", "few", "short", "words"])
            elif self.reference.has_images:
                inputs = Images([images.to_png(images.from_pixels(pixels)) for pixels in noise])
            made_up = Examples(
                list("abcd"),
                inputs,
                np.zeros(len(noise), dtype=np.int64),
                self.reference.class_names,
            )
            self.engine(made_up, cache=False, device=torch.device("cpu"))


@dataclass(frozen=True)
class Predictor:
    spec: TrainingSpec
    weights: dict[str, torch.Tensor]

    def predict(self, examples: Examples) -> Predictions:
        engine = self.spec.engine(examples)
        assert isinstance(engine, Engine)
        return Predictions(examples.ids, examples.labels, engine.predict(self.weights), "logits")


def specify_training(reference: Reference, settings: TrainingSettings, live: LiveRecipe | None = None) -> TrainingSpec:
    source = live or find_recipe(settings.recipe)
    recipe = load_recipe(source, settings)
    if len(reference.class_names) < 2:
        raise InputError("The dataset has only one class, so there is nothing to train.")
    payload = {
        "engine_version": ENGINE_VERSION,
        "dataset": reference.content_digest,
        "shape": list(reference.shape(settings.image_size)),
        "recipe": source.fingerprint(),
        "seed": settings.seed,
    }
    if settings.options:
        payload["options"] = settings.options
    if isinstance(recipe, Recipe):
        needs = "texts" if recipe.characters else "images" if recipe.frozen else reference.kind
        if needs != reference.kind:
            raise InputError(f"Recipe {settings.recipe} is for {needs}, and the dataset holds {reference.kind}.")
        payload |= {
            "batch_size": recipe.batch_size,
            "epochs": recipe.epochs,
            "epochs_trained": settings.stop_after_epochs or recipe.epochs,
            "precision": settings.precision,
        }
    return TrainingSpec(reference, source, settings, payload)


def check_recipe(settings: TrainingSettings) -> None:
    """The checks that need no data."""
    load_recipe(find_recipe(settings.recipe), settings)


def load_recipe(source: RecipeSource | LiveRecipe, settings: TrainingSettings) -> Recipe | Estimator:
    recipe = source.load(settings.options)
    if not isinstance(recipe, Recipe):
        if settings.epochs or settings.stop_after_epochs:
            raise InputError("Epochs don't apply to a scikit-learn estimator. Set its own parameters instead.")
        return recipe
    recipe = replace(recipe, epochs=settings.epochs or recipe.epochs)
    if (settings.stop_after_epochs or 0) > recipe.epochs:
        raise InputError(f"stop_after_epochs is {settings.stop_after_epochs}, but there are only {recipe.epochs}.")
    return recipe

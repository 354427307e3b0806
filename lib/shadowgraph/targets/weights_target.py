"""A target that is a file of weights, which are loaded into a recipe's model and asked about every record."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import PositiveInt, PrivateAttr

from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.models.jobs import State
from shadowgraph.models.protocols import Predictor
from shadowgraph.models.trained.model import Contents
from shadowgraph.models.training import RecipeOptions, TrainingSettings, load_recipe, specify_training
from shadowgraph.provenance.source import LiveRecipe, find_recipe
from shadowgraph.settings import option
from shadowgraph.shadows.settings import AUTO, ShadowSettings
from shadowgraph.storage.artifacts import digest
from shadowgraph.storage.locations import open_file
from shadowgraph.storage.store import Store
from shadowgraph.targets.file_target import IN_MEMORY, FileSettings, FileTarget
from shadowgraph.targets.target import Runner, Target, TargetAnswers, subject_of
from shadowgraph.tasks import TASKS


class WeightsSettings(FileSettings):
    weights: str = option(..., "A `state_dict`, saved by safetensors or `torch.save`.", min_length=1)
    recipe: str | None = option(None, "The code that builds the model. Default: the shadows'.")
    options: RecipeOptions | None = option(None, "The recipe's own settings. Default: the shadows', for their recipe.")
    image_size: PositiveInt | None = option(None, "Resize images to this square. Default: the shadows'.")

    _live: LiveRecipe | None = PrivateAttr(None)
    _state: State | None = PrivateAttr(None)

    @classmethod
    def of_recipe(cls, weights: str, live: LiveRecipe) -> Self:
        """For a recipe that is an object in memory."""
        settings = cls(weights=weights)
        settings._live = live
        return settings

    @classmethod
    def of_module(cls, module: Any, live: LiveRecipe) -> Self:
        settings = cls.of_recipe(type(module).__name__, live)
        settings._state = {name: each.detach().cpu().clone() for name, each in module.state_dict().items()}
        return settings

    @property
    def input_files(self) -> list[str]:
        return [self.weights] if self._state is None else []

    @property
    def has_file(self) -> bool:
        return True

    def contents(self) -> Contents:
        return Contents(_read(self.weights, self._state)[0], is_network=True)

    def open(self, shadows: ShadowSettings | None, store: Store, runner: Runner) -> Target:
        training = self.training(shadows)
        load_recipe(self._live or find_recipe(training.recipe), training)
        return WeightsTarget(self.weights, training, self._live, self._state)

    def views_to_ask(self, shadows: ShadowSettings | None, reference: Reference) -> dict[str, Any]:
        if shadows is None or shadows.recipe == AUTO:
            return super().views_to_ask(shadows, reference)
        return {"views": _views(self.training(shadows), reference, self._live)}

    def training(self, shadows: ShadowSettings | None) -> TrainingSettings:
        """What the weights belong to: by default, the shadows' recipe."""
        recipe = self.recipe or (shadows.recipe if shadows else AUTO)
        if recipe == AUTO:
            raise InputError(
                "The target's weights need a recipe to build their model: set target.recipe, or give --recipe."
            )
        inherited = shadows.options if shadows and shadows.recipe == recipe else {}
        return TrainingSettings(
            recipe=recipe,
            options=inherited if self.options is None else self.options,
            changes=shadows.changes if shadows and shadows.recipe == recipe else {},
            image_size=self.image_size or (shadows.image_size if shadows else None),
            **_views_like(shadows, recipe),
        )


def _views_like(shadows: ShadowSettings | None, recipe: str) -> dict[str, Any]:
    """Only shadows of the same recipe are sure to manage the views that it would choose."""
    if shadows is None:
        return {}
    return {"views": shadows.views or (None if shadows.recipe == recipe else 1), "views_from": shadows.views_from}


def _views(training: TrainingSettings, reference: Reference, live: LiveRecipe | None) -> int:
    return training.views or load_recipe(live or find_recipe(training.recipe), training).usual_views(reference)


@dataclass(frozen=True)
class WeightsTarget(FileTarget):
    training: TrainingSettings
    live: LiveRecipe | None = None
    state: State | None = None
    """The weights, if they are in memory."""

    def predictor(self, reference: Reference) -> Predictor:
        return self._load(reference)[0]

    def observe(self, reference: Reference) -> TargetAnswers:
        (predictor, source), records = self._load(reference), reference.load().examples
        target = TASKS[reference.task].checked(predictor.predict(records), "The target's answers")
        subject = subject_of(target, reference, records, np.arange(len(records)))
        return TargetAnswers(open_file(self.location).key, source, subject)

    def _load(self, reference: Reference) -> tuple[Predictor, str]:
        weights, source = _read(self.location, self.state)
        training = self.training.model_copy(update={"views": _views(self.training, reference, self.live)})
        return specify_training(reference, training, self.live).predictor(weights), source


def _read(location: str, state: State | None) -> tuple[State, str]:
    """Also returns what pins them down."""
    from shadowgraph.models.networks.weights import load_weights  # Here, as it imports torch.

    if state is not None:
        return state, IN_MEMORY
    data = (file := open_file(location)).read()
    return load_weights(data, str(file)), f"sha256:{digest(data)}"

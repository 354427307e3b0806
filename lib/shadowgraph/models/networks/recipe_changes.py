"""Changes to a torch recipe that need none to its code."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError
from torch import nn

from shadowgraph.errors import InputError
from shadowgraph.models.engine.heads import CLASSES, Head
from shadowgraph.models.networks import dp_sgd
from shadowgraph.models.recipe import Recipe
from shadowgraph.models.remedies import Tunable
from shadowgraph.models.settings import RecipeOptions
from shadowgraph.settings import Settings, explain

_IN_THE_OPTIMISER = {"learning_rate": "lr", "weight_decay": "weight_decay"}


class _Changes(Settings):
    epochs: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    weight_decay: NonNegativeFloat | None = None
    dp_epsilon: PositiveFloat | None = None
    dp_clip: PositiveFloat = 1.0
    dp_noise: bool = True


def tunable(recipe: Recipe) -> Tunable:
    if recipe.train:  # Its own loop decides all the rest.
        return Tunable("network", {"epochs": recipe.epochs, "dp_noise": True})
    current = _Changes(epochs=recipe.epochs, batch_size=recipe.batch_size).model_dump()
    defaults = getattr(recipe.optimizer, "keywords", {})
    return Tunable("network", current | {name: defaults.get(key) for name, key in _IN_THE_OPTIMISER.items()})


def changed(recipe: Recipe, given: RecipeOptions, head: Head = CLASSES) -> Recipe:
    for name in given:
        tunable(recipe).check(name)
    try:
        changes = _Changes.model_validate(given)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    recipe = replace(recipe, epochs=changes.epochs or recipe.epochs, batch_size=changes.batch_size or recipe.batch_size)
    if values := {key: getattr(changes, name) for name, key in _IN_THE_OPTIMISER.items() if name in given}:
        recipe = replace(recipe, optimizer=partial(_optimiser, recipe, values))
    recipe = dp_sgd.private(recipe, head, changes.dp_epsilon, changes.dp_clip) if changes.dp_epsilon else recipe
    return recipe if changes.dp_noise else dp_sgd.without_noise(recipe)


def _optimiser(recipe: Recipe, values: dict[str, Any], parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
    optimiser = recipe.optimizer(parameters)
    if lacking := values.keys() - optimiser.defaults.keys():
        raise InputError(f"The recipe's optimiser has no {lacking.pop()}.")
    for group in optimiser.param_groups:
        group.update(values)
    return optimiser

"""A recipe trained with differential privacy, by Opacus."""

import importlib.util
import warnings
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch.utils.data import DataLoader, TensorDataset

from shadowgraph.errors import optional_library
from shadowgraph.models.engine.heads import Head
from shadowgraph.models.recipe import Recipe

DELTA = 1e-5


def private(recipe: Recipe, head: Head, epsilon: float, clip: float) -> Recipe:
    """It keeps the recipe's optimiser, schedule, loss and augmentation, and its batch size on average."""
    _opacus()
    return replace(recipe, build=partial(_build, recipe), train=partial(_train, recipe, head, epsilon, clip))


def without_noise(recipe: Recipe) -> Recipe:
    """Wherever its own loop uses Opacus, gradients are still clipped but get no noise."""
    uses_opacus = recipe.train and importlib.util.find_spec("opacus")
    return replace(recipe, train=partial(_train_without_noise, recipe.train)) if uses_opacus else recipe


def _train_without_noise(train: Any, *arguments: Any) -> object:
    optimiser = _opacus().optimizers.DPOptimizer
    set_up = optimiser.__init__

    def add_no_noise(self: Any) -> None:
        # Only for this call, since the recipe may ask its accountant for an epsilon.
        with patch.object(self, "noise_multiplier", 0.0):
            type(self).add_noise(self)

    def set_up_quietly(self: Any, *given: Any, **named: Any) -> None:
        set_up(self, *given, **named)
        self.add_noise = partial(add_no_noise, self)

    with patch.object(optimiser, "__init__", set_up_quietly):
        return train(*arguments)


def _opacus() -> ModuleType:
    return optional_library("opacus", "dp_epsilon", "opacus")


def _build(recipe: Recipe, shape: tuple[int, ...], outputs: int) -> nn.Module:
    """Batch norm mixes records, so it becomes group norm."""
    model: nn.Module = _opacus().validators.ModuleValidator.fix(recipe.build(shape, outputs))
    for layer in model.modules():
        if getattr(layer, "inplace", False):  # Opacus's hooks need the values that it would overwrite.
            layer.inplace = False  # type: ignore[assignment]
    return model


def _train(
    recipe: Recipe,
    head: Head,
    epsilon: float,
    clip: float,
    model: nn.Module,
    inputs: Tensor,
    labels: Tensor,
    epochs: int,
) -> None:
    with warnings.catch_warnings(action="ignore"):  # That its noise is not for production, and of its own hooks.
        wrapped, optimiser, batches = (
            _opacus()
            .PrivacyEngine(accountant="rdp")
            .make_private_with_epsilon(
                module=model,
                optimizer=recipe.optimizer(model.parameters()),
                data_loader=DataLoader(TensorDataset(torch.arange(len(labels))), recipe.batch_size),
                target_epsilon=epsilon,
                target_delta=DELTA,
                epochs=epochs,
                max_grad_norm=clip,
            )
        )
        by_step = recipe.schedule_every == "step"
        schedule = recipe.schedule and recipe.schedule(optimiser, epochs * (len(batches) if by_step else 1))
        if isinstance(schedule, ReduceLROnPlateau):  # The training loss is not private.
            schedule = None
        for _ in range(epochs):
            for (rows,) in batches:
                outputs = wrapped(recipe.augment(inputs[rows]) if recipe.augment else inputs[rows])
                head.loss(recipe.loss, outputs, labels[rows]).backward()
                optimiser.step()
                optimiser.zero_grad()
                if schedule and by_step:
                    schedule.step()
            if schedule and not by_step:
                schedule.step()
    wrapped.to_standard_module()

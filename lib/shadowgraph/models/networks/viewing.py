"""Asks networks about further views of each record."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from shadowgraph.data.outputs.views import Views, moved_pixels
from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.jobs import Checkpoints, Job, State, Trained
from shadowgraph.models.settings import TrainingSettings


@dataclass(frozen=True)
class ViewingEngine:
    engine: Engine
    settings: TrainingSettings

    @property
    def description(self) -> str:
        return self.engine.description

    @property
    def at_once(self) -> int:
        return self.engine.at_once

    def train(self, jobs: Sequence[Job], kept: Checkpoints | None = None) -> Iterator[Trained]:
        return (replace(each, detail=self.views(each.weights)) for each in self.engine.train(jobs, kept))

    def estimate_seconds(self, members: int, records: int) -> float:
        return self.engine.estimate_seconds(members, records * (self.settings.views or 1))

    def views(self, weights: State) -> Views | None:
        further = [self.engine.predict(weights, self._change(view)) for view in range(1, self.settings.views or 1)]
        return Views(np.stack(further)) if further else None

    def _change(self, view: int) -> Callable[[Tensor, int], Tensor]:
        augment = self.engine.work.recipe.augment
        return (
            partial(_augmented, augment, view)
            if self.settings.views_from == "recipe" and augment
            else partial(_moved, view)
        )


def _moved(view: int, images_NCHW: Tensor, first_row: int) -> Tensor:
    rows, columns = (
        torch.from_numpy(each).to(images_NCHW.device) for each in moved_pixels(view, *images_NCHW.shape[2:])
    )
    return images_NCHW[:, :, rows[:, None], columns]


def _augmented(augment: Callable[[Tensor], Tensor], view: int, inputs: Tensor, first_row: int) -> Tensor:
    """Seeded, so that models on one kind of device get the same views."""
    torch.manual_seed(int(np.random.default_rng([view, first_row]).integers(2**32)))
    return augment(inputs)

"""One model in training: its weights, optimiser, schedule and random state."""

import copy
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from shadowgraph.models.engine.averaging import WeightAverage
from shadowgraph.models.engine.heads import CLASSES, Head
from shadowgraph.models.engine.updates import ask_for_fast_kernels
from shadowgraph.models.engine.winograd import use_winograd
from shadowgraph.models.jobs import Job
from shadowgraph.models.recipe import Recipe
from shadowgraph.progress import log

# Small inputs are predicted in larger batches than they train in. Large ones, which could fill memory, are not.
_VALUES_PER_PREDICTION = {"cpu": 2**17, "cuda": 2**20}

Change = Callable[[Tensor, int], Tensor]
"""From a batch of inputs, and the number of its first row, to other inputs."""


@dataclass(frozen=True)
class Workload:
    """What all the models of one engine share. The tensors are on the device, and are never written."""

    recipe: Recipe
    data: Tensor
    """Pixels, as bytes with channels last; float32 features of any shape; or int32 code points."""
    labels: Tensor
    outputs: int
    epochs: int
    """How many of the recipe's epochs to run. The schedule is always that of the whole recipe."""
    dtype: torch.dtype
    memory_format: torch.memory_format
    head: Head = CLASSES
    gives_probabilities: bool = False
    averages_weights: bool = False

    @property
    def device(self) -> torch.device:
        return self.data.device

    @property
    def input_shape(self) -> tuple[int, ...]:
        shape = tuple(self.data.shape[1:])
        return (shape[2], shape[0], shape[1]) if self.data.dtype == torch.uint8 else shape

    def inputs(self, rows: Tensor) -> Tensor:
        batch = self.data.index_select(0, rows)
        if batch.dtype != torch.uint8:
            return batch if batch.is_floating_point() else batch.long()
        return (batch.permute(0, 3, 1, 2) / 255).contiguous(memory_format=self.memory_format)

    def build(self, seed: int, outputs: int | None = None) -> nn.Module:
        _seed_the_host(seed)
        model = self.recipe.build(self.input_shape, outputs or self.outputs).train().to(self.device)
        if self.memory_format == torch.channels_last:
            model.to(memory_format=self.memory_format)  # type: ignore[call-overload]
        return model

    def build_for(self, job: Job) -> nn.Module:
        if job.start_seed is None:
            return self.build(job.seed)
        model = self.build(job.start_seed)
        _seed_the_host(job.seed)  # Models that start alike must still draw their own noise.
        return model

    @torch.no_grad()
    def predict(self, model: nn.Module, change: Change | None = None) -> NDArray[np.float32]:
        """The outputs of every record."""
        model.eval()
        outputs = torch.empty(len(self.labels), self.outputs, device=self.device)
        batch_size = max(self.recipe.batch_size, _VALUES_PER_PREDICTION[self.device.type] // self.data[0].numel())
        for number, rows in enumerate(torch.arange(len(outputs), device=self.device).split(batch_size)):
            inputs = self.inputs(rows)
            if change:
                inputs = change(inputs, number * batch_size).contiguous(memory_format=self.memory_format)
            outputs[rows] = self.head.read(model(inputs).float(), self.gives_probabilities)
        return outputs.cpu().numpy()

    def autocast(self, keep_casts: bool = False) -> torch.autocast:
        return torch.autocast(
            self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16, cache_enabled=keep_casts
        )


def _seed_the_host(seed: int) -> None:
    # A recipe may draw from any of these. Not torch.manual_seed, which would also reseed a companion on the GPU.
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


def _own(function: Callable[..., Tensor], device: torch.device) -> Callable[..., Tensor]:
    """A loss or augmentation that is a module may hold tensors or state, so each model gets a copy."""
    return copy.deepcopy(function).to(device) if isinstance(function, nn.Module) else function


class Learner:
    def __init__(self, work: Workload, job: Job) -> None:
        self.work, self.job = work, job
        recipe = work.recipe
        self._shuffler = np.random.default_rng(job.seed)
        self.model = work.build_for(job)
        if work.device.type == "cpu" and work.dtype == torch.float32:
            use_winograd(self.model)
        self.optimizer = recipe.optimizer(self.model.parameters())

        self._rows = np.flatnonzero(job.members)
        self._rows_per_epoch = len(self._rows) - self._leaves_out_last_record()
        self.steps_per_epoch = math.ceil(self._rows_per_epoch / recipe.batch_size)
        ticks = recipe.epochs * (self.steps_per_epoch if recipe.schedule_every == "step" else 1)
        self._schedule = recipe.schedule(self.optimizer, ticks) if recipe.schedule else None
        self.steps, self.steps_done = self.steps_per_epoch * work.epochs, 0
        self.losses: list[float] = []
        """What a schedule that watches the loss has been told."""
        self._loss_sum = torch.zeros((), device=work.device) if isinstance(self._schedule, ReduceLROnPlateau) else None
        self._loss = _own(recipe.loss, work.device)
        self._augment = _own(recipe.augment, work.device) if recipe.augment else None
        self._average = WeightAverage(self.model) if work.averages_weights else None
        ask_for_fast_kernels(self.optimizer, work.device)

    def _leaves_out_last_record(self) -> bool:
        """Batch norm refuses a batch of one. A random half's size should not decide whether a run fails."""
        has_batch_norm = any(isinstance(m, nn.modules.batchnorm._BatchNorm) for m in self.model.modules())
        return has_batch_norm and len(self._rows) % self.work.recipe.batch_size == 1

    def batches(self) -> Iterator[Tensor]:
        """The rows of each step, on the device. The schedule and the average advance between them."""
        recipe = self.work.recipe
        for epoch in range(self.work.epochs):
            order = torch.from_numpy(self._shuffler.permutation(self._rows)[: self._rows_per_epoch])
            if self.work.device.type == "cuda":  # From pinned memory, the host need not wait for the stream.
                order = order.pin_memory().to(self.work.device, non_blocking=True)
            for rows in order.split(recipe.batch_size):
                if self._average:
                    self._average.update(self.steps_done)
                self.steps_done += 1
                yield rows
                if recipe.schedule_every == "step":
                    self._advance_schedule(self.steps_done - 1, steps=1)
            if recipe.schedule_every == "epoch":
                self._advance_schedule(epoch, self.steps_per_epoch)

    def _advance_schedule(self, tick: int, steps: int) -> None:
        if isinstance(self._schedule, ReduceLROnPlateau) and self._loss_sum is not None:
            if tick == len(self.losses):  # Otherwise this is a replay, after a checkpoint.
                self.losses.append(float(self._loss_sum) / steps)
                self._loss_sum.zero_()
            before = self.optimizer.param_groups[0]["lr"]
            self._schedule.step(self.losses[tick])
            if (rate := self.optimizer.param_groups[0]["lr"]) != before and tick + 1 == len(self.losses):
                log.info(
                    "%s: the loss has levelled off at %.3f. The rate is now %.2g.",
                    self.job.name,
                    self.losses[tick],
                    rate,
                )
        elif self._schedule:
            self._schedule.step()

    def tensors(self) -> dict[str, Tensor]:
        """All that training changes, apart from the optimiser's state."""
        found: dict[str, Tensor] = {**dict(self.model.named_parameters()), **dict(self.model.named_buffers())}
        for owner, part in (("loss", self._loss), ("augment", self._augment)):
            if isinstance(part, nn.Module):
                found |= {f"{owner}/{name}": tensor for name, tensor in part.named_buffers()}
        if self._average:
            found |= {f"average/{name}": tensor for name, tensor in self._average.means.items()}
        return found if self._loss_sum is None else found | {"loss/sum": self._loss_sum}

    def has_diverged(self) -> bool:
        return any(bool(weight.isnan().any()) for weight in self.model.parameters())

    def step(self, rows: Tensor) -> None:
        work = self.work
        inputs = work.inputs(rows)
        if self._augment:
            inputs = self._augment(inputs)
        with work.autocast():
            outputs = self.model(inputs)
        loss = work.head.loss(self._loss, outputs.float(), work.labels.index_select(0, rows))
        loss.backward()
        if self._loss_sum is not None:
            self._loss_sum.add_(loss.detach())
        self.optimizer.step()
        self.model.zero_grad()

    def finish(self) -> NDArray[np.float32]:
        """Ends training, and gives the outputs of every record."""
        if self._average and self.steps_done:
            self._average.finish(self.steps_done)
        # A GPU can afford the outputs' full precision. On a CPU with bf16 it would add a tenth to the cost.
        if self.work.device.type == "cuda":
            return self.work.predict(self.model)
        with self.work.autocast(keep_casts=True):  # Otherwise each batch would cast every weight again.
            return self.work.predict(self.model)

"""The loop that fine-tunes a classifier or a language model, as transformers' Trainer does."""

import math
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any

import numpy as np
import torch

from shadowgraph.models.engine.hardware import compute_dtype
from shadowgraph.models.hugging_face.hyperparameters import Hyperparameters
from shadowgraph.models.hugging_face.logged_rates import schedule_of
from shadowgraph.models.jobs import Precision
from shadowgraph.records import Rows

Losses = Callable[[Rows, Rows], Iterator[torch.Tensor]]
"""From some records, and all those of their step, to losses that add up to their part of the step's mean."""

_LEAST_SHARE_UNPADDED = 0.6


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    # A CPU prepares its bf16 kernels anew for each shape, and the length of a batch keeps changing.
    dtype = compute_dtype(device, "fp32" if precision == "auto" and device.type == "cpu" else precision)
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def steps_taken(chosen: Hyperparameters, members: int) -> int:
    return max(round(_steps_planned(chosen, members) * chosen.share_trained), 1)


def _steps_planned(chosen: Hyperparameters, members: int) -> int:
    return chosen.steps or math.ceil(chosen.epochs * math.ceil(members / chosen.batch_size))


def fit(network: Any, chosen: Hyperparameters, rows: Rows, losses: Losses, steps: int | None = None) -> None:
    planned = _steps_planned(chosen, len(rows))
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    groups = [  # As in Trainer, biases and the scales of normalisations don't decay.
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": chosen.weight_decay},
        {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    betas = chosen.adam_beta1, chosen.adam_beta2
    optimizer = torch.optim.AdamW(groups, chosen.learning_rate, betas, chosen.adam_epsilon, fused=True)
    schedule = schedule_of(optimizer, chosen.schedule, chosen.warmup, planned)
    batches = (batch for _ in count() for batch in torch.randperm(len(rows)).split(chosen.batch_size))
    network.train()
    for batch in islice(batches, steps or steps_taken(chosen, len(rows))):
        for part in batch.split(chosen.pass_size or chosen.batch_size):
            for loss in losses(rows[part.numpy()], rows[batch.numpy()]):
                loss.backward()
        if chosen.max_grad_norm:
            torch.nn.utils.clip_grad_norm_(weights, chosen.max_grad_norm)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()


def passes(lengths: Rows, device: torch.device) -> Iterator[Rows]:
    """A CPU pays for each token of padding, so there short texts pass apart from long. The gradient is the same."""
    left = np.arange(len(lengths))
    while len(left):
        shortest = _LEAST_SHARE_UNPADDED * lengths[left].max() if device.type == "cpu" else 0
        taken, left = left[lengths[left] >= shortest], left[lengths[left] < shortest]
        yield taken

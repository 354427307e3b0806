"""Finds the epochs and the batch size that a Keras model was fitted with. Its file keeps only their number of steps.

That number allows a few of the usual batch sizes. Where it allows several, trial fits tell them apart: for the same
steps, larger batches mean more passes and so a lower loss, and smaller squared gradients in the optimiser's state.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from shadowgraph.errors import InputError
from shadowgraph.models.keras_networks.design import keras_library

_DEFAULT_BATCH = 32  # Keras's own.
_USUAL_BATCHES = (*(2**power for power in range(3, 13)), 10, 20, 50, 100, 200, 500, 1000)
_COMMONEST = (16, 32, 64, 128, 256)
_USUAL_SPLITS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.33)
_CLEARLY_NEARER = math.log(2) / 2  # Half of what a doubled batch does to the squared gradients alone.
_FROM_SEED_TO_SEED = 0.1  # How far two fits of one schedule are apart, in `unsettledness`.
_TINY = 1e-30
_SAY_BOTH = "Say how it was fitted, with --epochs E and --option batch_size=B."


@dataclass(frozen=True, order=True)
class Schedule:
    batch_size: int
    epochs: int
    holds_out: bool = False
    """Whether the steps add up only if `validation_split` kept some of the records from it."""


def possible_schedules(
    steps: int, records: int, epochs: int | None = None, batch_size: int | None = None, each_epoch: int | None = None
) -> list[Schedule]:
    """By rising batch size. `epochs` and `batch_size` are the user's word, and `each_epoch` the steps of a history."""
    if epochs and (batch_size or not steps):
        return [Schedule(batch_size or _DEFAULT_BATCH, epochs)]
    if epochs and steps % epochs == 0:
        each_epoch = steps // epochs

    def adding_up(size: int, count: int, holds_out: bool = False) -> list[Schedule]:
        own = max(math.ceil(count / size), 1)
        passes, left = divmod(steps, own)
        # After early stopping, the weights may be those of an earlier epoch than the steps say.
        is_possible = steps and not left and each_epoch in (None, own) and (epochs or 0) <= passes
        return [Schedule(size, epochs or passes, holds_out)] if is_possible else []

    def of_size(size: int) -> list[Schedule]:
        split = [each for share in _USUAL_SPLITS for each in adding_up(size, int(records * (1 - share)), True)]
        return adding_up(size, records) or split[:1]

    sizes = [batch_size] if batch_size else sorted(size for size in _USUAL_BATCHES if size < records)
    found = [each for size in sizes for each in of_size(size)]
    if not found and each_epoch and not batch_size:
        found = adding_up(math.ceil(records / each_epoch), records)
    if not found:
        raise InputError(
            f"The Keras model's optimiser took {steps:,} steps, which does not show its epochs and batch size on "
            f"{records:,} training records. {_SAY_BOTH}"
        )
    return found


def nearest_schedule(possible: list[Schedule], lead_of: Callable[[Schedule], float]) -> Schedule:
    """`lead_of` fits a trial, and gives its `unsettledness` less the target's. That falls as batches grow.

    Schedules over all the records come first. The others can only show that none of those is to be trusted.
    """
    lead = cache(lead_of)
    whole, partial = ([each for each in possible if each.holds_out == side] for side in (False, True))
    if whole:
        best = _nearest(whole, lead)
        if not partial or abs(lead(best)) <= _CLEARLY_NEARER:
            return best
        # The seed may have sent the search the wrong way.
        best = min([best, *(each for each in whole if each.batch_size in _COMMONEST)], key=lambda each: abs(lead(each)))
        if abs(lead(best)) <= abs(lead(_nearest(partial, lead))) + _CLEARLY_NEARER:
            return best
    raise InputError(
        f"The Keras model's epochs and batch size can't be told from its optimiser's steps. {_SAY_BOTH} If it had a "
        "`validation_split`, also move those last rows of the training file to a file of their own, and give that as "
        "--validation, since they are not members."
    )


def _nearest(possible: list[Schedule], lead: Callable[[Schedule], float]) -> Schedule:
    tried: list[Schedule] = []
    low, high = 0, len(possible) - 1
    while low <= high and len(possible) > 1:
        middle = (low + high) // 2 if tried else _likeliest(possible)
        tried.append(trial := possible[middle])
        if abs(lead(trial)) < _FROM_SEED_TO_SEED:
            break
        low, high = (middle + 1, high) if lead(trial) > 0 else (low, middle - 1)
    return min(tried, key=lambda each: abs(lead(each)), default=possible[0])


def _likeliest(possible: list[Schedule]) -> int:
    return int(np.argmin([abs(math.log(each.batch_size / _DEFAULT_BATCH)) for each in possible]))


def unsettledness(model: Any, loss: float) -> float:
    """On a log scale, its loss on its training records and the squared gradients that Adam and RMSprop keep.

    Those of a small layer vary much from seed to seed, so each layer counts by its size.
    """
    as_array = keras_library().ops.convert_to_numpy
    kept = [as_array(each) for each in model.optimizer.variables if each.name.endswith("velocity")]
    sizes, logs = [each.size for each in kept], [math.log(each.mean() + _TINY) for each in kept]
    return math.log(abs(loss) + _TINY) + (float(np.average(logs, weights=sizes)) if kept else 0.0)

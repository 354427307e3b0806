"""The learning rates that a run logged. Unlike its arguments, they show an optimiser that the script made itself."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from shadowgraph.models.hugging_face.library import transformers

ROUNDING = 0.01  # Old versions logged a rate with few digits.
_MOST_STEPS_SKIPPED = 20  # In fp16, the schedule waits while the scale of the loss halves from its start of 2**16.


def logged_rates(state: dict[str, Any]) -> dict[int, float]:
    """By step."""
    entries = [entry for entry in state.get("log_history", ()) if entry.get("learning_rate")]
    return {entry.get("step", place): entry["learning_rate"] for place, entry in enumerate(entries)}


def schedule_of(optimizer: Any, name: str, warmup: float, steps: int) -> Any:
    """`warmup` is in steps or, below 1, a share of them."""
    return transformers().get_scheduler(
        name, optimizer, int(warmup) if warmup >= 1 else math.ceil(warmup * steps), steps
    )


def peaks_that_fit(
    state: dict[str, Any], schedules: Sequence[str], warmup: float, skips_steps: bool
) -> list[tuple[str, float]]:
    """Each of these schedules that gives the logged rates, with the peak that it needs for that."""
    rates, found = logged_rates(state), []
    for name in schedules:
        unused = torch.optim.SGD([torch.zeros(1)], lr=1)
        share: Callable[[int], float] = schedule_of(unused, name, warmup, state["max_steps"]).lr_lambdas[0]
        # A step logs the rate that it used or, in older versions, that of the next.
        for lag in (1, 0, *range(2, _MOST_STEPS_SKIPPED * skips_steps)):
            shares = np.array([share(max(step - lag, 0)) for step in rates])
            if shares.all() and np.ptp(peaks := np.array([*rates.values()]) / shares) <= ROUNDING * peaks[0]:
                found.append((name, float(f"{np.median(peaks):.4g}")))
    return found

"""The GPU kernel of single-pass Adam. Triton comes with torch's CUDA builds for Linux."""

import math
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from shadowgraph.models.engine.adam_state import AdamState

_BLOCK = 2048


def update_on_gpu(state: AdamState, gradient: Tensor, group: dict[str, Any]) -> None:
    count = gradient.numel()
    beta1, beta2 = group["betas"]
    _adam[(triton.cdiv(count, _BLOCK),)](
        state.master,
        state.working,
        gradient,
        state.mean,
        state.mean_square,
        state.steps,
        group["lr"] if isinstance(group["lr"], Tensor) else float(group["lr"]),
        count,
        # Both forms are taken in double precision: 1 - 0.999 in fp32 is wrong in the fifth digit.
        1.0 - beta1,
        1.0 - beta2,
        math.log(beta1) if beta1 else -math.inf,
        math.log(beta2) if beta2 else -math.inf,
        float(group["eps"]),
        float(group["weight_decay"]),
        RATE_ON_DEVICE=isinstance(group["lr"], Tensor),
        DECOUPLED=group["decoupled_weight_decay"],
        BLOCK=_BLOCK,
        num_warps=8,
    )


@triton.jit(do_not_specialize=["rate"])
def _adam(
    masters: tl.tensor,
    workings: tl.tensor,
    gradients: tl.tensor,
    means: tl.tensor,
    mean_squares: tl.tensor,
    steps: tl.tensor,
    rate: tl.tensor,
    count: tl.tensor,
    share1: tl.tensor,
    share2: tl.tensor,
    log_beta1: tl.tensor,
    log_beta2: tl.tensor,
    eps: tl.tensor,
    weight_decay: tl.tensor,
    RATE_ON_DEVICE: tl.constexpr,
    DECOUPLED: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    weight = tl.load(masters + at, inside, eviction_policy="evict_first")
    gradient = tl.load(gradients + at, inside, eviction_policy="evict_first").to(tl.float32)
    mean = tl.load(means + at, inside, eviction_policy="evict_first")
    mean_square = tl.load(mean_squares + at, inside, eviction_policy="evict_first")
    step = tl.load(steps)
    lr = tl.load(rate) if RATE_ON_DEVICE else rate

    if DECOUPLED:
        weight -= lr * weight_decay * weight
    else:
        gradient += weight_decay * weight
    mean += share1 * (gradient - mean)
    mean_square += share2 * (gradient * gradient - mean_square)
    correction1 = 1 - tl.exp(step * log_beta1)
    correction2 = 1 - tl.exp(step * log_beta2)
    weight -= (lr / correction1) * mean / (tl.sqrt(mean_square) * tl.rsqrt(correction2) + eps)

    tl.store(means + at, mean, inside, eviction_policy="evict_first")
    tl.store(mean_squares + at, mean_square, inside, eviction_policy="evict_first")
    tl.store(masters + at, weight, inside, eviction_policy="evict_first")
    tl.store(workings + at, weight.to(workings.dtype.element_ty), inside)

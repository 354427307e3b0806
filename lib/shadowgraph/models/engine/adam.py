"""Adam that reads bf16 gradients and writes bf16 working weights in its one pass over memory.

At small batch sizes a large layer's step is bound by memory traffic. Separate casts around the fused
optimiser move 40 bytes per weight; this moves 28. The arithmetic is torch's, in fp32.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, AdamW, Optimizer

from shadowgraph.models.engine.adam_state import AdamState
from shadowgraph.progress import log

_WEIGHTS_IN_CACHE = 2**19

Moments = dict[int, dict[str, Any]]
"""What an optimiser remembers of each weight, by the weight's position."""


class SinglePassAdam:
    """Stands in for a stock Adam or AdamW. It reads that optimiser's settings, so schedules still apply."""

    @staticmethod
    def can_replace(optimizer: Optimizer, device: torch.device) -> bool:
        return (
            type(optimizer) in (Adam, AdamW)
            and not any(group["amsgrad"] or group["maximize"] for group in optimizer.param_groups)
            and not (optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks)
            and (device.type == "cpu" or _gpu_kernel_works(device))
        )

    def __init__(self, optimizer: Optimizer, copy_of: dict[Tensor, Tensor]) -> None:
        self._optimizer = optimizer
        self._states = {
            master: AdamState(
                master,
                copy_of.get(master, master),
                torch.zeros_like(master),
                torch.zeros_like(master),
                torch.zeros((), device=master.device),
            )
            for group in optimizer.param_groups
            for master in group["params"]
        }
        self._update: Callable[[AdamState, Tensor, dict[str, Any]], None] = _update_on_cpu
        if next(iter(self._states)).is_cuda:
            from shadowgraph.models.engine.adam_gpu import update_on_gpu

            self._update = update_on_gpu
        # Schedulers warn unless they have seen the optimiser step. With no gradients this changes nothing.
        optimizer.step()

    @torch.no_grad()
    def step(self) -> None:
        for group in self._optimizer.param_groups:
            states = (self._states[master] for master in group["params"])
            used = [(state, state.working.grad) for state in states if state.working.grad is not None]
            if used:
                torch._foreach_add_([state.steps for state, _ in used], 1)
            for state, gradient in used:
                self._update(state, gradient, group)

    def state(self) -> Moments:
        return {
            position: {"step": each.steps, "exp_avg": each.mean, "exp_avg_sq": each.mean_square}
            for position, each in enumerate(self._states.values())
        }

    @torch.no_grad()
    def resume(self, state: Moments) -> None:
        ours = self.state()
        for position, values in state.items():
            for name, value in values.items():
                ours[position][name].copy_(value)
        for each in self._states.values():
            each.working.copy_(each.master)


@cache
def _gpu_kernel_works(device: torch.device) -> bool:
    """Triton compiles on the spot, which can fail. So the kernel must first match torch on this very device."""
    start, gradient = torch.linspace(-1, 1, 3000, device=device), torch.linspace(2, -1, 3000, device=device).bfloat16()
    expected, actual, working = start.clone(), start.clone(), start.bfloat16()
    expected.grad, working.grad = gradient.float(), gradient
    try:
        replaced, stock = (Adam([weight], lr=0.1, weight_decay=0.1) for weight in (actual, expected))
        ours = SinglePassAdam(replaced, {actual: working})
        for rate in (0.1, 0.1, torch.tensor(0.1, device=device)):
            replaced.param_groups[0]["lr"] = rate
            ours.step()
            stock.step()
        torch.testing.assert_close(actual, expected, rtol=0, atol=1e-3)
        torch.testing.assert_close(working, actual.bfloat16())
    except Exception as error:  # No Triton, no C compiler, a GPU that it doesn't support, or a wrong result.
        log.info("Using torch's own Adam, as the single-pass kernel does not work here: %s", str(error)[:200])
        return False
    return True


def _update_on_cpu(state: AdamState, gradient: Tensor, group: dict[str, Any]) -> None:
    """Casts and updates a piece at a time, so that the fp32 gradient never leaves the cache."""
    fused = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
    tensors = (state.master, state.working, gradient, state.mean, state.mean_square)
    pieces = (tensor.as_strided((tensor.numel(),), (1,)).split(_WEIGHTS_IN_CACHE) for tensor in tensors)
    for master, working, piece, mean, mean_square in zip(*pieces, strict=True):
        fused(
            [master],
            [piece.float()],
            [mean],
            [mean_square],
            [],
            [state.steps],
            lr=float(group["lr"]),
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            weight_decay=group["weight_decay"],
            eps=group["eps"],
            amsgrad=False,
            maximize=False,
        )
        if state.working is not state.master:
            working.copy_(master)

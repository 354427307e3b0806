"""The optimiser's step, with as few passes over the weights as possible.

In bf16 the optimiser owns fp32 *master* weights, while dense and convolution layers compute with bf16
*working* copies. That is autocast's arithmetic, but the casts happen here, where Adam can do them in the
one pass that it makes anyway.
"""

from collections import Counter
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from shadowgraph.models.engine.adam import Moments, SinglePassAdam

_CAST_BY_AUTOCAST = (nn.Linear, nn.Conv1d, nn.Conv2d)


class Update(Protocol):
    def step(self) -> None: ...

    def state(self) -> Moments:
        """In torch's names, so that a checkpoint suits either kind of update."""

    def resume(self, state: Moments) -> None:
        """After the master weights have been restored."""


class WorkingWeights:
    """Swaps a model's weights for copies in the compute precision, until `restore`."""

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        self.copy_of: dict[Tensor, Tensor] = {}
        self._swapped: list[tuple[nn.Module, str, nn.Parameter]] = []
        owners = Counter(weight for module in model.modules() for weight in module.parameters(recurse=False))
        for module in model.modules():
            if type(module) not in _CAST_BY_AUTOCAST:
                continue
            for name, master in list(module.named_parameters(recurse=False)):
                # A tied weight's other owner may need full precision; autocast handles that one.
                # A hook would stay behind on the master, and never fire.
                hooked = master._backward_hooks or master._post_accumulate_grad_hooks
                if master.dtype != dtype and owners[master] == 1 and not hooked:
                    working = nn.Parameter(master.detach().to(dtype), master.requires_grad)
                    setattr(module, name, working)
                    self.copy_of[master] = working
                    self._swapped.append((module, name, master))

    def restore(self) -> None:
        for module, name, master in self._swapped:
            setattr(module, name, master)


def choose_update(optimizer: Optimizer, weights: WorkingWeights, device: torch.device) -> Update:
    if weights.copy_of and SinglePassAdam.can_replace(optimizer, device):
        return SinglePassAdam(optimizer, weights.copy_of)
    for group in optimizer.param_groups:
        _ask_for_fast_kernels(optimizer, group, device)
    return _StockUpdate(optimizer, weights.copy_of)


def _ask_for_fast_kernels(optimizer: Optimizer, group: dict[str, Any], device: torch.device) -> None:
    if type(optimizer) in (Adam, AdamW, SGD) and group["fused"] is None and not group.get("dampening"):
        group.update(fused=True, foreach=False)
        # Fused SGD fails on a weight whose first gradient comes late. A buffer of zeros gives the same first step.
        for weight in group["params"] if group.get("momentum") else ():
            optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    if device.type == "cuda" and "capturable" in group:
        group["capturable"] = True


class _StockUpdate:
    """Any optimiser, with the casts around it."""

    def __init__(self, optimizer: Optimizer, copy_of: dict[Tensor, Tensor]) -> None:
        self._optimizer = optimizer
        self._pairs = [(master, working, torch.empty_like(master)) for master, working in copy_of.items()]

    @torch.no_grad()
    def step(self) -> None:
        for master, working, gradient in self._pairs:
            master.grad = None if working.grad is None else gradient.copy_(working.grad)
        self._optimizer.step()
        for master, working, _ in self._pairs:
            if working.grad is not None:
                working.copy_(master)

    def state(self) -> Moments:
        return self._optimizer.state_dict()["state"]

    @torch.no_grad()
    def resume(self, state: Moments) -> None:
        weights = [weight for group in self._optimizer.param_groups for weight in group["params"]]
        for position, values in state.items():
            for name, value in values.items():
                # A fused kernel walks a weight and its moments together, so they need one memory layout.
                if isinstance(value, Tensor) and value.shape == weights[position].shape:
                    values[name] = torch.empty_like(weights[position], dtype=value.dtype).copy_(value)
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})
        for master, working, _ in self._pairs:
            working.copy_(master)

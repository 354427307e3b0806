"""Changes to a model that give the same answer for less work. Its weights keep their names."""

import itertools
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor, nn

from shadowgraph.models.engine import winograd

_LARGE_WEIGHT = 2**20


def speed_up(model: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    # Exact types only: a subclass may compute something else.
    for module in list(model.modules()):
        if type(module).forward is nn.Sequential.forward and isinstance(module, nn.Sequential):
            _pool_before_relu(module)
        elif device.type != "cpu":
            continue
        elif type(module) is nn.Conv2d and dtype == torch.float32 and winograd.suits(module):
            _replace_forward(module, partial(winograd.forward, module))
        elif type(module) is nn.Linear and module.weight.numel() >= _LARGE_WEIGHT:
            _replace_forward(module, _LinearWithKeptGradient(module))


def _replace_forward(module: nn.Module, forward: Callable[[Tensor], Tensor]) -> None:
    module.forward = forward


def _pool_before_relu(layers: nn.Sequential) -> None:
    """The two commute, and ReLU then touches a quarter of the values.

    Only a call of the whole sequence changes. Code that slices it still sees the layers in their order.
    """
    order: list[Callable[[Tensor], Tensor]] = list(layers)
    for position, (relu, pool) in enumerate(itertools.pairwise(layers)):
        hooked = any(each._forward_hooks or each._forward_pre_hooks or each._backward_hooks for each in (relu, pool))
        if position and type(relu) is nn.ReLU and type(pool) is nn.MaxPool2d and not (pool.return_indices or hooked):
            order[position : position + 2] = pool, torch.relu
    if order != list(layers):
        _replace_forward(layers, lambda x: reduce(lambda value, layer: layer(value), order, x))


class _LinearWithKeptGradient:
    """Writes the weight's gradient into the same memory at every step.

    On a CPU, faulting in fresh pages for a large gradient takes longer than computing it.
    """

    def __init__(self, linear: nn.Linear) -> None:
        self._linear = linear
        self._gradient: Tensor | None = None
        self._lent = False

    def __call__(self, x: Tensor) -> Tensor:
        weight, bias = self._linear.weight, self._linear.bias
        if x.dim() != 2 or not (torch.is_grad_enabled() and weight.requires_grad):
            return nn.functional.linear(x, weight, bias)
        self._lent = weight.grad is not None
        return _Linear.apply(x.to(weight.dtype), weight, bias, self._borrow)

    def _borrow(self) -> Tensor:
        weight = self._linear.weight
        if self._lent:  # A layer used twice in a step has two gradients, which autograd adds.
            return torch.empty_like(weight)
        if self._gradient is None:
            self._gradient = torch.empty_like(weight)
        self._lent = True
        return self._gradient.detach()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, borrow: Callable[[], Tensor]) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.borrow = borrow
        return nn.functional.linear(x, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None, None]:
        x, weight = ctx.saved_tensors
        needs_dx, _, needs_dbias, _ = ctx.needs_input_grad
        dy = dy.to(weight.dtype)
        dweight = torch.mm(dy.T, x, out=ctx.borrow())
        return dy @ weight if needs_dx else None, dweight, dy.sum(0) if needs_dbias else None, None

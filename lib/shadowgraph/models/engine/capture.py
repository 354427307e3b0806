"""Decides whether a recipe's step can be recorded once and replayed.

A CUDA graph repeats the kernels that it saw, with the arguments that it saw. A step that asks Python for a
random number or a step count would be captured without complaint, and then train another recipe than the
user's. So would one that binds a name to a new tensor, since the graph goes on reading the old one's memory.
So a throwaway model takes a few steps under observation first.
"""

import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, UntypedStorage, nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from shadowgraph.models.engine.learner import Learner

WARM_UP_STEPS = 2  # The first steps create the optimiser's state.
_OBSERVED_STEPS = 6
_OBSERVED_STEPS_IF_AUGMENTED = 200  # An augmentation may toss a coin of its own, and seldom act on it.


class DeviceRates:
    """A graph reads scheduled learning rates from the device, while the scheduler keeps its floats."""

    def __init__(self, learner: Learner) -> None:
        self._groups = learner.optimizer.param_groups if learner.work.recipe.schedule else []
        self._rates = [float(group["lr"]) for group in self._groups]
        self._tensors = [torch.full((), rate, device=learner.work.device) for rate in self._rates]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        originals = [group["lr"] for group in self._groups]
        for group, tensor in zip(self._groups, self._tensors, strict=True):
            group["lr"] = tensor
        try:
            yield
        finally:
            for group, original in zip(self._groups, originals, strict=True):
                group["lr"] = original

    def refresh(self) -> None:
        for position, group in enumerate(self._groups):
            if group["lr"] != self._rates[position]:
                self._rates[position] = float(group["lr"])
                self._tensors[position].fill_(self._rates[position])


def obstacle_to_capture(learner: Learner) -> str | None:
    """Why this learner's step can't be captured, or None. Spends the learner."""
    work = learner.work
    if not work.recipe.capture:
        return "the recipe turns capture off"
    if any(isinstance(each, nn.RNNBase) and each.dropout and each.num_layers > 1 for each in learner.model.modules()):
        # Graphs on several streams would race for that state.
        return "cuDNN keeps one random state for the dropout of every recurrent layer on a GPU"
    rows = torch.arange(work.recipe.batch_size, device=work.device) % len(work.labels)
    for _ in range(WARM_UP_STEPS):
        learner.step(rows)

    random_state = _host_random_state()
    traces, rates = [], DeviceRates(learner)
    try:
        for _ in range(_OBSERVED_STEPS_IF_AUGMENTED if work.recipe.augment else _OBSERVED_STEPS):
            with rates.in_use(), _refusing_to_wait(work.device), _Trace(work.device) as trace:
                learner.step(rows)
            traces.append(trace)
    except RuntimeError as error:  # The same step ran in the warm-up, so what fails is doing without the host.
        return f"its step waits for the device ({str(error).splitlines()[0]})"
    if work.device.type == "cuda" and _host_random_state() != random_state:
        return "its step draws random numbers on the host"
    if any(trace.calls != traces[0].calls for trace in traces):
        return "its operations differ from step to step"
    if any(trace.inputs != traces[0].inputs for trace in traces):
        return "its step replaces a tensor, instead of changing it in place"
    return None


@contextmanager
def _refusing_to_wait(device: torch.device) -> Iterator[None]:
    """Finds a wait before a capture does: a capture that fails halfway can leave the allocator unusable."""
    if device.type != "cuda":
        yield
        return
    with warnings.catch_warnings(action="ignore"):  # torch warns that this mode is a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def _host_random_state() -> tuple[object, ...]:
    numpy_state = np.random.get_state(legacy=False)["state"]
    return (
        random.getstate(),
        numpy_state["key"].tobytes(),
        numpy_state["pos"],
        torch.get_rng_state().numpy().tobytes(),
    )


class _Trace(TorchDispatchMode):
    """Records each operation with the arguments that a graph would freeze."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device
        self.calls: list[tuple[object, ...]] = []
        self.inputs: list[tuple[StorageWeakRef, int]] = []
        """The memory that the step uses and did not allocate. A weak reference, unlike an address, is never reused."""
        self._allocated: set[StorageWeakRef] = set()
        self._seeds: set[StorageWeakRef] = set()

    def __torch_dispatch__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = str(func)
        leaves = tree_leaves((args, kwargs))
        if not name.startswith("profiler."):
            self.calls.append((name, *map(self._frozen, leaves)))
        given = self._memory(leaves)
        if name.startswith("aten.lift_fresh"):  # How torch.tensor hands over what it has just made.
            given = []
        self.inputs += [(storage, offset) for storage, offset in given if storage not in self._allocated]
        result = func(*args, **(kwargs or {}))
        outputs = tree_leaves(result)
        self._allocated |= dict(self._memory(outputs)).keys() - dict(given).keys()
        if "attention" in name:  # It returns its dropout's seed on the host, but on the device during a capture.
            self._seeds |= {StorageWeakRef(each.untyped_storage()) for each in outputs if self._on_host(each)}
        return result

    def _on_host(self, value: object) -> bool:
        return isinstance(value, Tensor) and value.device.type != self._device.type

    def _memory(self, values: list[Any]) -> list[tuple[StorageWeakRef, int]]:
        places = [
            (value.untyped_storage(), int(value.storage_offset())) if isinstance(value, Tensor) else (value, 0)
            for value in values
            if isinstance(value, UntypedStorage) or (isinstance(value, Tensor) and value.layout == torch.strided)
        ]
        return [(StorageWeakRef(each), offset) for each, offset in places if each.device.type == self._device.type]

    def _frozen(self, argument: object) -> object:
        if isinstance(argument, UntypedStorage):  # Its repr would read every byte.
            return argument.nbytes()
        if not isinstance(argument, Tensor):
            return repr(argument)
        if self._on_host(argument) and StorageWeakRef(argument.untyped_storage()) not in self._seeds:
            return argument.tolist()  # A graph bakes in these values.
        return tuple(argument.shape), argument.dtype

"""Puts weights that were saved elsewhere into a recipe's model."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from torch import nn

from shadowgraph.errors import InputError
from shadowgraph.models.jobs import State

_WRAPPERS = ("module", "_module", "_orig_mod")  # What DataParallel, Opacus and torch.compile add to a name.


def with_weights(build: Callable[[int], nn.Module], widths: Sequence[int], weights: State) -> nn.Module:
    """`build` takes the number of outputs. The weights may have any of the `widths`, of which the first is usual."""
    try:
        return _loaded(build(widths[0]), weights)
    except RuntimeError as error:
        for width in widths[1:]:
            with suppress(Exception):  # The recipe may not have been written for it.
                return _loaded(build(width), weights)
        raise InputError(f"The weights don't fit the recipe's model. {str(error)[:600]}") from None


def _loaded(model: nn.Module, weights: State) -> nn.Module:
    names = model.state_dict().keys()
    if names != weights.keys():
        ours, theirs = _by_bare_name(names), _by_bare_name(weights)
        if ours.keys() == theirs.keys() and len(ours) == len(names) == len(weights):
            weights = {ours[bare]: weights[name] for bare, name in theirs.items()}
    model.load_state_dict(weights)
    return model


def _by_bare_name(names: Iterable[str]) -> dict[str, str]:
    """A bare name has no wrappers, and no first parts that every name shares, such as Lightning adds."""
    parts = {name: [part for part in name.split(".") if part not in _WRAPPERS] for name in names}
    while all(len(each) > 1 for each in parts.values()) and len({each[0] for each in parts.values()}) == 1:
        parts = {name: each[1:] for name, each in parts.items()}
    return {".".join(each): name for name, each in parts.items()}

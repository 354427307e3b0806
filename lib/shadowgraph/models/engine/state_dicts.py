"""Puts weights that were saved elsewhere into a recipe's model."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from torch import nn

from shadowgraph.errors import InputError
from shadowgraph.models.jobs import State

_WRAPPERS = ("module", "_module", "_orig_mod")  # What DataParallel, Opacus and torch.compile add to a name.


def with_weights(build: Callable[[int], nn.Module], classes: int, weights: State) -> nn.Module:
    """`build` takes the number of outputs. Weights for two classes may have one."""
    try:
        return _loaded(build(classes), weights)
    except RuntimeError as error:
        if classes == 2:
            with suppress(Exception):  # The recipe may not have been written for one output.
                return _loaded(build(1), weights)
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

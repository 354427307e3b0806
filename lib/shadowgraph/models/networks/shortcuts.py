"""Cheaper ways to train a network's shadows. docs/methods.md has the measurements behind each number.

A shadow serves best once it has begun to remember its records. Before that, the learned attack has no leak to learn
from. Long after, it is right on all its members, and so says nothing of how hard they are.
"""

import math
from typing import Any

from shadowgraph.models.protocols import Shortcut
from shadowgraph.models.recipe import Recipe
from shadowgraph.models.settings import TrainingSettings

_BRIEF = 1 / 3
# Shares of the image's side and of the epochs, and how many must fit. At half the side, as much time gave less.
_STAGES = ((5 / 8, _BRIEF, 4), (3 / 4, _BRIEF, 4), (1, _BRIEF, 8), (1, 1 / 2, 8))
# So many whole ones match any number of briefer ones: of those that remember little, and of those that remember much.
_WHOLE_FROM, _WHOLE_FROM_AT_MOST = 8, 12
_SLOWER_IF_AUGMENTED = 2  # Such a recipe remembers late, so all its stages are that much longer, and come sooner.
_FEWEST_STEPS, _SMALLEST_TO_SHRINK = 1500, 28
_SMALL_BATCH = 32  # Up to this size the optimiser is much of a step, and twice the batch learns as much in an epoch.


def shortcuts(recipe: Recipe, settings: TrainingSettings, members: int, side: int | None) -> list[Shortcut]:
    """`side` is that of square images, if the records are such."""

    def enough_epochs(batch_size: int) -> int:
        return math.ceil(_FEWEST_STEPS * batch_size / max(members, 1))

    if settings.stop_after_epochs or enough_epochs(recipe.batch_size) >= recipe.epochs:
        return []
    slower, found = _SLOWER_IF_AUGMENTED if recipe.augment else 1, list[Shortcut]()
    whole = Shortcut({}, _WHOLE_FROM // slower, 0 if recipe.augment else _WHOLE_FROM_AT_MOST)
    can_shrink = side is not None and side >= _SMALLEST_TO_SHRINK and not recipe.frozen
    for size, length, count in _STAGES:
        epochs = min(max(round(slower * length * recipe.epochs), enough_epochs(recipe.batch_size)), recipe.epochs)
        is_cheaper = count * epochs < whole.worth_it_from * recipe.epochs if found else epochs < recipe.epochs
        if not (can_shrink if size < 1 else is_cheaper):
            continue
        update: dict[str, Any] = {"epochs": epochs} | ({"image_size": round(size * side)} if side and size < 1 else {})
        changes = {name: value for name, value in settings.changes.items() if name != "epochs"}
        if not recipe.train:  # Its own loop decides all the rest.
            if recipe.batch_size <= _SMALL_BATCH and enough_epochs(2 * recipe.batch_size) <= epochs:
                changes["batch_size"] = 2 * recipe.batch_size
            if not recipe.schedule:  # A falling rate takes out the same noise.
                update["average_weights"] = True
        update |= {"changes": changes} if changes != settings.changes else {}
        if all(each.settings != update for each in found):
            found.append(Shortcut(update, count, math.inf if length > _BRIEF else 0))
    return [*found, whole]

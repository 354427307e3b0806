"""The settings of training, which shadows, fitted models and the practice target share."""

from contextlib import suppress
from typing import Annotated, Literal

from pydantic import BeforeValidator, NonNegativeInt, PositiveFloat, PositiveInt

from shadowgraph.data.outputs.views import MOST_VIEWS
from shadowgraph.models.jobs import Precision
from shadowgraph.settings import Settings, option


def typed(value: object) -> object:
    """A value from the command line is text, even if it reads as a number or as true."""
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return value.strip().lower() == "true"
    for number in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return number(str(value))
    return value


RecipeOptions = dict[str, Annotated[bool | int | float | str, BeforeValidator(typed)]]


class TrainingSettings(Settings):
    recipe: str = option(..., "A built-in recipe, file.py:name or package.module:name.", "NAME", min_length=1)
    options: RecipeOptions = option({}, "The recipe's own settings.", "NAME=VALUE")
    changes: RecipeOptions = option(
        {}, "Changes to the loaded recipe, of the kinds that a sweep can try.", "NAME=VALUE"
    )
    epochs: PositiveInt | None = option(None, "How many epochs a network trains for. Default: the recipe's.")
    stop_after_epochs: PositiveInt | None = option(None, "Stop early, on the whole recipe's learning-rate schedule.")
    average_weights: bool = option(False, "A torch recipe ends with the mean of its recent weights, not the last.")
    views: int | None = option(
        None, "How many flips and shifts of each image to ask about. Default: as the target.", ge=1, le=MOST_VIEWS
    )
    views_from: Literal["flips", "recipe"] = option("flips", "`recipe` makes views with the recipe's own `augment`.")
    image_size: PositiveInt | None = option(None, "Resize images to this square. Default: the commonest size.")
    precision: Precision = option("auto", "`auto` uses bf16 for images, where the hardware has it.")
    seed: NonNegativeInt = option(0, "Decides the splits and the first weights.")
    checkpoint_minutes: PositiveFloat = option(5, "How often a network in training is saved, so that it can resume.")

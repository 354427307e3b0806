"""The settings of `fit`, `invert` and `buckets`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.models.settings import RecipeOptions, TrainingSettings
from shadowgraph.settings import Names, Settings, option

MOST_ATTRIBUTES = 6
Start = Literal["zeros", "noise"]


class FitSettings(ReferenceSettings, TrainingSettings):
    test_share: float | None = option(
        None, "Test on this random share. Default: the dataset's own split, or else 0.2.", gt=0, lt=1
    )
    holdout: float | None = option(None, "Leave this share of the training records unseen.", ge=0, lt=1)

    def reading(self) -> ReferenceSettings:
        return ReferenceSettings(**self.model_dump(include=set(ReferenceSettings.model_fields)))

    def training(self) -> TrainingSettings:
        return TrainingSettings(**self.model_dump(include=set(TrainingSettings.model_fields)))


class InvertSettings(Settings):
    method: Literal["regularised", "plain"] = option("regularised", "Whose image goes in `DIR/<class>.png`.")
    start: Start = option("zeros", "The image that descent starts from.")
    steps: PositiveInt = option(400, "How many steps of descent.")
    seed: NonNegativeInt = option(0, "Decides the random draws.")
    recipe: str | None = option(None, "The model's recipe, if its file has moved.", "NAME")


def _bins(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return [edge for edge in given.split(",") if edge.strip()] if "," in given else given


Bins = Annotated[int, Field(ge=2, le=1000)] | Annotated[list[float], Field(min_length=1)]


class BucketSettings(Settings):
    dataset: str = ReferenceSettings.like("dataset")
    attributes: list[str] = option(
        ..., "A label, or a field of the files' names.", "NAME", min_length=1, max_length=MOST_ATTRIBUTES
    )
    bins: dict[str, Annotated[Bins, BeforeValidator(_bins)]] = option(
        {}, "age=7 for equally full bins, or age=18,40, for their edges.", "NAME=BINS"
    )
    fields: Names = option([], "Read the files' names as A_B_C.", "A,B,C")
    recipes: list[str] = option(["small-cnn"], "The recipes to compare. Default: small-cnn.", "NAME", min_length=1)
    options: RecipeOptions = option({}, "Each goes to the recipes that have it.", "NAME=VALUE")
    epochs: PositiveInt | None = TrainingSettings.like("epochs")
    image_size: PositiveInt | None = TrainingSettings.like("image_size")
    sample: PositiveInt | None = ReferenceSettings.like("sample")
    seed: NonNegativeInt = TrainingSettings.like("seed")

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if len(set(self.attributes)) < len(self.attributes) or len(set(self.recipes)) < len(self.recipes):
            raise ValueError("name each attribute and each recipe once")
        if strays := self.bins.keys() - set(self.attributes):
            raise ValueError(f"bins are given for '{min(strays)}', which is not one of the attributes")
        return self

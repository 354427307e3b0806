"""What an audit needs of a trained model."""

from dataclasses import dataclass, field
from typing import Protocol

from shadowgraph.data.features.expected import Expected
from shadowgraph.models.protocols import Predictor
from shadowgraph.provenance.source import LiveRecipe, Options


class TrainedModel(Predictor, Protocol):
    @property
    def task(self) -> str | None:
        """None if it can't say."""

    @property
    def expected(self) -> Expected:
        """What it is known to take, so that records can be read as it got them."""

    def own_recipe(self) -> LiveRecipe | None:
        """How to train another like it, if it says."""


@dataclass(frozen=True)
class Loading:
    """What the user said about loading a model."""

    trust_pickle: bool = False
    base: str | None = None
    """The pretrained model that it was fine-tuned from."""
    options: Options = field(default_factory=dict)
    """The shadows'. Those that decide how a record is read apply to the target too."""
    trust_remote_code: bool = False
    recipe: object = None
    """The shadows', if the user gave one. It may be the only way to ask the model."""

"""What an audit needs of a trained model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from shadowgraph.data.examples import Examples
from shadowgraph.data.features.expected import Expected
from shadowgraph.errors import InputError
from shadowgraph.models.protocols import Predictor
from shadowgraph.provenance.source import LiveRecipe, Options
from shadowgraph.storage.store import Store


class TrainedModel(Predictor, Protocol):
    """To pass as a file, it must be a `ShowsContents` too."""

    @property
    def task(self) -> str | None:
        """None if it can't say."""

    @property
    def expected(self) -> Expected:
        """What it is known to take, so that records can be read as it got them."""

    def own_recipe(self) -> LiveRecipe | None:
        """How to train another like it, if it says."""


@dataclass(frozen=True)
class Contents:
    """What someone who gets a model's file gets."""

    held: Any
    """All of it: the fitted object, a booster, an ONNX `ModelProto`, or arrays and texts in plain containers."""
    is_network: bool = False
    """Whether it is a neural network, whose weights are searched for records but not attacked."""
    stages: Callable[[Examples], list[tuple[Any, Callable[[], Any]]]] | None = None
    """If its steps are no objects with `transform`: each one's output for a few records, and a way to get all."""
    beside: dict[str, Any] = field(default_factory=dict)
    """What other files of its folder hold, by their names."""
    other_files: dict[str, Path | None] = field(default_factory=dict)
    """The rest of its folder, which is read only to be searched. None is for a file that can't be had."""


@runtime_checkable
class ShowsContents(Protocol):
    def contents(self) -> Contents | None:
        """None if it can't be seen into."""


def contents_of(model: TrainedModel) -> Contents | None:
    return model.contents() if isinstance(model, ShowsContents) else None


@dataclass(frozen=True)
class Fitting:
    """What an audit knows of how its target was fitted."""

    examples: Examples
    members: Examples | None
    validation: Examples | None
    epochs: int | None
    options: Options
    """These two are the user's word."""
    key_fields: dict[str, Any]
    """What tells these records from others, for keeping in the store what was found out from them."""
    store: Store
    scratch: Store | None = None
    """If there is one, `store` is only read."""


@runtime_checkable
class FindsItsRecipe(Protocol):
    """A model whose file says only part of how it was trained. Its training records tell the rest."""

    def recipe_from(self, fitting: Fitting) -> LiveRecipe | None: ...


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

    def need_trust(self, danger: str, otherwise: str = "") -> None:
        """Call it before anything is loaded."""
        if not self.trust_pickle:
            advice = "If you trust whoever made it, give --trust-pickle (in a config, trust_pickle = true)."
            raise InputError(f"{danger} {advice} {otherwise}".strip())

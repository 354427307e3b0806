"""How a model is trained and asked. A new kind of model is a class that meets `ModelKind`, and a line in kinds.py."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

from shadowgraph.data.examples import Examples
from shadowgraph.data.references.reference import Reference
from shadowgraph.models.jobs import Checkpoints, Job, State, Trained
from shadowgraph.models.remedies import Tunable
from shadowgraph.models.settings import TrainingSettings
from shadowgraph.records import Predictions

if TYPE_CHECKING:
    from torch import nn

Identity = dict[str, Any]
"""What tells one recipe from another, for keeping in the reference's store the work that all its models share."""


class Trainer(Protocol):
    """Holds some records, and trains any number of models, each on the members that its job names."""

    @property
    def description(self) -> str:
        """What it runs on."""

    @property
    def at_once(self) -> int:
        """How many jobs are worth handing to `train` together."""

    def train(self, jobs: Sequence[Job], kept: Checkpoints | None = None) -> Iterator[Trained]:
        """In any order. A model depends on its own job alone."""

    def estimate_seconds(self, members: int, records: int) -> float | None:
        """To train one model and predict the records, if a short trial can tell."""


class Predictor(Protocol):
    """A model that is already trained."""

    def predict(self, examples: Examples) -> Predictions: ...


@runtime_checkable
class WeighsRecords(Protocol):
    """A `ModelKind` whose trainer uses `Examples.weights`. Any other is refused records that have them."""

    def takes_sample_weights(self) -> bool:
        """Whether this recipe does."""


@dataclass(frozen=True)
class Inherited:
    """Fitted state that every model of a recipe starts with, whichever records it trains on."""

    what: str
    """Ends the sentence "Every shadow starts with ..."."""
    is_a_named_base: bool = False


SAME_WEIGHTS = Inherited("weights that are the same whatever the seed, as frozen or pretrained ones are")


@runtime_checkable
class MayInherit(Protocol):
    """A `ModelKind` that can see whether its models start from nothing."""

    def inherited(self) -> Inherited | None:
        """It is asked after `try_out`."""


@dataclass(frozen=True)
class Shortcut:
    """A way to train shadows for less."""

    settings: dict[str, Any]
    """Those that it changes."""
    worth_it_from: int
    """How many such shadows it takes to beat the cheaper kinds that would fit in the same time."""
    if_briefer_remember: float = 0
    """How many it takes instead, if those already remember much of their records. 0 if that makes no difference."""

    def __str__(self) -> str:
        named = {name: value for name, value in self.settings.items() if name != "changes"}
        said = (f"{name} = {value}" for name, value in (named | self.settings.get("changes", {})).items())
        return ", ".join(said) or "the whole recipe"


class ModelKind(Protocol):
    """A loaded recipe, with its settings. A method raises InputError for what its kind of model can't do."""

    title: ClassVar[str]
    """Ends the sentence "A recipe must be ..."."""
    can_use_gpu: ClassVar[bool]
    takes_weights: ClassVar[bool]

    @staticmethod
    def accepts(recipe: object) -> bool: ...

    def __init__(self, recipe: Any, settings: TrainingSettings) -> None: ...

    def key_fields(self) -> dict[str, Any]:
        """The settings that affect a model of this kind, besides those that affect every kind."""

    def tunable(self) -> Tunable:
        """What `changes` may name."""

    def libraries(self) -> set[str]:
        """The imported packages whose versions decide what a model learns."""

    def try_out(self, reference: Reference) -> None:
        """Finds out quickly, and if it can without the real records, whether the recipe can run on this dataset."""

    def usual_views(self, reference: Reference) -> int:
        """How many views of each record are worth asking about, where asking is free."""

    def shortcuts(self, reference: Reference, members: int) -> list[Shortcut]:
        """From the cheapest to the recipe as it is, or none if nothing would be saved. Some may not run."""

    def trainer(self, reference: Reference, examples: Examples, threads: int, identity: Identity | None) -> Trainer:
        """Without an `identity`, it writes nothing to the store."""

    def predictor(self, reference: Reference, weights: State, identity: Identity | None) -> Predictor: ...

    def image_network(self, shape_HWC: tuple[int, ...], classes: int, weights: State) -> "nn.Module":
        """From images to logits, on the CPU, for the methods that need gradients."""

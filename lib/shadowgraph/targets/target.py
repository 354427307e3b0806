"""What every kind of target can do: give its predictions for records of the reference."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs.tokens import Tokens
from shadowgraph.data.references.reference import Reference
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.extraction.cues import Cue
from shadowgraph.extraction.reciters import Recital, Reciters
from shadowgraph.models.protocols import Predictor
from shadowgraph.models.trained.model import Contents, TrainedModel
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.records import Predictions, Rows
from shadowgraph.remote.jobs import RunScrape, Scraped
from shadowgraph.settings import Settings
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.storage.store import Store
from shadowgraph.targets.matches import MapBatches
from shadowgraph.tasks import TASKS

if TYPE_CHECKING:  # They import torch, which is slow.
    from shadowgraph.models.language.encoding import Encoder
    from shadowgraph.models.language.weights import Weights


@dataclass(frozen=True)
class TargetAnswers:
    name: str
    source: str
    """What pins the answers down: a snapshot's folder, or a file's digest."""
    subject: Subject
    scraped: Scraped | None = None
    match_counts: dict[str, int] | None = None
    match_table: bytes | None = None
    reciters: Reciters | None = None
    """How a language model and its base are tested for secrets."""


@dataclass(frozen=True)
class Forecast:
    """What observing a target would take."""

    lines: list[str]
    seconds: float | None
    """None if it can't be known."""


class Runner(Protocol):
    """Whatever runs a target's parallel work."""

    @property
    def scrape(self) -> RunScrape: ...

    @property
    def map_batches(self) -> MapBatches: ...

    def read_tokens(self, weights: "Weights", encoder: "Encoder", records: Sequence[str]) -> Tokens: ...

    def recite(self, weights: "Weights", encoder: "Encoder", cues: Sequence[Cue]) -> list[Recital]: ...


class Target(Protocol):
    @property
    def is_remote(self) -> bool:
        """Whether observing it is mostly waiting, so that shadows should train meanwhile."""

    @property
    def input_files(self) -> list[str]: ...

    def headers_for(self, url: str) -> dict[str, str]:
        """The headers of a request to this address. Only the target's own host gets its credentials."""

    def observe(self, reference: Reference) -> TargetAnswers: ...


@runtime_checkable
class AnswersAnything(Protocol):
    """A `Target` that can be asked about any number of made-up records, at no cost but time."""

    def predictor(self, reference: Reference) -> Predictor: ...


class KindSettings(Settings):
    """The `[target]` section for one kind of target. Only `open` needs credentials."""

    @abstractmethod
    def open(self, shadows: ShadowSettings | None, store: Store, runner: Runner) -> Target:
        """Raises InputError for whatever can be refused before the target is asked anything."""

    @abstractmethod
    def forecast(self, store: Store, reference: Reference, last_scrape: Mapping[str, Any] | None) -> Forecast:
        """`last_scrape` is the `scrape` section of the last run's summary."""

    @property
    def input_files(self) -> list[str]:
        return []

    def note_recipe(self, shadows: ShadowSettings | None, live: LiveRecipe | None) -> None:
        """Before the target is loaded, as the shadows' recipe may say how to ask it. `live` is one in memory."""

    def note_secrets(self, patterns: Sequence[str], samples: int) -> None:
        """For a target whose budget must cover the test of secrets."""

    def trained_model(self) -> TrainedModel | None:
        """Where the target is a model that can say what it takes, and perhaps how it was trained."""
        return None

    @property
    def has_file(self) -> bool:
        """Whether the audit has the model itself, and not only its answers."""
        return False

    def contents(self) -> Contents | None:
        """What someone who gets the model's file gets. None if there is no file, or if it can't be seen into."""
        return None

    def views_to_ask(self, shadows: ShadowSettings | None, reference: Reference) -> dict[str, Any]:
        """The settings that give the shadows the target's own views of each record."""
        if shadows and (shadows.views or 1) > 1:
            raise InputError("This kind of target can't be asked about views of a record. Leave `views` out.")
        return {}

    @property
    def most_records(self) -> int | None:
        """The limit that the settings put on the number of records audited."""
        return None

    def without_secrets(self) -> dict[str, Any]:
        """For summaries and reports."""
        return self.model_dump(exclude_none=True)


def subject_of(predictions: Predictions, reference: Reference, records: Examples, rows: Rows) -> Subject:
    """`records` are the reference's, and `rows` the places of the predictions among them."""
    records, known = records.take(rows), reference.membership()
    subject = Subject(predictions, records.class_names, records.ids, known and known.take(rows), records.inputs)
    return replace(
        subject,
        traits=records.traits,
        column_names=records.column_names,
        reference=reference,
        people_in_both=reference.people_in_both,
        no_non_members=reference.no_non_members,
        trainable=None if reference.trainable is None else reference.trainable[rows],
    )


def check_served(outputs: str, reference: Reference) -> None:
    if not TASKS[reference.task].served_as:
        raise InputError(f"A server can't be asked for the task '{reference.task}'. Give target.predictions.")
    if outputs not in TASKS[reference.task].served_as:
        task = next(name for name, task in TASKS.items() if outputs in task.served_as)
        raise InputError(
            f'target.outputs = "{outputs}" and reference.task = "{task}" go together, and the task is {reference.task}.'
            f" Its outputs are {' or '.join(TASKS[reference.task].served_as)}."
        )

"""Each kind of target, brought to the same point: its predictions for records of the reference."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field, PositiveInt

from shadowgraph.cluster.workers import Workers
from shadowgraph.data import predictions, tables
from shadowgraph.data.examples import Examples
from shadowgraph.data.reference import Reference
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.inputs import Images, Inputs, Texts
from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.training import RecipeOptions, TrainingSettings, specify_training
from shadowgraph.models.weights import load_weights
from shadowgraph.records import Answer, Membership, Predictions, Rows, rows_of
from shadowgraph.settings import Settings
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.storage import parquet
from shadowgraph.storage.artifacts import digest
from shadowgraph.storage.locations import open_file
from shadowgraph.storage.store import Store
from shadowgraph.targets.endpoint import without_secrets
from shadowgraph.targets.matches import match
from shadowgraph.targets.scrape import Scraped, as_predictions, query, scrape
from shadowgraph.targets.settings import EndpointSettings, FeedSettings, PredictionsSettings


@dataclass(frozen=True)
class Observed:
    name: str
    source: str
    """What pins the answers down: a snapshot's folder, or a file's digest."""
    subject: Subject
    scraped: Scraped | None = None
    match_counts: dict[str, int] | None = None
    match_table: bytes | None = None


class WeightsSettings(Settings):
    weights: str = Field(min_length=1)
    recipe: str | None = None
    options: RecipeOptions | None = None
    image_size: PositiveInt | None = None

    def training(self, shadows: ShadowSettings | None) -> TrainingSettings:
        """What the weights belong to: by default, the shadows' recipe."""
        recipe = self.recipe or (shadows.recipe if shadows else "")
        inherited = shadows.options if shadows and shadows.recipe == recipe else {}
        return TrainingSettings(
            recipe=recipe,
            options=inherited if self.options is None else self.options,
            image_size=self.image_size or (shadows.image_size if shadows else None),
        )


@dataclass(frozen=True)
class Target:
    settings: FeedSettings | EndpointSettings | PredictionsSettings | WeightsSettings
    shadows: ShadowSettings | None
    store: Store
    workers: Workers

    def observe(self, reference: Reference) -> Observed:
        match self.settings:
            case FeedSettings():
                return _from_feed(self.settings, self.store, reference, self.workers)
            case EndpointSettings():
                return _from_endpoint(self.settings, self.store, reference, self.workers)
            case PredictionsSettings():
                return _from_file(self.settings, reference)
            case WeightsSettings():
                return _from_weights(self.settings, self.settings.training(self.shadows), reference)


open_target = Target


def _subject(
    target: Predictions, reference: Reference, records: Examples, rows: Rows, inputs: Inputs | None = None
) -> Subject:
    """`records` is the reference, and `rows` the target's places in it."""
    records, known = records.take(rows), reference.membership()
    truth: Membership | None = known and known.take(rows)
    inputs = records.inputs if inputs is None else inputs
    return Subject(target, records.class_names, records.ids, truth, inputs)


def _from_feed(settings: FeedSettings, store: Store, reference: Reference, workers: Workers) -> Observed:
    if reference.kind == "numbers":
        raise InputError(
            "A feed serves images or texts, and the reference holds numbers. To send it records, set protocol."
        )
    scraped = scrape(store, settings, workers.scrape, reference.class_names)
    hashed, answers = reference.load(), scraped.answers
    matches = match([a.id for a in answers], _served(answers), hashed, workers.map_batches)
    answers = [answer for answer, found in zip(answers, matches.matches, strict=True) if found.row is not None]
    if not answers:
        raise InputError(
            f"None of the target's {len(matches.ids):,} {reference.kind} is in the reference. Is it the right dataset?"
        )
    rows = np.array([found.row for found in matches.matches if found.row is not None])
    outputs_NC = np.stack([answer.prediction for answer in answers])
    target = as_predictions([a.id for a in answers], hashed.examples.labels[rows], outputs_NC, settings.outputs)
    subject = _subject(target, reference, hashed.examples, rows, _served(answers))
    table = parquet.to_bytes(matches.table(hashed))
    return Observed(without_secrets(settings.url), scraped.snapshot.folder, subject, scraped, matches.counts(), table)


def _served(answers: list[Answer]) -> Inputs:
    if answers[0].text is None:
        return Images([answer.image for answer in answers])
    return Texts.of([answer.text or "" for answer in answers])


def _from_endpoint(settings: EndpointSettings, store: Store, reference: Reference, workers: Workers) -> Observed:
    records = reference.load().examples
    scraped = query(store, settings, reference, records, workers.scrape)
    ids = [answer.id for answer in scraped.answers]
    rows, outputs_NC = rows_of(ids, records.ids), np.stack([answer.prediction for answer in scraped.answers])
    subject = _subject(
        as_predictions(ids, records.labels[rows], outputs_NC, settings.outputs), reference, records, rows
    )
    return Observed(without_secrets(settings.url), scraped.snapshot.folder, subject, scraped)


def _from_file(settings: PredictionsSettings, reference: Reference) -> Observed:
    file, records = open_file(settings.predictions), reference.load().examples
    data = file.read()
    table = predictions.from_table(tables.parse_table(data, str(file)), str(file), records.class_names)
    target = table.in_order_of(records.class_names).predictions
    rows = rows_of(target.ids, records.ids)
    if len(absent := np.flatnonzero(rows < 0)):
        raise InputError(
            f"{len(absent):,} ids of {file} are not in the reference, such as '{target.ids[absent[0]]}'. "
            f"The reference's look like '{records.ids[0]}'."
        )
    if target.classes != len(records.class_names):
        raise InputError(
            f"{file} has {target.classes} outputs, but the reference has {len(records.class_names)} classes."
        )
    if len(differ := np.flatnonzero(target.labels != records.labels[rows])):
        raise InputError(f"Record '{target.ids[differ[0]]}' has one label in {file}, and another in the reference.")
    subject = _subject(target, reference, records, rows)
    return Observed(file.key, f"sha256:{digest(data)}", replace(subject, truth=table.membership or subject.truth))


def _from_weights(settings: WeightsSettings, training: TrainingSettings, reference: Reference) -> Observed:
    file, records = open_file(settings.weights), reference.load().examples
    data = file.read()
    weights = load_weights(data, str(file))
    engine = specify_training(reference, training).engine(records)
    if not isinstance(engine, Engine):
        raise InputError("Weights need a torch recipe. For a scikit-learn model, audit a file of its predictions.")
    target = as_predictions(records.ids, records.labels, engine.predict(weights), "logits")
    return Observed(file.key, f"sha256:{digest(data)}", _subject(target, reference, records, np.arange(len(records))))

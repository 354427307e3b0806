"""A target that is a language model's folder. Its token table and its base's are kept in the store."""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs import predictions, tokens
from shadowgraph.data.references.reference import Reference
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.extraction.cues import Cue
from shadowgraph.extraction.reciters import Recital, Reciter, Reciters
from shadowgraph.progress import log
from shadowgraph.records import Predictions, rows_of
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.store import Store
from shadowgraph.targets.file_target import FileTarget
from shadowgraph.targets.target import Forecast, Runner, TargetAnswers, subject_of
from shadowgraph.tasks import TASKS

if TYPE_CHECKING:  # They import torch, which is slow.
    from shadowgraph.models.language.weights import Weights
    from shadowgraph.models.trained.language_models import LanguageModel

_TABLE, _RECITALS = "tokens.parquet", "recitals.json"
_RECITING_VERSION = 2  # Raise it when a change gives a cue another recital.


@dataclass(frozen=True)
class TokenTables:
    """Of one reference, as one model's tokeniser splits it."""

    model: "LanguageModel"
    reference: Reference
    records: Examples
    store: Store
    runner: Runner

    def __post_init__(self) -> None:
        if not TASKS[self.reference.task].labels.of_passages:
            raise InputError("The target is a language model. Leave `task` out.")

    def of(self, weights: "Weights", digest: str | None = None) -> Predictions:
        """`digest` is that of the records, if they are not the reference's own."""
        encoder, ids = self.model.recipe.encoder, self.records.ids
        payload = {"weights": weights.identity(), "tokens": encoder.identity()}
        key = Key("features", payload | {"dataset": digest or self.reference.content_digest})
        if artifact := artifacts.find(self.store, key.folder):
            log.info("Reused the token table of %s.", weights.name)
            return tokens.from_table(parquet.from_bytes(artifact.read(_TABLE), key.folder), key.folder).predictions
        read = self.runner.read_tokens(weights, encoder, [self.records.inputs[row] for row in range(len(ids))])
        if not np.isfinite(read.own_T).all():
            raise InputError(f"{weights.name} gives NaN for some tokens. Its training may have diverged.")
        found = read.as_predictions(ids)
        artifacts.commit(
            self.store, key.folder, {_TABLE: parquet.to_bytes(predictions.to_table(found))}, key.payload, {}
        )
        return found

    def reciter(self, weights: "Weights") -> Reciter:
        return partial(self._recite, weights)

    def _recite(self, weights: "Weights", cues: Sequence[Cue]) -> list[Recital]:
        encoder = replace(self.model.recipe.encoder, scored="all")  # So readings that differ in that share the work.
        places = [(cue.record, cue.path, cue.start, cue.end) for cue in cues]
        asked = {"cues": artifacts.digest(json.dumps(places).encode()), "dataset": self.reference.content_digest}
        payload = {"weights": weights.identity(), "tokens": encoder.identity(), "reciting": _RECITING_VERSION}
        key = Key("features", payload | asked)
        if artifact := artifacts.find(self.store, key.folder):
            log.info("Reused the test of %s for secrets.", weights.name)
            return [Recital(*each) for each in json.loads(artifact.read(_RECITALS))]
        found = self.runner.recite(weights, encoder, cues)
        artifacts.commit(
            self.store, key.folder, {_RECITALS: json.dumps([*map(astuple, found)]).encode()}, key.payload, {}
        )
        return found

    def subject(self, target: Predictions) -> Subject:
        recipe = self.model.recipe
        subject = subject_of(target, self.reference, self.records, rows_of(target.ids, self.records.ids))
        return replace(subject, base=self.of(recipe.base), spelling=recipe.encoder)


@dataclass(frozen=True)
class LanguageTarget(FileTarget):
    model: "LanguageModel"
    source: str
    store: Store
    runner: Runner

    @classmethod
    def of(cls, location: str, model: Any, source: str, store: Store, runner: Runner) -> Self:
        return cls(location, model, source, store, runner)

    @staticmethod
    def forecast(location: str) -> Forecast:
        return Forecast(
            [f"Target: read every text with {location} and its base, and test its secrets, unless the store has that."],
            None,
        )

    def observe(self, reference: Reference) -> TargetAnswers:
        assert self.model.weights
        tables = TokenTables(self.model, reference, reference.load().examples, self.store, self.runner)
        name = self.location.rstrip("/").rpartition("/")[2]
        subject = replace(tables.subject(tables.of(self.model.weights)), base_is_proven=True)
        reciters = Reciters(tables.reciter(self.model.weights), tables.reciter(self.model.recipe.base))
        return TargetAnswers(name, self.source, subject, reciters=reciters)

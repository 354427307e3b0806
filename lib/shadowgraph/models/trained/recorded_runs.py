"""The folder that `AuditCallback` leaves: a model, the records on each side, and how training read them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ValidationError

from shadowgraph.errors import InputError
from shadowgraph.models.trained.model import Loading, TrainedModel
from shadowgraph.storage.locations import open_store
from shadowgraph.storage.store import Store

if TYPE_CHECKING:  # It imports torch, which is slow.
    from shadowgraph.models.trained.language_models import LanguageModel

MANIFEST, MODEL, BASE = "recorded_run.json", "model", "base"
TRAIN, TEST, LEFT_OUT = "train.jsonl", "test.jsonl", "left_out.jsonl"


class Manifest(BaseModel):
    """It holds no record's text."""

    format_version: Literal[1] = 1
    split: str
    """A digest of the records, their sides and the canaries. Only a run with the same may be resumed."""
    base: str | None
    """None if it is in the folder."""
    text: str | None
    person: str | None
    canaries: list[str]
    """As `Passages` holds them."""
    coins: list[bool]
    date: str
    has_gap: bool = False
    """Whether some steps went unrecorded."""
    is_finished: bool = False
    model: str | None = None
    """None if it is in the folder."""
    options: dict[str, Any] = {}
    notes: list[str] = []
    doubts: list[str] = []

    @classmethod
    def in_folder(cls, folder: Store) -> Self | None:
        try:
            return cls.model_validate_json(folder.get(MANIFEST)) if folder.exists(MANIFEST) else None
        except ValidationError:
            raise InputError(f"{folder.uri(MANIFEST)} is damaged, or is from a later release.") from None

    def write(self, folder: Store) -> None:
        folder.put(MANIFEST, self.model_dump_json(indent=1).encode())


@dataclass(frozen=True)
class RecordedRun:
    folder: Store
    manifest: Manifest

    @classmethod
    def at(cls, location: object) -> Self | None:
        """None for any other model."""
        if not (isinstance(location, str) and Path(location).expanduser().is_dir()):
            return None
        if (manifest := Manifest.in_folder(folder := open_store(location))) is None:
            return None
        if not manifest.is_finished:
            raise InputError(f"The training that {location} records has not finished. Resume it with its callback.")
        return cls(folder, manifest)

    @property
    def records(self) -> dict[str, str]:
        """The reference's settings."""
        named = self.manifest.model_dump(include={"text", "person"}, exclude_none=True)
        return {"dataset": self.folder.uri(TRAIN), "non_members": self.folder.uri(TEST), **named}

    def load(
        self, loading: Loading, load: Callable[[str, Loading], tuple[TrainedModel, str]]
    ) -> tuple["LanguageModel", str]:
        """The user's own base and options come before those that were recorded."""
        from shadowgraph.models.trained.language_models import LanguageModel

        known = self.manifest
        base, options = loading.base or known.base or self.folder.uri(BASE), known.options | dict(loading.options)
        model, source = load(known.model or self.folder.uri(MODEL), replace(loading, base=base, options=options))
        if not isinstance(model, LanguageModel):
            raise InputError(f"The model of {self.folder.uri()} is not a causal language model.")
        encoder = replace(model.recipe.encoder, recorded_notes=(*known.notes,), recorded_doubts=(*known.doubts,))
        return replace(model, recipe=replace(model.recipe, encoder=encoder), recorded=known), source

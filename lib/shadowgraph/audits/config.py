"""An audit's TOML file. docs/configuration.md lists the keys."""

import tomllib
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat, ValidationError, field_validator, model_validator

from shadowgraph.data.ingest import ReferenceSettings
from shadowgraph.errors import InputError
from shadowgraph.scoring.score import ScoreSettings
from shadowgraph.settings import Settings, explain
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.storage.locations import DEFAULT_STORE, STORE_PATIENCE_MINUTES, open_file
from shadowgraph.targets.endpoint import request_headers, without_secrets
from shadowgraph.targets.kinds import WeightsSettings
from shadowgraph.targets.settings import EndpointSettings, FeedSettings, PredictionsSettings, RemoteSettings
from shadowgraph.targets.submit import SubmissionSettings
from shadowgraph.verdict.gate import GateSettings

_TARGET_BY_KEY: dict[str, type[Settings]] = {
    "predictions": PredictionsSettings,
    "weights": WeightsSettings,
    "protocol": EndpointSettings,
    "url": FeedSettings,
}


class AuditConfig(Settings):
    store: str = DEFAULT_STORE
    store_patience_minutes: NonNegativeFloat = STORE_PATIENCE_MINUTES
    name: str | None = Field(default=None, min_length=1)
    """Runs of one name are compared with each other."""
    note: str | None = None
    reference: ReferenceSettings
    target: FeedSettings | EndpointSettings | PredictionsSettings | WeightsSettings
    shadows: ShadowSettings | None = None
    score: ScoreSettings = ScoreSettings()
    gate: GateSettings | None = None
    submission: SubmissionSettings | None = None

    @field_validator("target", mode="before")
    @classmethod
    def _one_kind_of_target(cls, given: Any) -> Any:
        """So that a fault is reported for the kind that was meant, not for all four."""
        if not isinstance(given, dict):
            raise ValueError("must be a section")
        if not given.keys() & _TARGET_BY_KEY.keys():
            raise ValueError(f"needs one of url, predictions and weights. It has: {', '.join(given)}")
        kind = next(kind for key, kind in _TARGET_BY_KEY.items() if key in given)
        if kind is FeedSettings and given.keys() & (
            EndpointSettings.model_fields.keys() - FeedSettings.model_fields.keys()
        ):
            kind = EndpointSettings
        return kind.model_validate(given)

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        target = self.target
        if isinstance(target, WeightsSettings) and not (target.recipe or self.shadows):
            raise ValueError("weights need a recipe to build their model: set target.recipe")
        if self.submission and isinstance(target, RemoteSettings) and self.submission.ids > (target.records or 10**9):
            raise ValueError(
                f"the submission names {self.submission.ids} ids, but only {target.records} records are scraped"
            )
        # An address or a file's name may change, and each run would then pass as the first.
        if self.gate and self.gate.max_rise is not None and not self.name:
            raise ValueError("gate.max_rise compares the runs of one audit, so give this one a top-level `name`")
        return self

    @property
    def shadows_to_train(self) -> ShadowSettings | None:
        return self.shadows if self.shadows and self.shadows.count != 0 else None

    def input_files(self) -> list[str]:
        of_target = [getattr(self.target, key, None) for key in ("predictions", "weights")]
        files = [self.reference.dataset, self.score.truth, self.shadows and self.shadows.pool, *of_target]
        return [file for file in files if file]

    def judge_headers(self) -> dict[str, str]:
        """The target's credentials go to the judge only if it is the same host."""
        post_to = self.submission and self.submission.post_to
        if (
            isinstance(self.target, RemoteSettings)
            and post_to
            and urlsplit(post_to)[:2] == urlsplit(self.target.url)[:2]
        ):
            return self.target.headers()
        return request_headers(None)

    def without_secrets(self) -> dict[str, Any]:
        values = self.model_dump(exclude_none=True, exclude={"note"})
        for section, key in (("target", "url"), ("submission", "post_to")):
            if key in values.get(section, {}):
                values[section][key] = without_secrets(values[section][key])
        if "request" in values["target"]:  # In case a key was typed into it.
            values["target"]["request"] = "[hidden]"
        return values


def load_config(location: str, overrides: list[str] | None = None) -> AuditConfig:
    """`overrides` are `section.key=value`. Relative paths are relative to the working directory."""
    values = read_toml(location)
    for override in overrides or ():
        _apply(values, override)
    try:
        return AuditConfig.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{location}: {explain(error)}") from None


def read_toml(location: str) -> dict[str, Any]:
    try:
        return tomllib.loads(open_file(location).read().decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{location} is not valid TOML in UTF-8: {error}") from None


def _apply(values: dict[str, Any], override: str) -> None:
    name, equals, value = override.partition("=")
    *sections, key = name.strip().split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise InputError(f"--set {name}: '{section}' is not a section.")
    if not equals:
        raise InputError(f"--set takes section.key=value, not '{override}'.")
    values[key] = value  # As text: each setting converts it to its own type.

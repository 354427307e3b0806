"""An audit's TOML file. docs/options.md lists the keys."""

import tomllib
from typing import Any, Self

from pydantic import Field, ValidationError, ValidationInfo, field_validator, model_validator

from shadowgraph.audits.settings import RunSettings
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.errors import InputError
from shadowgraph.remote.client import without_secrets
from shadowgraph.remote.submit import SubmissionSettings
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.settings import explain
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.storage.locations import open_file
from shadowgraph.targets.kinds import TargetSettings
from shadowgraph.tasks import task_named
from shadowgraph.verdict.findings import Release
from shadowgraph.verdict.settings import GateSettings

_SIGN_OFF = {"note", "owner", "auditor", "purpose"}


class AuditConfig(RunSettings):
    reference: ReferenceSettings
    target: TargetSettings
    shadows: ShadowSettings | None = None
    score: ScoreSettings = Field(ScoreSettings(), validate_default=True)
    gate: GateSettings | None = None
    submission: SubmissionSettings | None = None

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        task_named(self.reference.task)
        self.target.note_secrets(self.score.secrets, self.score.secret_samples)
        if self.submission and self.submission.ids > (most := self.target.most_records or self.submission.ids):
            raise ValueError(f"the submission names {self.submission.ids} ids, but only {most} records are scraped")
        # An address or a file's name may change, and the audit would then lose its baseline.
        if self.gate and self.gate.max_rise is not None and not self.name:
            raise ValueError(
                "gate.max_rise compares the runs of one audit, so give this one a top-level `name`, or --name"
            )
        if self.gate and self.gate.max_group_tpr is not None and not self.reference.groups:
            raise ValueError("gate.max_group_tpr needs groups: name their columns in reference.groups, or with --group")
        if self.score.set_aside and self.reference.is_of_members and not self.reference.non_members:
            raise ValueError("score.set_aside takes some of the non-members, so give test records, or leave it out")
        if self.gate and self.gate.epsilon is not None and not self.shadows_to_train:
            raise ValueError("gate.epsilon is a claim about the shadows' recipe, so the audit needs shadows")
        if self.release == "file" and not self.target.has_file:
            raise ValueError(
                'release = "file" needs the model itself, and this target gives only its answers. Give target.model or '
                "target.weights, or leave `release` out"
            )
        return self

    @model_validator(mode="after")
    def _attributes_can_be_inferred(self) -> Self:
        if not self.score.sensitive:
            if self.gate and self.gate.max_attribute_gain is not None:
                raise ValueError("gate.max_attribute_gain needs a column, in score.sensitive or with --sensitive")
        elif not self.target.has_file:
            raise ValueError(
                "score.sensitive asks the model about many changed records, which a table of predictions can't answer "
                "and a server is not sent. Give the model itself, as target.model or target.weights"
            )
        elif not (shadows := self.shadows_to_train) or shadows.pool:
            raise ValueError("score.sensitive learns its attack from shadows, so it needs some, and with no pool")
        return self

    @property
    def released(self) -> Release:
        return self.release or ("file" if self.target.has_file else "answers")

    @field_validator("score")
    @classmethod
    def _names_no_record_in_mlflow(cls, score: ScoreSettings, given: ValidationInfo) -> ScoreSettings:
        """A tracking server is open to many who may not see the training data."""
        return score.model_copy(update={"summary_only": True}) if given.data.get("log_to_mlflow") else score

    @property
    def sign_off(self) -> dict[str, Any]:
        return self.model_dump(include=_SIGN_OFF)

    @property
    def shadows_to_train(self) -> ShadowSettings | None:
        return self.shadows if self.shadows and self.shadows.count != 0 else None

    def shadows_for(self, task: str) -> ShadowSettings | None:
        """Where they are costly, none trains unless the user asks for some, or a gate needs them."""
        wanted = self.shadows_to_train
        is_by_default = wanted and wanted.count is None and wanted.minutes is None
        is_needed = self.gate and self.gate.needs_shadows
        return None if task_named(task).shadows_are_costly and is_by_default and not is_needed else wanted

    @property
    def submission_ids(self) -> int | None:
        return self.submission.ids if self.submission else None

    def input_files(self) -> list[str]:
        files = [
            self.reference.dataset,
            self.reference.non_members,
            self.reference.validation,
            *self.reference.label_files.values(),
            self.score.truth,
            self.shadows and self.shadows.pool,
            *self.target.input_files,
        ]
        return [file for file in files if file]

    def without_secrets(self) -> dict[str, Any]:
        values = self.model_dump(exclude_none=True, exclude=_SIGN_OFF) | {"target": self.target.without_secrets()}
        if self.score.summary_only:  # A rare class may be a person, or a diagnosis.
            values["reference"].pop("classes", None)
        # A pattern may spell out the very secret.
        values["score"]["secrets"] = [f"pattern {number}" for number, _ in enumerate(self.score.secrets, 1)]
        if self.submission and self.submission.post_to:
            values["submission"]["post_to"] = without_secrets(self.submission.post_to)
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

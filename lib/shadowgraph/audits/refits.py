"""Fits a sweep's candidate for use, and writes it as the user's model was, so that an audit reads that very file."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from shadowgraph.audits.config import AuditConfig
from shadowgraph.data.examples import Examples
from shadowgraph.models.estimators import EstimatorKind, EstimatorTrainer
from shadowgraph.models.jobs import Job
from shadowgraph.models.trained.label_values import label_values
from shadowgraph.models.trained.writing import WrittenModel, write_like
from shadowgraph.models.training import TrainingSpec
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.targets.model_target import ModelSettings
from shadowgraph.targets.target import KindSettings
from shadowgraph.targets.weights_target import WeightsSettings


@dataclass(frozen=True)
class Refit:
    model: Any
    """An estimator, a booster, or a network's weights."""
    written: WrittenModel
    target: KindSettings
    """It reads the written file, from a scratch folder."""


@dataclass
class Refitter:
    config: AuditConfig
    training: TrainingSpec
    """Of the present model's shadows."""
    examples: Examples
    scratch: str
    fitted: int = 0

    @cached_property
    def makes_estimators(self) -> bool:
        return EstimatorKind.accepts(self.training.source.load(self.training.settings.options))

    @property
    def can_fit(self) -> bool:
        """Other trainers, such as a fine-tune's, hand back only their model's outputs."""
        return self.makes_estimators or self.training.takes_weights

    @property
    def location(self) -> str | None:
        """Of the present model, unless it is in memory."""
        return next(iter(self.config.target.input_files), None)

    def fit(self, training: TrainingSpec, job: Job) -> Any:
        """Here, and not on a worker, as a store holds no pickle."""
        self.fitted += 1
        trainer = training.trainer(self.examples, cache=not self.makes_estimators)
        if isinstance(trainer, EstimatorTrainer):
            return trainer.fit_for_use(job, label_values(self.config.target.trained_model(), self.examples))
        (trained,) = trainer.train([job])
        return trained.weights

    def present(self) -> Any:
        """None where the audit sees only a network's arrays, which don't make its file again."""
        contents = self.config.target.contents()
        is_whole = contents and (not contents.is_network or isinstance(self.config.target, WeightsSettings))
        return contents.held if contents and is_whole else None

    def written(self, model: Any) -> Refit:
        own, folder = self.config.target, Path(tempfile.mkdtemp(dir=self.scratch))
        written = write_like(self.location, own.trained_model(), model)
        for name, data in written.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        path = str(folder / written.name)
        if isinstance(model, dict):
            live = self.training.source if isinstance(self.training.source, LiveRecipe) else None
            return Refit(
                model, written, WeightsSettings.of_recipe(path, live) if live else WeightsSettings(weights=path)
            )
        target = ModelSettings(model=path, trust_pickle=True)  # It was made here, a moment ago.
        contents = target.contents()
        return Refit(contents.held if contents and not contents.is_network else model, written, target)

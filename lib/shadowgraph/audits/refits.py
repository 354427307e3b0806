"""Fits a sweep's candidate for use, and writes it as the user's model was, so that an audit reads that very file."""

import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from shadowgraph.audits.config import AuditConfig
from shadowgraph.data.examples import Examples
from shadowgraph.models.estimators import EstimatorKind, EstimatorTrainer
from shadowgraph.models.jobs import Job
from shadowgraph.models.leaves import stripping
from shadowgraph.models.trained.label_values import label_values
from shadowgraph.models.trained.loading import WEIGHTS_SUFFIXES, from_object
from shadowgraph.models.trained.rare_categories import without_rare_categories
from shadowgraph.models.trained.writing import WrittenModel, as_its_library_has_it, write_like
from shadowgraph.models.training import TrainingSpec
from shadowgraph.progress import log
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
    is_stripped: bool = False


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

    def stripped(self, model: Any) -> Refit | None:
        """Written without what prediction doesn't need. None if nothing can go, or if any answer would change."""
        bare = whole = as_its_library_has_it(model)
        for strip in (stripping.stripped, without_rare_categories):
            bare = less if (less := strip(bare)) is not None else bare
        if bare is whole:
            return None
        refit = replace(self.written(bare), is_stripped=True)
        before, after = from_object(whole), refit.target.trained_model()
        assert after
        whole_NC, bare_NC = (each.predict(self.examples).outputs_NC for each in (before, after))
        if np.allclose(whole_NC, bare_NC, rtol=1e-6, atol=1e-9):
            return refit
        log.warning("Stripping the model would change its answers, so it is audited whole.")
        return None

    def written(self, model: Any) -> Refit:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        written = write_like(self.location, self.config.target.trained_model(), model)
        for name, data in written.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        path = str(folder / written.name)
        if written.name.endswith(WEIGHTS_SUFFIXES):
            live = self.training.source if isinstance(self.training.source, LiveRecipe) else None
            return Refit(
                model, written, WeightsSettings.of_recipe(path, live) if live else WeightsSettings(weights=path)
            )
        target = ModelSettings(model=path, trust_pickle=True)  # It was made here, a moment ago.
        contents = target.contents()
        own = contents.held if contents and not contents.is_network else as_its_library_has_it(model)
        return Refit(own, written, target)

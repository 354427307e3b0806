"""A target that is a file of weights, which are loaded into a recipe's model and asked about every record."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveInt

from shadowgraph.data.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.models.training import RecipeOptions, TrainingSettings, check_recipe, specify_training
from shadowgraph.shadows.settings import AUTO, ShadowSettings
from shadowgraph.storage.artifacts import digest
from shadowgraph.storage.locations import open_file
from shadowgraph.storage.store import Store
from shadowgraph.targets.fields import as_predictions
from shadowgraph.targets.local import FileSettings, FileTarget
from shadowgraph.targets.target import Observed, Runner, Target, subject_of


class WeightsSettings(FileSettings):
    weights: str = Field(min_length=1)
    recipe: str | None = None
    options: RecipeOptions | None = None
    image_size: PositiveInt | None = None

    @property
    def input_files(self) -> list[str]:
        return [self.weights]

    def open(self, shadows: ShadowSettings | None, store: Store, runner: Runner) -> Target:
        training = self.training(shadows)
        check_recipe(training)
        return WeightsTarget(self.weights, training)

    def training(self, shadows: ShadowSettings | None) -> TrainingSettings:
        """What the weights belong to: by default, the shadows' recipe."""
        recipe = self.recipe or (shadows.recipe if shadows else AUTO)
        if recipe == AUTO:
            raise InputError(
                "The target's weights need a recipe to build their model: set target.recipe, or give --recipe."
            )
        inherited = shadows.options if shadows and shadows.recipe == recipe else {}
        return TrainingSettings(
            recipe=recipe,
            options=inherited if self.options is None else self.options,
            image_size=self.image_size or (shadows.image_size if shadows else None),
        )


@dataclass(frozen=True)
class WeightsTarget(FileTarget):
    training: TrainingSettings

    def observe(self, reference: Reference) -> Observed:
        from shadowgraph.models.weights import load_weights  # Here, as it imports torch.

        file, records = open_file(self.location), reference.load().examples
        data = file.read()
        predictor = specify_training(reference, self.training).predictor(load_weights(data, str(file)))
        given = predictor.predict(records)
        target = as_predictions(given.ids, given.labels, given.outputs_NC, given.kind)
        subject = subject_of(target, reference, records, np.arange(len(records)))
        return Observed(file.key, f"sha256:{digest(data)}", subject)

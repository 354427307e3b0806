"""The config that `check` stands for: a trained model, the records that it trained on, and any that it did not."""

from typing import TYPE_CHECKING, Any, TypeGuard

from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.settings import RunSettings
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.errors import InputError
from shadowgraph.models.keras_networks.design import is_keras
from shadowgraph.models.trained.clones import identity_of
from shadowgraph.models.trained.loading import WEIGHTS_SUFFIXES
from shadowgraph.models.trained.recorded_runs import RecordedRun
from shadowgraph.options import Chosen
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.targets.model_target import ModelSettings
from shadowgraph.targets.settings import LoadingSettings
from shadowgraph.targets.weights_target import WeightsSettings
from shadowgraph.verdict.settings import GateSettings

if TYPE_CHECKING:
    from torch import nn

_USUAL_CEILING = 0.1


def check_config(
    model: object, train: str | None, test: str | None, chosen: Chosen, live: LiveRecipe | None = None
) -> AuditConfig:
    """`model` is a path or the model itself. `live` is the recipe, if that is an object in memory."""
    target: object
    if isinstance(model, str) and not model.lower().endswith(WEIGHTS_SUFFIXES):
        target = {"model": model} | chosen.values(LoadingSettings)
    elif chosen.given.get("base"):
        raise InputError("`base` is for a Hugging Face model's folder or name, which this is not. Leave it out.")
    elif isinstance(model, str):
        target = WeightsSettings.of_recipe(model, live) if live else {"weights": model}
    elif live and _is_a_module(model) and hasattr(live.recipe, "build"):  # The recipe may have steps that go before it.
        target = WeightsSettings.of_module(model, live)
    else:
        target = ModelSettings.in_memory(model)
    sections = {
        "reference": _records(model, train, test) | chosen.values(ReferenceSettings),
        "target": target,
        "shadows": {"match_size": True} | chosen.values(ShadowSettings),
        "score": chosen.values(ScoreSettings),
        "gate": chosen.values(GateSettings) or None,
    }
    return AuditConfig.model_validate(sections | chosen.values(RunSettings))


def _records(model: object, train: str | None, test: str | None) -> dict[str, object]:
    if train is not None:
        return {"dataset": train} | ({"all_members": True} if test is None else {"non_members": test})
    if (run := RecordedRun.at(model)) is None:
        raise InputError("Give the records that the model trained on, with --train.")
    return {**run.records, **({} if test is None else {"non_members": test})}


def live_recipe(model: object, recipe: object, chosen: Chosen) -> LiveRecipe:
    """Of a recipe that is an object. Beside a torch module, a function is the one that trained it."""
    if _is_a_module(model) and callable(recipe) and not hasattr(recipe, "fit"):
        from shadowgraph.models.trained.torch_modules import recipe_of  # It imports torch, which is slow.

        return recipe_of(model, recipe, chosen.given.get("epochs"))
    return LiveRecipe(recipe, identity=identity_of(recipe))


def _is_a_module(model: Any) -> TypeGuard["nn.Module"]:
    """Of torch's. Keras and Hugging Face build on that class, and are read in their own ways."""
    return hasattr(model, "state_dict") and not (is_keras(model) or hasattr(model, "save_pretrained"))


def for_a_sweep(chosen: Chosen) -> Chosen:
    if chosen.given.get("shadows") == 0:
        raise InputError("A sweep needs shadows, as a weak attack would make every setting look safe.")
    return chosen.but(max_tpr=chosen.given.get("max_tpr", _USUAL_CEILING))

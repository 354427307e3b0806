"""The config that `check` stands for: a trained model, the records that it trained on, and any that it did not."""

from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.settings import RunSettings
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.errors import InputError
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
        return {"dataset": train, "non_members": test, "all_members": test is None}
    if (run := RecordedRun.at(model)) is None:
        raise InputError("Give the records that the model trained on, with --train.")
    return {**run.records, **({} if test is None else {"non_members": test})}


def for_a_sweep(chosen: Chosen) -> Chosen:
    if chosen.given.get("shadows") == 0:
        raise InputError("A sweep needs shadows, as a weak attack would make every setting look safe.")
    return chosen.but(max_tpr=chosen.given.get("max_tpr", _USUAL_CEILING))

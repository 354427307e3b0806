"""The config that `check` stands for: a trained model, the records that it trained on, and some that it did not."""

from typing import Any

from shadowgraph.audits.config import AuditConfig
from shadowgraph.errors import InputError
from shadowgraph.models.source import LiveRecipe
from shadowgraph.models.trained.loading import WEIGHTS_SUFFIXES
from shadowgraph.targets.model_target import ModelSettings
from shadowgraph.targets.weights_target import WeightsSettings

_LIMITS = ("max_auc", "max_tpr", "max_rise", "max_group_tpr", "epsilon", "delta", "canaries")
_SECTIONS: dict[str, dict[str, str]] = {
    "reference": {name: name for name in ("label", "id", "text", "ignore", "classes", "task", "person", "weight")}
    | {"group": "groups"},
    "shadows": {
        "shadows": "count",
        **{name: name for name in ("recipe", "options", "epochs", "seed", "quick", "views")},
    },
    "score": {name: name for name in ("fpr", "what_if", "summary_only", "set_aside")},
    "gate": {"gate_attack": "attack", **{name: name for name in _LIMITS}},
}
_USUAL_CEILING = 0.1
_TOP_LEVEL = ("store", "name", "owner", "auditor", "purpose")


def check_config(
    model: str | ModelSettings, train: str, test: str, live: LiveRecipe | None = None, **options: Any
) -> AuditConfig:
    """`options` are the command's, by their names. Those that are None are left at their defaults.

    `live` is the recipe, if that is an object in memory.
    """
    given = {name: value for name, value in options.items() if value is not None}
    reference, shadows, score, gate = (
        {key: given[name] for name, key in keys.items() if name in given} for keys in _SECTIONS.values()
    )
    if isinstance(reference.get("groups"), str):  # One column, whose name may have a comma.
        reference["groups"] = [reference["groups"]]
    target: Any = model
    if isinstance(model, str) and model.lower().endswith(WEIGHTS_SUFFIXES):
        target = WeightsSettings.of_recipe(model, live) if live else {"weights": model}
    elif isinstance(model, str):
        target = {"model": model} | {
            name: given[name] for name in ("trust_pickle", "trust_remote_code", "base") if name in given
        }
    config = {
        "reference": {"dataset": train, "non_members": test, **reference},
        "target": target,
        "shadows": {"match_size": True, **shadows},
        "score": score,
        "gate": gate or None,
    }
    return AuditConfig.model_validate(config | {name: given[name] for name in _TOP_LEVEL if name in given})


def for_a_sweep(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("shadows") == 0:
        raise InputError("A sweep needs shadows, as a weak attack would make every setting look safe.")
    ceiling = _USUAL_CEILING if options.get("max_tpr") is None else options["max_tpr"]
    return options | {"max_tpr": ceiling, "what_if": False, "summary_only": True}

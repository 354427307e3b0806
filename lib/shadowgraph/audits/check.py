"""The config that `check` stands for: a trained model, the records that it trained on, and some that it did not."""

from typing import Any

from shadowgraph.audits.config import AuditConfig
from shadowgraph.models.trained.loading import WEIGHTS_SUFFIXES
from shadowgraph.targets.model_target import ModelSettings

_SECTIONS: dict[str, dict[str, str]] = {
    "reference": {name: name for name in ("label", "id", "text", "ignore", "classes", "task")},
    "shadows": {"shadows": "count", **{name: name for name in ("recipe", "options", "epochs", "seed")}},
    "score": {name: name for name in ("fpr", "what_if", "summary_only")},
    "gate": {"gate_attack": "attack", **{name: name for name in ("max_auc", "max_tpr", "max_rise")}},
}


def check_config(model: str | ModelSettings, train: str, test: str, **options: Any) -> AuditConfig:
    """`options` are the command's, by their names. Those that are None are left at their defaults."""
    given = {name: value for name, value in options.items() if value is not None}
    reference, shadows, score, gate = (
        {key: given[name] for name, key in keys.items() if name in given} for keys in _SECTIONS.values()
    )
    target: Any = model
    if isinstance(model, str) and model.lower().endswith(WEIGHTS_SUFFIXES):
        target = {"weights": model}
    elif isinstance(model, str):
        target = {"model": model} | {name: given[name] for name in ("trust_pickle", "base") if name in given}
    config = {
        "reference": {"dataset": train, "non_members": test, **reference},
        "target": target,
        "shadows": {"match_size": True, **shadows},
        "score": score,
        "gate": gate or None,
    }
    return AuditConfig.model_validate(config | {name: given[name] for name in ("store", "name") if name in given})

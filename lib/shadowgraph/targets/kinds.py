"""The table of the kinds of target. A new kind is a file like `predictions_target.py`, and a line here."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.storage.store import Store
from shadowgraph.targets.chat_target import ChatSettings
from shadowgraph.targets.completions_target import CompletionsSettings
from shadowgraph.targets.endpoint_target import EndpointSettings
from shadowgraph.targets.feed_target import FeedSettings
from shadowgraph.targets.model_target import ModelSettings
from shadowgraph.targets.predictions_target import PredictionsSettings
from shadowgraph.targets.target import KindSettings, Runner, Target, TargetAnswers
from shadowgraph.targets.weights_target import WeightsSettings

__all__ = ["KINDS", "Target", "TargetAnswers", "TargetSettings", "open_target"]

KINDS: dict[str, type[KindSettings]] = {
    "predictions": PredictionsSettings,
    "weights": WeightsSettings,
    "model": ModelSettings,
    "protocol": EndpointSettings,
    "url": FeedSettings,
}
"""Each kind's settings, by the key that selects it. The first key that a section has decides."""


def _of_its_kind(given: Any) -> KindSettings:
    """Picks the kind first, so that a fault is reported for the kind that was meant, and not for all of them."""
    if isinstance(given, KindSettings):
        return given
    if not isinstance(given, dict):
        raise ValueError("must be a section")
    if given.get("protocol") == "openai":  # Its `model` is a name on the server.
        return CompletionsSettings.model_validate(given)
    if given.get("protocol") == "openai-chat":
        return ChatSettings.model_validate(given)
    kind = next((kind for key, kind in KINDS.items() if key in given), None)
    if kind is None:
        *others, last = sorted(KINDS.keys() - {"protocol"}, key=lambda key: (key != "url", key))
        raise ValueError(f"needs one of {', '.join(others)} and {last}. It has: {', '.join(given)}")
    if kind is FeedSettings and given.keys() & (EndpointSettings.model_fields.keys() - kind.model_fields.keys()):
        kind = EndpointSettings  # Whose error then says that `protocol` is missing.
    return kind.model_validate(given)


TargetSettings = Annotated[SerializeAsAny[KindSettings], BeforeValidator(_of_its_kind)]


def open_target(settings: TargetSettings, shadows: ShadowSettings | None, store: Store, workers: Runner) -> Target:
    """Refuses what can be refused before any request, such as a missing token. It starts no worker."""
    return settings.open(shadows, store, workers)

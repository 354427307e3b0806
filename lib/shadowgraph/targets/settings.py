"""The settings of each kind of target, in one place."""

from shadowgraph.targets.endpoint_target import EndpointSettings
from shadowgraph.targets.feed_target import FeedSettings
from shadowgraph.targets.predictions_target import PredictionsSettings
from shadowgraph.targets.remote import RemoteSettings

__all__ = ["EndpointSettings", "FeedSettings", "PredictionsSettings", "RemoteSettings"]

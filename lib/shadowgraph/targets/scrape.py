"""What the plan and the `scrape` command use of a remote target."""

from shadowgraph.data.reference import Reference
from shadowgraph.targets.endpoint_target import EndpointSettings
from shadowgraph.targets.feed_target import scrape
from shadowgraph.targets.remote import RemoteSettings

__all__ = ["rechecks", "scrape", "snapshot_identity"]


def rechecks(settings: EndpointSettings) -> int:
    return settings.rechecks


def snapshot_identity(settings: RemoteSettings, reference: Reference) -> dict[str, object]:
    return settings.snapshot_identity(reference)

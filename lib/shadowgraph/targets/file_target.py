"""What the targets that are a file have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shadowgraph.data.references.reference import Reference
from shadowgraph.remote.client import request_headers
from shadowgraph.storage.locations import open_file
from shadowgraph.storage.store import MissingError, Store
from shadowgraph.targets.target import Forecast, KindSettings

IN_MEMORY = "in memory"
"""In place of a digest, for a model that has no file."""


class FileSettings(KindSettings):
    def forecast(self, store: Store, reference: Reference, last_scrape: Mapping[str, Any] | None) -> Forecast:
        files = [open_file(location) for location in self.input_files]
        for file in files:
            if not file.store.exists(file.key):
                raise MissingError(f"{file} does not exist.")
        return Forecast([f"Target: read {file}. No requests." for file in files], 0.0)


@dataclass(frozen=True)
class FileTarget:
    location: str
    is_remote = False

    @property
    def input_files(self) -> list[str]:
        return [self.location]

    def headers_for(self, url: str) -> dict[str, str]:
        return request_headers(None)

"""An experiment's folder of results."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from shadowgraph.data.formats.input_paths import places_among
from shadowgraph.errors import InputError
from shadowgraph.progress import log
from shadowgraph.storage.outputs import RECORD, SUMMARY, OutputFolder, is_inside, recorded_files
from shadowgraph.storage.store import Store

FORMAT_VERSION = 1
MODELS = "models"
"""Where `buckets` keeps its classifiers."""


def checked_folder(out: Store, command: str, dataset: str, names: Collection[str]) -> OutputFolder:
    """`names` are those of its files that are known before the work."""
    inputs = places_among([dataset])
    if any(is_inside(out, place) for place in inputs):
        raise InputError(f"{out.uri()} is inside the dataset, where its files would be read as records.")
    folder = OutputFolder(out, command, inputs, _separately_recorded_models)
    folder.check([SUMMARY, *names])
    return folder


def _separately_recorded_models(out: Store) -> Iterator[str]:
    """The first release's `buckets` gave each classifier a record of its own."""
    records = [key for key in out.keys(MODELS) if key.endswith(f"/{RECORD}")]
    if records and recorded_files(out)[0] == "buckets":
        for model in (key.rpartition("/")[0] for key in records):
            yield from (f"{model}/{name}" for name in (RECORD, *recorded_files(out.below(model))[1]))


def summary_of(command: str, figures: dict[str, Any]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "command": command, **figures}


def with_summary(files: dict[str, bytes], summary: dict[str, Any]) -> dict[str, bytes]:
    return files | {SUMMARY: json.dumps(summary, indent=1, allow_nan=False).encode()}


def write_results(
    folder: OutputFolder, files: dict[str, bytes], summary: dict[str, Any], editable: Collection[str] = ()
) -> None:
    folder.write(with_summary(files, summary), editable)
    log.info("Wrote the results to %s.", folder.store.uri())

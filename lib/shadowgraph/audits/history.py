"""The finished runs in a store, and each audit's baseline."""

import json
from collections.abc import Sequence

from shadowgraph.audits.run_files import SUMMARY
from shadowgraph.errors import InputError
from shadowgraph.progress import log
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.store import MissingError, Store
from shadowgraph.verdict.summary import FORMAT_VERSION, RunSummary

RUNS = "runs"


def run_folder(run_id: str) -> str:
    return f"{RUNS}/{run_id}"


def by_name(runs: Sequence[RunSummary]) -> dict[str, list[RunSummary]]:
    """Each audit's runs, in the order given."""
    audits: dict[str, list[RunSummary]] = {}
    for run in runs:
        audits.setdefault(run.name, []).append(run)
    return audits


def read_runs(store: Store, name: str | None = None) -> list[RunSummary]:
    """Oldest first."""
    runs = []
    for key in _summaries(store):
        try:
            values = json.loads(store.get(key))
            if values["format_version"] > FORMAT_VERSION:
                raise InputError(f"{store.uri(key)} was written by a newer shadowgraph. Upgrade to read it.")
            run = RunSummary.from_dict(values)
        except MissingError:  # Pruned meanwhile.
            continue
        except (ValueError, KeyError, TypeError):
            run = None
        if run is None or key != f"{run_folder(run.run_id)}/{SUMMARY}":
            log.warning("%s is not a readable summary of that run, and is left out.", store.uri(key))
        elif name in (None, run.name):
            runs.append(run)
    return runs


def has_unreadable(store: Store, readable: Sequence[RunSummary]) -> bool:
    """`readable` is every audit's runs."""
    return len(_summaries(store)) > len(readable)


def _summaries(store: Store) -> list[str]:
    return [key for key in store.keys(RUNS) if key.count("/") == 2 and key.endswith(f"/{SUMMARY}")]


def _baseline_key(name: str) -> str:
    return f"{Key('baselines', {'name': name}).folder}.json"


def baseline_id(store: Store, name: str) -> str | None:
    try:
        return str(json.loads(store.get(_baseline_key(name)))["run_id"])
    except MissingError:
        return None
    except (ValueError, KeyError, TypeError):
        log.warning("%s is damaged, so this audit has no baseline.", store.uri(_baseline_key(name)))
        return None


def set_baseline(store: Store, run: RunSummary) -> None:
    store.put(_baseline_key(run.name), json.dumps({"name": run.name, "run_id": run.run_id}).encode())

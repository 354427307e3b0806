"""The runs in a store, by their summaries. Runs of one audit share a name."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from shadowgraph.audits.run_files import SUMMARY
from shadowgraph.errors import InputError
from shadowgraph.progress import log
from shadowgraph.storage.store import MissingError, Store
from shadowgraph.verdict.findings import Findings, Summary
from shadowgraph.verdict.verdict import Verdict

RUNS = "runs"
SUMMARY_FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class _WholeSummary(Findings):
    """What a comparison relies on."""

    run_id: str
    created: str
    target: str
    verdict: Verdict
    gate: dict[str, str] | None
    scrape: dict[str, Any] | None
    reproduce: dict[str, Any]


def run_folder(run_id: str) -> str:
    return f"{RUNS}/{run_id}"


def audit_name(config: dict[str, Any]) -> str | None:
    """`config` is without its secrets, as a summary holds it."""
    target = config.get("target", {})
    return config.get("name") or target.get("url") or target.get("predictions") or target.get("weights")


def name_of(summary: Summary) -> str:
    return audit_name(summary["reproduce"].get("config", {})) or summary["target"]


def by_name(runs: list[Summary]) -> dict[str, list[Summary]]:
    """Each audit's runs, in the order given."""
    audits: dict[str, list[Summary]] = {}
    for run in runs:
        audits.setdefault(name_of(run), []).append(run)
    return audits


def read_runs(store: Store, name: str | None = None) -> list[Summary]:
    """The finished runs, oldest first."""
    runs, schema = [], TypeAdapter(_WholeSummary)
    for key in _summaries(store):
        try:
            summary = json.loads(store.get(key))
            if summary["format_version"] > SUMMARY_FORMAT_VERSION:
                raise InputError(f"{store.uri(key)} was written by a newer shadowgraph. Upgrade to read it.")
            whole = key == f"{run_folder(schema.validate_python(summary).run_id)}/{SUMMARY}"
        except MissingError:  # Pruned meanwhile.
            continue
        except (ValueError, KeyError, TypeError):
            whole = False
        if not whole:
            log.warning("%s is not a readable summary of that run, and is left out.", store.uri(key))
        elif name in (None, name_of(summary)):
            runs.append(summary)
    return runs


def has_unreadable(store: Store, readable: Sequence[Summary]) -> bool:
    """`readable` is every audit's runs."""
    return len(_summaries(store)) > len(readable)


def _summaries(store: Store) -> list[str]:
    return [key for key in store.keys(RUNS) if key.count("/") == 2 and key.endswith(f"/{SUMMARY}")]


def previous_of(records: int, earlier: Sequence[Summary]) -> Summary | None:
    """The last run, passing over any small trial, whose noise would hide a rise."""
    comparable = [run for run in earlier if 2 * run["records"] >= records]
    return (comparable or earlier)[-1] if earlier else None


def baseline_of(records: int, earlier: Sequence[Summary]) -> Summary | None:
    """For a gate on a rise. A run that it stopped does not count, or a retry would pass, and the rise go unheard."""

    def was_stopped(run: Summary) -> bool:
        if run["reproduce"].get("config", {}).get("gate", {}).get("max_rise", 1) == 1:
            return False
        rose = (run.get("change") or {}).get("outcome") == "rose"
        return bool(run["gate"]["outcome"] == "undecided" or (run["gate"]["outcome"] == "crossed" and rose))

    return previous_of(records, [run for run in earlier if not was_stopped(run)])

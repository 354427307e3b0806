"""Finds what a store no longer needs. It knows only what shadowgraph writes, and leaves anything else alone.

Committed datasets, shadows and models are never removed. Nor is anything that a live run could be writing.
"""

import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from shadowgraph.audits.history import baseline_id, by_name, has_unreadable, read_runs, run_folder
from shadowgraph.audits.run_files import SUMMARY
from shadowgraph.remote.snapshots import CLOSED
from shadowgraph.storage import artifacts
from shadowgraph.storage.artifacts import MANIFEST, CorruptError
from shadowgraph.storage.store import WRITE_CHECK, Entry, MissingError, Store, is_half_written
from shadowgraph.verdict.summary import RunSummary

_KEY, _ID = "[0-9a-f]{24}", r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{4}"
_RUN, _SNAPSHOT, _CHECKPOINTS = f"runs/{_ID}", f"snapshots/{_KEY}/{_ID}", f"checkpoints/{_KEY}"
_ARTIFACT = f"(?:datasets|shadows|practice|models|features)/{_KEY}|{_SNAPSHOT}/chunk-{_ID}"
_ATTEMPT = f"(?:{_ARTIFACT})/attempt-[0-9a-f]{{12}}"
_ABANDONED_AFTER_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Waste:
    path: str
    why: str
    entries: list[Entry]

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries)


def find_waste(store: Store, keep_runs: int | None, grace_hours: float) -> list[Waste]:
    """`keep_runs` is for each audit; None keeps them all. What was written within `grace_hours` may be in use."""
    survey = _Survey(store, time.time() - 3600 * grace_hours)
    runs = read_runs(store)
    old = _beyond_the_last(store, keep_runs, runs) if keep_runs else []
    waste: list[Waste] = []
    taken: set[str] = set()
    for each in (*survey.runs(old), *survey.snapshots(runs, old), *survey.checkpoints(), *survey.attempts()):
        if each.entries[0].key not in taken:  # Not within a folder that goes anyway.
            waste.append(each)
            taken.update(entry.key for entry in each.entries)
    return waste


def remove(store: Store, waste: Waste) -> None:
    """In an order that leaves nothing misleading if it is cut short."""

    def turn(entry: Entry) -> int:
        return {SUMMARY: 0, MANIFEST: 0, CLOSED: 2}.get(entry.key.rpartition("/")[2], 1)

    for entry in sorted(waste.entries, key=turn):
        store.delete(entry.key)
    if waste.path != waste.entries[0].key:
        store.clear(waste.path)  # A local store's empty folders.


def _beyond_the_last(store: Store, keep: int, runs: list[RunSummary]) -> list[RunSummary]:
    old = []
    for name, series in by_name(runs).items():
        # The next run is compared with one of these, however many small trials came since.
        full_size = max(run.records for run in series)
        needed = baseline_id(store, name), [run for run in series if 2 * run.records >= full_size][-1].run_id
        old += [run for run in series[:-keep] if run.run_id not in needed]
    return old


class _Survey:
    def __init__(self, store: Store, settled_before: float) -> None:
        self._store, self._settled_before = store, settled_before
        self._entries = store.entries()
        self._keys = {entry.key for entry in self._entries}

    def _folders(self, pattern: str) -> dict[str, list[Entry]]:
        found, start = defaultdict(list), re.compile(f"({pattern})/")
        for entry in self._entries:
            if match := start.match(entry.key):
                found[match[1]].append(entry)
        return found

    def _settled(self, entries: list[Entry], at_least_seconds: float = 0) -> bool:
        return max(entry.modified for entry in entries) <= min(self._settled_before, time.time() - at_least_seconds)

    def runs(self, old: list[RunSummary]) -> Iterator[Waste]:
        old_folders = {run_folder(run.run_id) for run in old}
        for folder, entries in self._folders(_RUN).items():
            if folder in old_folders:
                yield Waste(folder, "an old run", entries)
            elif f"{folder}/{SUMMARY}" not in self._keys and self._settled(entries):
                yield Waste(folder, "a run that never finished", entries)

    def snapshots(self, runs: list[RunSummary], old: list[RunSummary]) -> Iterator[Waste]:
        gone = {run.run_id for run in old}
        cited = {run.reproduce.get("target_answers") for run in runs if run.run_id not in gone}
        released = {run.reproduce.get("target_answers") for run in old}
        # A run whose summary can't be read may rest on any of them.
        all_read = not has_unreadable(self._store, runs)
        folders = self._folders(_SNAPSHOT)
        newest = {folder.rpartition("/")[0]: folder for folder in sorted(folders)}.values()
        for folder, entries in sorted(folders.items()):
            resumable = folder in newest and f"{folder}/{CLOSED}" not in self._keys
            if folder in cited:
                continue
            if folder in released and not resumable:
                yield Waste(folder, "an old run's snapshot", entries)
            elif all_read and self._settled(entries, _ABANDONED_AFTER_SECONDS if resumable else 0):
                yield Waste(folder, "an abandoned snapshot", entries)

    def checkpoints(self) -> Iterator[Waste]:
        for folder, entries in self._folders(_CHECKPOINTS).items():
            key = folder.partition("/")[2]
            finished = any(f"{kind}/{key}/{MANIFEST}" in self._keys for kind in ("shadows", "models", "practice"))
            if self._settled(entries, 0 if finished else _ABANDONED_AFTER_SECONDS):
                yield Waste(folder, f"checkpoints of {'a finished' if finished else 'an abandoned'} model", entries)

    def attempts(self) -> Iterator[Waste]:
        for folder, entries in self._folders(_ATTEMPT).items():
            if self._settled(entries) and not self._may_count(folder):
                yield Waste(folder, "an abandoned attempt", entries)
        inside = re.compile(f"(?:{_ARTIFACT}|{_RUN}|{_SNAPSHOT})/")
        for entry in self._entries:
            stray = entry.key.startswith(WRITE_CHECK) or (is_half_written(entry.key) and inside.match(entry.key))
            if stray and self._settled([entry]):
                yield Waste(entry.key, "a half-written file", [entry])

    def _may_count(self, folder: str) -> bool:
        artifact, _, attempt = folder.rpartition("/")
        try:
            return artifacts.read_manifest(self._store, artifact).attempt == attempt
        except MissingError:
            return False
        except CorruptError:  # The next audit withdraws it. Until then, its files may be wanted.
            return True

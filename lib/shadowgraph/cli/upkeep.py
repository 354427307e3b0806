"""The commands that look after a recurring audit and its store."""

import json
from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from shadowgraph.cli.options import ConfigFile, ConfigStore, Overrides, load_audit
from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.storage.locations import open_store
from shadowgraph.storage.store import Store

ExistingStore = Annotated[str, Argument(metavar="STORE", help="A folder or s3://.")]


def _existing(location: str) -> Store:
    store = open_store(location)
    if not (store.keys("datasets") or store.keys("runs") or store.keys()):
        raise InputError(f"{location} does not exist, or is empty.")
    return store


def plan(config: ConfigFile, store: ConfigStore = None, overrides: Overrides = None) -> None:
    """Say what an audit would reuse and compute, why, and at what cost. Writes nothing, and sends no request."""
    from shadowgraph.audits.plan import forecast

    for line in forecast(load_audit(config, store, overrides)):
        print(line, flush=True)


def history(
    store: ExistingStore,
    name: Annotated[str | None, Option(help="Only this audit's runs.")] = None,
    as_json: Annotated[bool, Option("--json", help="For programs.")] = False,
) -> None:
    """List past runs, their figures, and the change between them."""
    from shadowgraph.audits.history import baseline_id, by_name, read_runs
    from shadowgraph.report.history_table import as_table, row_of

    opened = _existing(store)
    audits = by_name(read_runs(opened))
    baselines = {each: baseline_id(opened, each) for each in audits}
    if name and audits and name not in audits:
        raise InputError(f"{store} has no audit called '{name}'. {did_you_mean(name, audits)}")
    rows = {
        each: [row_of(run, runs[:position], baselines[each]) for position, run in enumerate(runs)]
        for each, runs in audits.items()
        if name in (None, each)
    }
    if as_json:
        print(json.dumps([{"name": each, **asdict(row)} for each in rows for row in rows[each]], indent=1))
    else:
        print("\n\n".join(as_table(each, rows[each]) for each in rows) or f"{store} has no finished run.")


def baseline(
    store: ExistingStore,
    run_id: Annotated[
        str | None, Argument(metavar="[RUN_ID]", help="As `history` shows it. Default: the latest.")
    ] = None,
    name: Annotated[str | None, Option(help="Which audit's latest run, if the store holds several audits.")] = None,
) -> None:
    """Make a finished run the one that its audit's later runs are compared with."""
    from shadowgraph.audits.history import by_name, read_runs, set_baseline

    opened = _existing(store)
    runs = [run for run in read_runs(opened, name) if run_id in (None, run.run_id)]
    if not runs:
        raise InputError(f"{store} has no such finished run. `shadowgraph history` lists those that it has.")
    if len(names := by_name(runs)) > 1:
        raise InputError(f"{store} holds several audits. Give a run's id, or --name: {', '.join(map(repr, names))}.")
    set_baseline(opened, runs[-1])
    print(f"Run {runs[-1].run_id} is now the baseline of {runs[-1].name!r}. {runs[-1].verdict.headline}")


def prune(
    store: ExistingStore,
    keep: Annotated[int | None, Option(metavar="N", min=1, help="Keep each audit's last N runs. Default: all.")] = None,
    grace_hours: Annotated[float, Option(min=0, help="Leave newer unfinished work alone: it may be live.")] = 24,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would go.")] = False,
) -> None:
    """Remove abandoned attempts, and with --keep, old runs and their snapshots. Shadows and datasets stay."""
    from shadowgraph.audits.prune import find_waste, remove

    opened = _existing(store)
    waste = find_waste(opened, keep, grace_hours)
    for each in waste:
        if not dry_run:
            remove(opened, each)
        print(f"{each.path}: {each.why}, {each.size / 1e6:.1f} MB", flush=True)
    total = f"{sum(len(each.entries) for each in waste):,} files, {sum(each.size for each in waste) / 1e6:,.1f} MB"
    print(f"Would remove {total}." if dry_run else f"Removed {total}.")

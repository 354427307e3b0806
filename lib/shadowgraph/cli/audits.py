"""The commands that run a whole audit."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from shadowgraph.cli.options import ConfigFile, ConfigStore, Overrides, SetBaseline, load_audit
from shadowgraph.data.discretion import discreet
from shadowgraph.storage.locations import open_store
from shadowgraph.storage.store import Store

if TYPE_CHECKING:
    from shadowgraph.audits.results import Run


def conclude(run: "Run", folder: Store) -> None:
    """The last line is always the gate's outcome. A gate that did not pass gives it as the error."""
    from shadowgraph.report.text import NO_GATE, terminal_lines

    gate = run.summary.gate
    print(*terminal_lines(run.summary), f"Report: {folder.uri('report.html')}", sep="\n", flush=True)
    if gate:
        gate.enforce()
    print(gate or NO_GATE)


def demo(
    out: Annotated[str, Option(metavar="DIR", help="Where to leave the run's files.")] = "demo-run",
) -> None:
    """Run a whole audit on embedded data, offline."""
    from shadowgraph.demo import run_demo

    folder = open_store(out)
    conclude(run_demo(folder), folder)


def audit(
    config: ConfigFile,
    store: ConfigStore = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Copy the run's files here as well.")] = None,
    overrides: Overrides = None,
    set_baseline: SetBaseline = False,
) -> None:
    """Scrape a target, match its images, train shadows, score the attacks and report."""
    from shadowgraph.audits.audit import audit

    loaded = load_audit(config, store, overrides)
    with discreet(loaded.score.summary_only):
        run, folder = audit(loaded, open_store(out) if out else None, set_baseline)
    conclude(run, folder)

"""The commands that run a whole audit."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from shadowgraph.cli.options import ConfigFile, ConfigStore, Overrides, load_audit
from shadowgraph.storage.locations import open_store
from shadowgraph.storage.store import Store

if TYPE_CHECKING:
    from shadowgraph.audits.results import Run


def conclude(run: "Run", folder: Store) -> None:
    lines = [run.verdict.headline, run.verdict.detail, *([run.change.sentence] if run.change else [])]
    print(*lines, f"Report: {folder.uri('report.html')}", sep="\n", flush=True)
    if run.gate:
        run.gate.enforce()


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
) -> None:
    """Scrape a target, match its images, train shadows, score the attacks and report."""
    from shadowgraph.audits.audit import audit

    conclude(*audit(load_audit(config, store, overrides), open_store(out) if out else None))

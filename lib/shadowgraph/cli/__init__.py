"""The command line. Commands import their work when they run, so that help and refusals are quick."""

import atexit
import gc
import io
import signal
import sys
from pathlib import Path
from types import FrameType

import typer
from pydantic import ValidationError

from shadowgraph.cli import audits, check, experiments, practice, score, steps, upkeep
from shadowgraph.environment import is_in_a_jobs_folder, joins_a_cluster, reenter_job_folder
from shadowgraph.errors import AuditError, InputError
from shadowgraph.progress import above_the_bars, log_to_stderr
from shadowgraph.settings import explain
from shadowgraph.storage import scratch
from shadowgraph.version import __version__

_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # At Python's 700, an eighth of the time that imports take is spent collecting.

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

for command in (check.check, check.sweep, audits.demo, audits.audit):
    app.command()(command)
for chore in (upkeep.plan, upkeep.history, upkeep.baseline, upkeep.prune, practice.serve):
    app.command()(chore)
for step in (steps.ingest, steps.scrape, steps.match, steps.train, score.score, score.risk, steps.submit):
    app.command()(step)
for experiment in (experiments.fit, experiments.invert, experiments.buckets):
    app.command()(experiment)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """Audits what a model leaks about its training data. Any path may be s3://bucket/key.

    Exit codes: 0 done, 1 failed or the gate can't be judged, 2 bad input or config, 3 the leakage gate was crossed.
    """


def _stop(signal_number: int, frame: FrameType | None) -> None:
    """Unwinds, so that Ray's processes and temporary files go too."""
    sys.exit(128 + signal_number)


def _advice_on_uploads(error: AuditError) -> str:
    """Any reader may find its file missing, and none knows that it runs in a job."""
    if not joins_a_cluster() or "does not exist" not in str(error) or "://" in str(error):
        return ""
    reenter_job_folder()
    if not is_in_a_jobs_folder(str(Path.cwd())):
        return ""
    return (
        "\nThis is a submitted job, which has only the files that were sent with it. `ray job submit` leaves out all "
        "that .rayignore does not list, such as models and data. Put the file under s3://, or add a line such as "
        "!/model.onnx to .rayignore, or submit with infra/submit.py, whose --send adds any file."
    )


def main(arguments: list[str] | None = None) -> None:
    log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Cron's locale may not hold a class's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Not SIGHUP: a closing terminal ends Ray's head too, and unwinding would then wait for it.
    signal.signal(signal.SIGTERM, _stop)
    scratch.remove_abandoned()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Otherwise Python spends up to a second at exit, collecting the libraries' objects.
    try:
        app(arguments, prog_name="shadowgraph")
    except (AuditError, ValidationError) as caught:
        error = caught if isinstance(caught, AuditError) else InputError(explain(caught))
        with above_the_bars():
            print(f"Error: {error}{_advice_on_uploads(error)}", file=sys.stderr)
        sys.exit(error.exit_code)

"""The names of a run's files, and how they are written to a folder."""

from collections.abc import Iterable

from shadowgraph.errors import InputError
from shadowgraph.progress import log
from shadowgraph.storage.locations import check_writable, open_file
from shadowgraph.storage.store import Store

SUMMARY, MARKDOWN = "summary.json", "summary.md"
SCORES, REPORT, SUBMISSION = "scores.parquet", "report.html", "submission.csv"

PREDICTIONS, MATCHES, JUDGE = "answers.parquet", "matches.parquet", "judge.json"

WRITTEN_BY = ".written-by.json"
"""Marks the folder of a command that is not an audit."""

_RUN_FILES = (SUMMARY, MARKDOWN, SCORES, REPORT, SUBMISSION, PREDICTIONS, MATCHES, JUDGE)


def check_run_folder(out: Store, inputs: Iterable[str | None]) -> None:
    for location in filter(None, inputs):
        if str(open_file(location)) in map(out.uri, _RUN_FILES):
            raise InputError(f"The run would overwrite its own input, {location}. Choose another folder.")
    if out.exists(WRITTEN_BY):
        raise InputError(f"{out.uri()} holds the results of another command. Choose another folder.")
    check_writable(out, commits=False)


def write_run(out: Store, files: dict[str, bytes], inputs: Iterable[str] = ()) -> None:
    # The summary goes last and marks a whole run, and none of an older run's files may pass for this one's.
    if out.exists(SUMMARY) and b'"run_id"' in out.get(SUMMARY):
        for name in _RUN_FILES:
            out.delete(name)
    for name in sorted(files, key=lambda name: name == SUMMARY):
        out.put(name, files[name])
    log.info("Wrote %s to %s.", ", ".join(files), out.uri())

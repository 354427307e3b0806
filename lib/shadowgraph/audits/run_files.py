"""The names of a run's files, and how they are written to a folder."""

import json
from collections.abc import Collection, Iterable

from shadowgraph.data.formats.input_paths import places_among
from shadowgraph.errors import InputError
from shadowgraph.progress import log
from shadowgraph.remote.submission import from_csv
from shadowgraph.storage import outputs, parquet
from shadowgraph.storage.store import Store

SUMMARY, MARKDOWN = outputs.SUMMARY, "summary.md"
SCORES, REPORT, SUBMISSION = "scores.parquet", "report.html", "submission.csv"
PEOPLE, SECRETS = "people.parquet", "secrets.parquet"

PREDICTIONS, MATCHES, JUDGE = "answers.parquet", "matches.parquet", "judge.json"


def check_run_folder(out: Store, inputs: Iterable[str | None], more: Collection[str] = ()) -> None:
    """`more` names the files that this run will write besides those of every run."""
    _folder(out, inputs).check([SUMMARY, MARKDOWN, SCORES, REPORT, *more])


def write_run(out: Store, files: dict[str, bytes], inputs: Iterable[str] = ()) -> None:
    _folder(out, inputs).write(files)
    log.info("Wrote %s to %s.", ", ".join(files), out.uri())


def _folder(out: Store, inputs: Iterable[str | None]) -> outputs.OutputFolder:
    return outputs.OutputFolder(out, "audit", places_among(inputs), _unrecorded_files)


def _unrecorded_files(out: Store) -> list[str]:
    """The first release kept no record of a run's files. They are those whose contents agree with its summary."""
    if out.exists(outputs.RECORD) or not out.exists(SUMMARY):
        return []
    try:
        summary = json.loads(out.get(SUMMARY))
        run_id, reproduce = summary["run_id"].encode(), summary["reproduce"]
        if not (reproduce["versions"]["shadowgraph"] and summary["verdict"]["headline"]):
            return []
        config = reproduce.get("config", {})
        posted = bool(config.get("submission", {}).get("post_to"))
    except (ValueError, KeyError, TypeError, AttributeError):
        return []

    def read(name: str) -> bytes:
        return out.get(name) if out.exists(name) else b""

    def ids_in(name: str, *columns: str) -> set[str]:
        schema = parquet.own_schema(data := read(name))
        is_ours = schema is not None and {"id", *columns} <= set(schema.names)
        return set(parquet.from_bytes(data, name, ["id"])["id"].to_pylist()) if is_ours else set()

    scored = ids_in(SCORES, "label", "score", "member_probability", "flagged")
    try:
        submitted = from_csv(read(SUBMISSION))
    except InputError:
        submitted = []
    agrees = {
        SUMMARY: True,
        REPORT: run_id in read(REPORT),
        SCORES: scored,
        SUBMISSION: submitted and set(submitted) <= scored,
        PREDICTIONS: config and scored and ids_in(PREDICTIONS, "label") == scored,
        MATCHES: summary.get("match") and ids_in(MATCHES, "status", "reference_id"),
        JUDGE: posted and read(JUDGE).startswith(b"{"),
    }
    return [name for name, found in agrees.items() if found]

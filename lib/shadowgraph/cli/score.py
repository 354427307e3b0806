"""The command that scores predictions which already exist."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from shadowgraph.audits.options import SCORE
from shadowgraph.cli.audits import conclude
from shadowgraph.cli.options import OutFile, OutFolder, flags
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.errors import InputError
from shadowgraph.options import Chosen
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.storage.locations import open_file, open_store

if TYPE_CHECKING:
    from shadowgraph.shadows.shadow_set import TableSource

Base = Annotated[str | None, Option(metavar="TABLE", help="A language model's token table from before fine-tuning.")]
Matches = Annotated[str | None, Option(metavar="FILE", help="What `match` wrote, if TARGET is from `scrape`.")]


def _table(location: str) -> "TableSource":
    from shadowgraph.shadows.shadow_set import TableSource

    return TableSource.in_file(open_file(location))


@flags(SCORE)
def score(
    target: Annotated[str, Argument(metavar="TARGET", help="A prediction table, in Parquet or CSV.")],
    out: OutFolder,
    shadows: Annotated[str | None, Option(metavar="DIR", help="A folder of shadows' prediction tables.")] = None,
    base: Base = None,
    matches: Matches = None,
    submission: Annotated[int | None, Option(metavar="N", min=1, help="Write the top N to submission.csv.")] = None,
    *,
    chosen: Chosen,
) -> None:
    """Attack a prediction table, and write a run's files. Starts no cluster, but uses one that it runs in."""
    from shadowgraph.audits.run_files import PEOPLE, SUBMISSION, check_run_folder
    from shadowgraph.audits.score_options import score_as_chosen
    from shadowgraph.shadows.shadow_set import ShadowSet

    truth = chosen.settings(ScoreSettings).truth
    others = ShadowSet.in_folder(shadows) if shadows else ShadowSet()
    folder, inputs = open_store(out), [each for each in (target, shadows, base, truth, matches) if each]
    check_run_folder(folder, inputs, [SUBMISSION] * bool(submission) + [PEOPLE] * chosen.is_on("person"))
    tables = {name: _table(location) for name, location in (("base", base), ("matches", matches)) if location}
    run = score_as_chosen(_table(target), others, None, chosen, submission_ids=submission, **tables)
    run = replace(run, inputs=inputs)
    run.write(folder)
    conclude(run, folder)


@flags({name: SCORE[name] for name in ("fpr", "task")})
def risk(
    shadows: Annotated[str, Argument(metavar="DIR", help="A folder of shadows' prediction tables.")],
    out: OutFile,
    base: Base = None,
    *,
    chosen: Chosen,
) -> None:
    """Give each record's chance of being flagged if a model trains on it. It needs no target."""
    from shadowgraph.audits.risk_table import risk_table
    from shadowgraph.data.formats.table_files import is_csv
    from shadowgraph.shadows.shadow_set import ShadowSet
    from shadowgraph.storage import parquet
    from shadowgraph.storage.outputs import OutputTable, refuse_among_input_tables

    if is_csv(out):
        raise InputError("The risks are written as Parquet, so give --out a name that ends in .parquet.")
    output = OutputTable(open_file(out), [("id", "risk")], [shadows])
    refuse_among_input_tables(output.file.store, [shadows])
    output.check()
    fpr, before = chosen.settings(ScoreSettings).fpr, _table(base) if base else None
    table = risk_table(ShadowSet.in_folder(shadows), fpr, base=before, **chosen.values(ReferenceSettings))
    output.write(parquet.to_bytes(table))
    print(
        f"Wrote the risk of {len(table):,} records to {output.file}. It averages {table['risk'].to_numpy().mean():.1%}."
    )

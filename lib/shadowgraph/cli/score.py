"""The command that scores predictions which already exist."""

from dataclasses import replace
from typing import Annotated

from pydantic import TypeAdapter
from typer import Argument, Option

from shadowgraph.cli.audits import conclude
from shadowgraph.cli.options import Classes, Fpr, GateAttack, MaxAuc, MaxTpr, OutFolder, TaskName, given
from shadowgraph.settings import ClassNames
from shadowgraph.storage.locations import open_file, open_store


def score(
    target: Annotated[str, Argument(metavar="TARGET", help="A prediction table, in Parquet or CSV.")],
    out: OutFolder,
    shadows: Annotated[str | None, Option(metavar="DIR", help="A folder of shadows' prediction tables.")] = None,
    fpr: Fpr = 0.01,
    truth: Annotated[str | None, Option(metavar="FILE", help="A table of id and member, or a list of ids.")] = None,
    classes: Classes = None,
    prior: Annotated[float | None, Option(help="A realistic share of members, for precision. Default 0.1.")] = None,
    what_if: Annotated[bool, Option(help="Also attack rounded, top-5 and label-only outputs.")] = True,
    summary_only: Annotated[bool, Option("--summary-only", help="Name no record in the report.")] = False,
    max_auc: MaxAuc = None,
    max_tpr: MaxTpr = None,
    gate_attack: GateAttack = None,
    task: TaskName = None,
    matches: Annotated[
        str | None, Option(metavar="FILE", help="What `match` wrote, if TARGET is from `scrape`.")
    ] = None,
    submission: Annotated[int | None, Option(metavar="N", min=1, help="Write the top N to submission.csv.")] = None,
) -> None:
    """Attack a prediction table, and write a run's files. Starts no cluster."""
    from shadowgraph.audits.run_files import SUBMISSION, check_run_folder
    from shadowgraph.audits.score_tables import score_tables
    from shadowgraph.data.truth import read_truth
    from shadowgraph.scoring.score import ScoreSettings
    from shadowgraph.shadows.shadow_set import ShadowSet, TableSource
    from shadowgraph.verdict.gate import GateSettings

    settings = ScoreSettings(fpr=fpr, truth=truth, what_if=what_if, summary_only=summary_only, **given(prior=prior))
    limits = given(max_auc=max_auc, max_tpr=max_tpr, attack=gate_attack)
    gate = GateSettings(**limits) if limits else None
    names = TypeAdapter(ClassNames).validate_python(classes) if classes else None
    others = ShadowSet.in_folder(shadows) if shadows else ShadowSet()
    known = read_truth(truth) if truth else None
    folder, inputs = open_store(out), [each for each in (target, shadows, truth, matches) if each]
    check_run_folder(folder, inputs, [SUBMISSION] if submission else [])
    table, matched = (
        TableSource.in_file(open_file(target)),
        TableSource.in_file(open_file(matches)) if matches else None,
    )
    run = replace(
        score_tables(table, others, known, settings, names, gate, submission, matched, **given(task=task)),
        inputs=inputs,
    )
    run.write(folder)
    conclude(run, folder)

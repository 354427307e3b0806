"""The command that scores predictions which already exist."""

from dataclasses import replace
from typing import Annotated

from pydantic import TypeAdapter
from typer import Argument, Option

from shadowgraph.cli import options
from shadowgraph.cli.audits import conclude
from shadowgraph.cli.options import Classes, Fpr, GateAttack, MaxAuc, MaxTpr, OutFolder, TaskName, given
from shadowgraph.data.discretion import discreet
from shadowgraph.errors import InputError
from shadowgraph.settings import ClassNames
from shadowgraph.storage.locations import open_file, open_store

Base = Annotated[str | None, Option(metavar="TABLE", help="A language model's token table from before fine-tuning.")]


def score(
    target: Annotated[str, Argument(metavar="TARGET", help="A prediction table, in Parquet or CSV.")],
    out: OutFolder,
    shadows: Annotated[str | None, Option(metavar="DIR", help="A folder of shadows' prediction tables.")] = None,
    base: Base = None,
    fpr: Fpr = 0.01,
    truth: Annotated[str | None, Option(metavar="FILE", help="A table of id and member, or a list of ids.")] = None,
    classes: Classes = None,
    prior: Annotated[float | None, Option(help="A realistic share of members, for precision. Default 0.1.")] = None,
    what_if: Annotated[bool, Option(help="Also attack rounded, top-5 and label-only outputs.")] = True,
    person: options.Person = None,
    group: options.Groups = None,
    set_aside: options.SetAside = None,
    summary_only: options.SummaryOnly = False,
    max_auc: MaxAuc = None,
    max_tpr: MaxTpr = None,
    max_group_tpr: options.MaxGroupTpr = None,
    gate_attack: GateAttack = None,
    task: TaskName = None,
    matches: Annotated[
        str | None, Option(metavar="FILE", help="What `match` wrote, if TARGET is from `scrape`.")
    ] = None,
    submission: Annotated[int | None, Option(metavar="N", min=1, help="Write the top N to submission.csv.")] = None,
    owner: options.Owner = None,
    auditor: options.Auditor = None,
    purpose: options.Purpose = None,
) -> None:
    """Attack a prediction table, and write a run's files. Starts no cluster."""
    from shadowgraph.audits.run_files import PEOPLE, SUBMISSION, check_run_folder
    from shadowgraph.audits.score_tables import score_tables
    from shadowgraph.data.traits import TraitColumns
    from shadowgraph.data.truth import read_truth
    from shadowgraph.scoring.settings import ScoreSettings
    from shadowgraph.shadows.shadow_set import ShadowSet, TableSource
    from shadowgraph.verdict.gate import GateSettings

    settings = ScoreSettings(
        fpr=fpr, truth=truth, what_if=what_if, summary_only=summary_only, **given(prior=prior, set_aside=set_aside)
    )
    limits = given(max_auc=max_auc, max_tpr=max_tpr, max_group_tpr=max_group_tpr, attack=gate_attack)
    gate = GateSettings(**limits) if limits else None
    names = TypeAdapter(ClassNames).validate_python(classes) if classes else None
    others = ShadowSet.in_folder(shadows) if shadows else ShadowSet()
    folder, inputs = open_store(out), [each for each in (target, shadows, base, truth, matches) if each]
    check_run_folder(folder, inputs, [SUBMISSION] * bool(submission) + [PEOPLE] * bool(person))
    table, matched = (
        TableSource.in_file(open_file(target)),
        TableSource.in_file(open_file(matches)) if matches else None,
    )
    more = given(task=task, traits=TraitColumns(person, group or ()))
    more["base"] = TableSource.in_file(open_file(base)) if base else None
    more["sign_off"] = given(owner=owner, auditor=auditor, purpose=purpose)
    with discreet(summary_only):
        known = read_truth(truth) if truth else None
        run = score_tables(table, others, known, settings, names, gate, submission, matched, **more)
    run = replace(run, inputs=inputs)
    run.write(folder)
    conclude(run, folder)


def risk(
    shadows: Annotated[str, Argument(metavar="DIR", help="A folder of shadows' prediction tables.")],
    out: Annotated[str, Option(metavar="FILE", help="The Parquet file to write.")],
    fpr: Fpr = 0.01,
    task: TaskName = None,
    base: Base = None,
) -> None:
    """Give each record's chance of being flagged if a model trains on it. It needs no target."""
    from shadowgraph.audits.risk_table import risk_table
    from shadowgraph.data.tables import is_csv
    from shadowgraph.scoring.settings import ScoreSettings
    from shadowgraph.shadows.shadow_set import ShadowSet, TableSource
    from shadowgraph.storage import parquet
    from shadowgraph.storage.outputs import OutputTable, refuse_among_input_tables

    if is_csv(out):
        raise InputError("The risks are written as Parquet, so give --out a name that ends in .parquet.")
    output = OutputTable(open_file(out), [("id", "risk")], [shadows])
    refuse_among_input_tables(output.file.store, [shadows])
    output.check()
    before = TableSource.in_file(open_file(base)) if base else None
    table = risk_table(ShadowSet.in_folder(shadows), ScoreSettings(fpr=fpr).fpr, base=before, **given(task=task))
    output.write(parquet.to_bytes(table))
    print(
        f"Wrote the risk of {len(table):,} records to {output.file}. It averages {table['risk'].to_numpy().mean():.1%}."
    )

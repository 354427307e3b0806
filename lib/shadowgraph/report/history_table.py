"""An audit's runs, one to a line."""

from collections.abc import Sequence
from dataclasses import dataclass

from shadowgraph.verdict.change import compare, flagged_share, latest_comparable
from shadowgraph.verdict.checks import percent
from shadowgraph.verdict.summary import Change, RunSummary

_COMPARED_BY = {
    False: "Runs that don't know the members are compared by the share flagged.",
    True: "Runs with stand-ins for non-members are compared by TPR and AUC.",
}


@dataclass(frozen=True)
class Row:
    run_id: str
    records: int
    shadows: int
    basis: str
    auc: float | None
    fpr: float
    tpr: float | None
    flagged_share: float | None
    verdict: str
    gate: str | None
    change: Change | None
    is_baseline: bool
    has_stand_ins: bool
    flags_withheld: bool
    """Its `flagged_share` is then of the records over the threshold, which reruns still follow."""


def row_of(run: RunSummary, earlier: Sequence[RunSummary], baseline_id: str | None) -> Row:
    leakage, previous, then = run.leading, latest_comparable(earlier, run), run.change
    tpr = leakage.at(run.fpr).figure if leakage else None
    answers_changed = then.answers_changed if then and previous and then.previous_run == previous.run_id else None
    return Row(
        run.run_id,
        run.records,
        run.shadows,
        run.basis,
        leakage.auc.value if leakage else None,
        run.fpr,
        tpr.value if tpr else None,
        flagged_share(run),
        run.verdict.level,
        run.gate.outcome if run.gate else None,
        compare(previous, run, answers_changed) if previous else None,
        run.run_id == baseline_id,
        run.stand_ins is not None,
        run.flags_withheld is not None,
    )


def as_table(name: str, rows: Sequence[Row]) -> str:
    lines = [
        ["Run", "Records", "Shadows", "AUC", "TPR at FPR", "Flagged", "Verdict", "Gate", "Change"],
        *map(_cells, rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in lines]
    if estimated := {row.has_stand_ins for row in rows if row.basis == "held_out_shadows"}:
        table.append(
            " ".join(["~ An estimate from held-out shadows.", *map(_COMPARED_BY.__getitem__, sorted(estimated))])
        )
    table += [f"The baseline is run {row.run_id}." for row in rows if row.is_baseline]
    return "\n".join([name if name.isprintable() else repr(name), *table])


def _cells(row: Row) -> list[str]:
    mark, change = "~" if row.basis == "held_out_shadows" else "", "first run"
    if row.change:
        change = row.change.outcome.replace("_", " ")
        if largest := max(row.change.differences, key=lambda each: abs(each.rise) - each.noise, default=None):
            change += f": {largest.figure} {largest.rise:+.3f}, noise {largest.noise:.3f}"
    return [
        row.run_id,
        f"{row.records:,}",
        str(row.shadows),
        "-" if row.auc is None else f"{mark}{row.auc:.3f}",
        "-" if row.tpr is None else f"{mark}{percent(row.tpr)} at {percent(row.fpr)}",
        "withheld" if row.flags_withheld else "-" if row.flagged_share is None else percent(row.flagged_share),
        row.verdict,
        row.gate or "-",
        change,
    ]

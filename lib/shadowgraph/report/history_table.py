"""An audit's runs, one to a line."""

from collections.abc import Sequence
from dataclasses import dataclass

from shadowgraph.audits.history import previous_of
from shadowgraph.verdict.change import Change, compare
from shadowgraph.verdict.findings import Summary
from shadowgraph.verdict.verdict import percent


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


def row_of(run: Summary, earlier: Sequence[Summary]) -> Row:
    leakage, previous = run["attacks"].get(run["default_attack"]), previous_of(run["records"], earlier)
    tpr = leakage and next(point["tpr"] for point in leakage["tpr_at_fpr"] if point["fpr"] == run["fpr"])
    then = run.get("change")
    same_pair = previous and then and then["previous_run"] == previous["run_id"]
    return Row(
        run["run_id"],
        run["records"],
        run["shadows"],
        run["basis"],
        leakage and leakage["auc"]["value"],
        run["fpr"],
        tpr and tpr["value"],
        None if run["flagged"] is None else run["flagged"] / run["records"],
        run["verdict"]["level"],
        run["gate"] and run["gate"]["outcome"],
        compare(previous, run, then["answers_changed"] if then and same_pair else None) if previous else None,
    )


def as_table(name: str, rows: Sequence[Row]) -> str:
    lines = [
        ["Run", "Records", "Shadows", "AUC", "TPR at FPR", "Flagged", "Verdict", "Gate", "Change"],
        *map(_cells, rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in lines]
    if any(row.basis == "held_out_shadows" for row in rows):
        table.append("~ An estimate from held-out shadows. Such runs are compared by the share flagged.")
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
        "-" if row.flagged_share is None else percent(row.flagged_share),
        row.verdict,
        row.gate or "-",
        change,
    ]

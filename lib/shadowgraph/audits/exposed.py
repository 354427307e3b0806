"""The records that a full report shows, and why each is there."""

import textwrap

import numpy as np

from shadowgraph.attacks.signals import Stat
from shadowgraph.audits.marked_tokens import marked_tokens
from shadowgraph.data.membership.traits import EMPTY
from shadowgraph.inputs.kind import Preview
from shadowgraph.report.page import ExposedRecord
from shadowgraph.scoring.risk_spread import as_cell
from shadowgraph.scoring.scored import RunScores

_GALLERY = 24
_MOST_CHARACTERS = 320


def most_exposed(scored: RunScores) -> list[ExposedRecord]:
    """By risk, among any known members. Where the shadows can't say, by the attack's score."""
    subject, judged, truth = scored.subject, scored.records, scored.subject.truth
    risk = judged.risk if scored.findings.risk and scored.findings.risk.borne_out else None
    rows = np.lexsort((-judged.scores, -judged.scores if risk is None else -risk))
    rows = (rows[truth.member[rows]] if risk is not None and truth and truth.member.any() else rows)[:_GALLERY]
    shown = subject.take(rows)
    columns = shown.inputs.readable_columns(subject.column_names) if shown.inputs else {}
    records = []
    for place, row in enumerate(rows):
        cells = {name: as_cell(values.tolist()[place]) for name, values in (columns | shown.traits.groups).items()}
        values = ", ".join(f"{name}: {cell}" for name, cell in cells.items() if cell != EMPTY)
        records.append(
            ExposedRecord(
                id=subject.predictions.ids[row],
                person=None if shown.traits.people is None else shown.traits.people[place],
                label=scored.task.label_in_words(subject, row),
                values=textwrap.shorten(values, _MOST_CHARACTERS, placeholder=" …"),
                preview=shown.inputs.preview(place) if shown.inputs else Preview(),
                risk=None if risk is None else float(risk[row]),
                flagged=None if judged.flagged is None else bool(judged.flagged[row]),
                member=bool(truth.member[row]) if truth and truth.known[row] else None,
                reason=_reason(scored, row),
                marked=marked_tokens(scored, row),
            )
        )
    return records


def _reason(scored: RunScores, row: int) -> str:
    seen, in_words = scored.seen, scored.task.fit_in_words
    own = f"This model {in_words(seen.target[Stat.CONFIDENCE][row])}."
    if seen.sums is None or not seen.sums.outside.count[row]:
        return own
    return f"{own} A model that never saw it {in_words(seen.sums.outside.mean(Stat.CONFIDENCE)[row])}."

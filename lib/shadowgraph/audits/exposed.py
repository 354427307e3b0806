"""The records that a full report shows, and why each is there."""

import textwrap
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shadowgraph.audits.marked_tokens import marked_tokens
from shadowgraph.audits.secrets import mask_of
from shadowgraph.data.membership.traits import EMPTY
from shadowgraph.extraction.masking import Mask
from shadowgraph.inputs.kind import Preview
from shadowgraph.records import Rows
from shadowgraph.report.page import ExposedRecord
from shadowgraph.scoring.risk_spread import as_cell
from shadowgraph.scoring.scored import RunScores

_GALLERY = 24
_MOST_CHARACTERS = 320


def most_exposed(scored: RunScores) -> list[ExposedRecord]:
    """By risk, among any known members. Where the shadows can't say, by the attack's score.

    Records whose secrets were extracted come before all.
    """
    subject, judged, truth = scored.subject, scored.records, scored.subject.truth
    risk = judged.risk if scored.findings.risk and scored.findings.risk.borne_out else None
    extracted = (
        scored.secrets.extracted_from(subject.predictions.ids) if scored.secrets else np.zeros_like(judged.scores)
    )
    rows = _copies_last(np.lexsort((-judged.scores, -judged.scores if risk is None else -risk, extracted == 0)), scored)
    rows = (rows[truth.member[rows]] if risk is not None and truth and truth.member.any() else rows)[:_GALLERY]
    shown = subject.take(rows)
    columns = shown.inputs.readable_columns(subject.column_names) if shown.inputs else {}
    mask = mask_of(scored)
    records = []
    for place, row in enumerate(rows):
        cells = {name: as_cell(values.tolist()[place]) for name, values in (columns | shown.traits.groups).items()}
        values = ", ".join(f"{name}: {mask(cell) if mask else cell}" for name, cell in cells.items() if cell != EMPTY)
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
                reason=_reason(scored, row) + " The model can be made to say a secret of it." * bool(extracted[row]),
                marked=marked_tokens(scored, row, mask) if mask else [],
            )
        )
    return [_masked(each, mask) for each in records] if mask else records


def extracted_secrets(scored: RunScores) -> list[dict[str, Any]]:
    rows = scored.secrets.table().to_pylist() if scored.secrets else []
    return [each for each in rows if (each["group"], each["outcome"]) == ("train", "extracted")]


def _copies_last(rows: Rows, scored: RunScores) -> Rows:
    """Or the copies of one record with a secret would fill the page."""
    if not (scored.secrets and (inputs := scored.subject.inputs)):
        return rows
    is_copy = pd.Series([inputs[row] for row in rows]).duplicated().to_numpy()
    return rows[np.argsort(is_copy, kind="stable")]


def _masked(record: ExposedRecord, mask: Mask) -> ExposedRecord:
    person, text = record.person and mask(record.person), record.preview.text
    return replace(record, id=mask.in_id(record.id), person=person, preview=Preview(text=text and mask(text)))


def _reason(scored: RunScores, row: int) -> str:
    fits, in_words = scored.fits, scored.task.fit_in_words
    own = f"This model {in_words(float(fits.confidence[row]))}."
    if fits.shadows is None or not fits.shadows.has_out[row]:
        return own
    return f"{own} A model that never saw it {in_words(float(fits.shadows.confidence_out[row]))}."

"""Made-up records with a label of every kind, and the audit's own way of reading them for a model."""

import numpy as np
import pandas as pd
import scipy.special

from shadowgraph.audits.preparation import InMemory, read_reference
from shadowgraph.data.settings import ReferenceSettings

MEMBERS, RECORDS = 400, 500

_rng = np.random.default_rng(0)
ROWS = pd.DataFrame(_rng.normal(size=(RECORDS, 4)).round(3), columns=list("abcd"))
ROWS["code"] = _rng.integers(0, 6, RECORDS)
_score = ROWS.a + ROWS.b * ROWS.c + ROWS.code % 2 + _rng.normal(size=RECORDS)
LABELS = {
    "two": (_score > 1).astype(int),
    "three": pd.Series(np.digitize(_score, [-0.3, 1.2])),
    "amount": np.exp(_score / 3).round(3),
}


def reference_for(model, store, rows, labels):
    """Through CSV files in the working folder. The records keep their order."""
    table = pd.DataFrame(rows).assign(outcome=labels, key=[f"{row:05}" for row in range(len(rows))])
    members = len(rows) * MEMBERS // RECORDS
    table[:members].to_csv("train.csv", index=False)
    table[members:].to_csv("test.csv", index=False)
    settings = ReferenceSettings(dataset="train.csv", non_members="test.csv", label="outcome", id="key")
    return read_reference(store, settings, model, InMemory())


def as_library_gives(outputs_NC, kind):
    """Quantities, or a probability for each class."""
    return scipy.special.softmax(outputs_NC, axis=1) if kind == "logits" else outputs_NC.squeeze()

import numpy as np
import pytest

from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs import predictions
from shadowgraph.data.references.reference import HashedExamples
from shadowgraph.errors import InputError
from shadowgraph.inputs import Texts
from shadowgraph.records import Answer
from shadowgraph.remote.snapshots import scrape_table
from shadowgraph.storage import parquet
from shadowgraph.targets.matches import match
from shadowgraph.targets.scraped_tables import scraped_predictions

# Label 1 is the class called "2": only the stored names tell it from the class called "1".
EXAMPLES = Examples(["r0", "r1"], Texts.of(["ant", "bee"]), np.array([0, 1]), ["1", "2"])
REFERENCE = HashedExamples(EXAMPLES, np.zeros(0, np.uint64), [b"a", b"b"])
SERVED = {"x": "bee", "y": "cow", "z": "ant"}
SCRAPED = scrape_table(
    [Answer(id_, b"", np.array([row / 4, 1 - row / 4]), text) for row, (id_, text) in enumerate(SERVED.items())]
)


def matched(served):
    table = match(list(served), Texts.of(list(served.values())), REFERENCE, None).table(REFERENCE)
    return parquet.from_bytes(parquet.to_bytes(table), "matches")


def test_matched_records_are_joined_by_id_and_keep_the_references_classes():
    table, reference_ids = scraped_predictions(SCRAPED, matched(dict(reversed(SERVED.items()))), "s.parquet")
    read = predictions.from_table(table, "s.parquet")
    assert (read.predictions.ids, reference_ids, read.class_names) == (["x", "z"], ["r1", "r0"], ["1", "2"])
    assert read.predictions.labels.tolist() == [1, 0]
    assert read.predictions.outputs_NC.tolist() == [[0, 1], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("scraped", "matches", "message"),
    [
        (SCRAPED, matched({"x": "bee"}), "2 of the 3 ids of s.parquet are not in the match table, such as 'y'"),
        (SCRAPED, matched(dict.fromkeys(SERVED, "cow")), "None of the 3 records"),
        (SCRAPED, SCRAPED, "no 'status' column"),
        (matched(SERVED), SCRAPED, "no 'prediction' column"),
    ],
)
def test_tables_that_do_not_belong_together_are_refused(scraped, matches, message):
    with pytest.raises(InputError, match=message):
        scraped_predictions(scraped, matches, "s.parquet")

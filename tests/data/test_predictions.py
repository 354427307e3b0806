import numpy as np
import pyarrow as pa
import pytest

from shadowgraph.data.outputs.predictions import from_table
from shadowgraph.errors import InputError

GOOD = {"id": ["a", "b"], "label": [0, 1], "prediction": [[0.7123, 0.2877], [0.4, 0.6]]}


def read(**changes):
    columns = {name: values for name, values in (GOOD | changes).items() if values is not None}
    return from_table(pa.table(columns), "file")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"prediction": [0.2877, 0.6]},
        {"prediction": None, "prediction_1": [0.2877, 0.6], "prediction_0": [0.7123, 0.4]},
    ],
    ids=["lists", "binary", "columns"],
)
def test_each_layout_gives_the_same_outputs(changes):
    np.testing.assert_array_equal(read(**changes).predictions.outputs_NC, GOOD["prediction"])


def test_membership_may_be_known_for_some_rows_only():
    membership = read(member=[True, None]).membership
    assert (membership.member.tolist(), membership.known.tolist()) == ([True, False], [True, False])


@pytest.mark.parametrize("rows", [[[0.3, 0.3, 0.3], [0.3, 0.4, 0.4]], [[0.5, 0.3, 0], [0, 0.41, 0.39]]])
def test_rounded_and_top_k_rows_need_not_sum_to_one(rows):
    assert read(prediction=rows).predictions.classes == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label": [1, 2]}, "row 2 .* label 2.* offset of one"),
        ({"label": [0, 0.5]}, "row 2 has label 0.5"),
        ({"id": ["a", "a"]}, "'a' is repeated, in rows 1 and 2"),
        ({"id": ["a", None]}, "row 2 has no value for 'id'"),
        ({"prediction": [[0.5, 0.5], [np.nan, 0.5]]}, r"row 2 \(id 'b'\) .* NaN"),
        ({"prediction": [[0.5, 0.5], [0.4, 0.2]]}, r"row 2 \(id 'b'\) .* sum to 0.6"),
        ({"prediction": [[0.9, 0.9], [0.4, 0.6]]}, "row 1 .* sum to 1.8"),
        ({"prediction": [[0.5, 0.5], [0.0, 0.0]]}, "row 2 .* sum to 0"),
        ({"prediction": [[-3.0, 2.0], [0.4, 0.6]]}, "logits"),
        ({"prediction": [[0.5, 0.5], [1.0]]}, "row 2 has 1 values"),
        ({"prediction": None, "logits": [[0, 1], [np.inf, 0]]}, "row 2 .* infinite"),
        ({"prediction": None, "prediction_0": [1, 0], "prediction_2": [0, 1]}, "label 1, but the classes are 0, 2"),
        ({"prediction": None}, "has no outputs"),
        ({"member": [0, 2]}, "row 2 has member"),
    ],
)
def test_a_faulty_table_is_refused_by_row_and_cause(changes, message):
    with pytest.raises(InputError, match=message):
        read(**changes)

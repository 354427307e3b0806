"""Finding a sensitive column, and making the records that try its values."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from shadowgraph.attributes.columns import SensitiveColumn
from shadowgraph.attributes.questions import Questions
from shadowgraph.data.examples import Examples
from shadowgraph.data.membership.traits import Traits
from shadowgraph.data.references.reference import HashedExamples
from shadowgraph.errors import InputError
from shadowgraph.inputs import Frame, Numbers, Sparse, Texts
from shadowgraph.records import Membership
from shadowgraph.shadows.probed import Probes


def records(inputs, people=None):
    inputs = Frame(pd.DataFrame(inputs)) if isinstance(inputs, dict | pd.DataFrame) else inputs
    ids, labels = [str(row) for row in range(len(inputs))], np.arange(len(inputs)) % 2
    return Examples(ids, inputs, labels, ["no", "yes"], inputs.column_names, Traits(people))


def test_a_probe_differs_from_its_record_in_one_column_and_keeps_every_type():
    frame = pd.DataFrame({"job": pd.Categorical(["b", None, "a"], ["c", "b", "a"]), "n": pd.array([1, None, 3])})
    frame = frame.assign(day=pd.to_datetime(["2020-01-01", "2021-01-01", None]), text=["x", "y", None])
    for place, name in enumerate(frame):
        changed = Probes([place], np.array([2, 0]), np.array([0, 1])).of(records(frame)).inputs.frame
        expected = frame.iloc[[2, 2, 0, 0]].reset_index(drop=True)
        expected[name] = frame[name].iloc[[0, 1, 0, 1]].reset_index(drop=True)
        pd.testing.assert_frame_equal(changed, expected)


@pytest.mark.parametrize("kind", [Numbers, lambda values: Sparse(scipy.sparse.csr_matrix(values))])
def test_a_matrix_is_changed_by_position(kind):
    given = records(kind(np.array([[1, 0, 3], [4, 5, 0]], dtype=np.float32)))
    column = SensitiveColumn.find("1", given)
    changed = Probes(column.places, np.array([1, 0]), column.donors_K).of(given).inputs.as_array(())
    assert changed.dtype == np.float32
    assert scipy.sparse.csr_matrix(changed).toarray().tolist() == [[4, 0, 0], [4, 5, 0], [1, 0, 3], [1, 5, 3]]
    with pytest.raises(InputError, match="give a position, from 0 to 2"):
        SensitiveColumn.find("age", given)


def test_a_quantity_is_guessed_in_bands_and_its_zeros_and_gaps_get_their_own():
    gains = np.r_[np.zeros(8000), np.random.default_rng(0).lognormal(size=1900), np.full(100, np.nan)]
    column = SensitiveColumn.find("gain", records({"gain": gains}))
    zero, gap, others = column.answer[:8000], column.answer[-100:], column.answer[8000:-100]
    assert (len(set(zero)), len(set(gap)), len(set(others) & {*zero, *gap})) == (1, 1, 0)
    assert len(set(others)) >= 4
    assert (np.diff(others[np.argsort(gains[8000:-100])]) >= 0).all()
    assert (column.value[column.donors_K] == np.arange(len(column.donors_K))).all()


def test_the_flags_of_an_encoded_column_change_together():
    frame = pd.DataFrame({"job": ["cook", "clerk", "cook", "nurse"], "job_years": [3, 1, 4, 1], "age": [1, 2, 1, 3]})
    given = records(pd.get_dummies(frame, columns=["job"]))
    column = SensitiveColumn.find("job", given)
    assert (column.places, column.answer.tolist()) == ([2, 3, 4], [0, 1, 0, 2])
    assert SensitiveColumn.find("job+age", given).places == [1, 2, 3, 4]


def test_a_column_that_says_just_the_same_is_hidden_too():
    level, other = np.random.default_rng(0).integers(0, 3, (2, 900))
    nearly = np.where(np.arange(900) == 899, 9, level)
    frame = {"code": 5 - level, "other": other, "level": np.array(["low", None, "high"])[level], "nearly": nearly}
    column = SensitiveColumn.find("level", records(frame))
    assert (column.places, column.twins) == ([0, 2], ["code"])
    assert not SensitiveColumn.find(
        "a", records({"a": np.arange(900.0), "b": np.random.default_rng(0).random(900)})
    ).twins


def test_only_the_commonest_of_very_many_values_are_tried():
    codes = [f"c{each}" for each in [*range(250), *range(250), *range(250, 300)]]
    assert SensitiveColumn.find("code", records({"code": codes})).answer.tolist()[499:] == [249, *[-1] * 50]


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ({"Job": ["a", "b"]}, "none of the model's features.*Did you mean 'Job'"),
        ({"job": ["a", "a"]}, "the same for everyone"),
        ({"job": [f"name {each}" for each in range(600)]}, "most records have a rare one"),
        (Texts.of(["a", "b"]), "these records are texts"),
    ],
)
def test_what_cannot_be_inferred_is_refused(inputs, said):
    with pytest.raises(InputError, match=said):
        SensitiveColumn.find("job", records(inputs))


def test_a_large_table_gets_a_bounded_sample_of_both_sides_with_each_person_in_one_fold():
    rng, count = np.random.default_rng(0), 60_000
    person = np.r_[np.zeros(500, dtype=int), rng.integers(1, 30_000, count - 500)]
    given = records({"code": (person % 200).astype(str)}, person.astype(str).astype(object))
    truth = Membership(person % 50 > 0, person % 7 != 1)
    hashed = HashedExamples(given, np.zeros(0), [row.to_bytes(4) for row in range(count)])
    asked = Questions.draw(SensitiveColumn.find("code", given), hashed, truth)
    assert (len(asked.sample), len(asked.probes) <= 400_000, truth.known[asked.sample].all()) == (20_000, True, True)
    assert 0.25 < 1 - truth.member[asked.rows].mean() < 0.4  # They are 2% of the table.
    assert (person[asked.sample] == 0).sum() == 10
    assert pd.Series(asked.fold).groupby(person[asked.sample]).nunique().max() == 1
    assert asked.is_one_for_each_person

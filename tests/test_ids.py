"""Ids in Arrow must behave as a list of strings does."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

from shadowgraph.ids import Ids

PIECES = ["", "a", "B", "0", "10", "é", "\uffee", "😀", "\0", " ", "train/", "x" * 7, "y" * 300]


def some(seed: int, count: int = 400) -> list[str]:
    rng = np.random.default_rng(seed)
    return ["".join(PIECES[each] for each in rng.integers(0, len(PIECES), 4)) for _ in range(count)]


@pytest.mark.parametrize("seed", range(4))
def test_ids_are_taken_sliced_sorted_and_joined_as_a_list_is(seed):
    rng, plain = np.random.default_rng(seed), list(dict.fromkeys(some(seed)))
    ids = whole = Ids(pa.chunked_array([plain[:7], plain[7:]]))
    row_of = {id_: row for row, id_ in enumerate(plain)}
    for share in (1, 0.8, 0.3, 0.9):
        rows = rng.permutation(len(plain))[: int(share * len(plain))] - rng.choice([0, len(plain)])
        ids, plain = ids.take(rows), [plain[row] for row in rows]
        assert (list(ids), ids[-1], list(ids[3:20:2])) == (plain, plain[-1], plain[3:20:2])
        assert ids == Ids(plain) == pickle.loads(pickle.dumps(ids)) != Ids(plain[::-1])
        assert list(ids.take(ids.order())) == sorted(plain)
        assert ids.rows_in(whole).tolist() == [row_of[id_] for id_ in plain]
        assert whole.rows_in(ids).tolist() == [plain.index(id_) if id_ in plain else -1 for id_ in row_of]
        assert pa.table({"id": ids}) == pa.table({"id": plain})
        assert ids.first_repeat() is None


@pytest.mark.parametrize("seed", range(4))
def test_the_first_repeated_id_is_found(seed):
    plain = some(seed)
    first = next(row for row, id_ in enumerate(plain) if plain.count(id_) > 1)
    assert Ids(["before", *plain])[1:].first_repeat() == (first, plain.index(plain[first], first + 1))


def test_a_repeat_is_found_between_blocks_of_unlike_ids():
    assert Ids.joined([["z" * 99], Ids.numbered(range(70_000)), ["5"]]).first_repeat() == (6, 70_001)


def test_a_few_ids_travel_without_the_rest():
    ids = Ids.numbered(range(100_000))
    for few in (ids[5:15], ids.take(range(10)), ids.take(np.arange(100_000)[::-1])[:10]):
        assert len(pickle.dumps(few)) < 1000


def test_equal_ids_are_ordered_by_their_ties():
    assert Ids(["b", "a", "a"]).order(ties=Ids(["x", "z", "y"])).tolist() == [2, 1, 0]

"""Large tables take other paths than small ones, and must give the same."""

import hashlib
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shadowgraph import records
from shadowgraph.data.membership import id_spelling
from shadowgraph.data.outputs.prediction_files import read_file
from shadowgraph.data.outputs.predictions import check_outputs
from shadowgraph.data.tabular.coded import Coded
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.shadows.shadow_set import ShadowSet, TableSource
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import open_file
from shadowgraph.tasks.classification import Classification
from shadowgraph.tasks.output_formats import recognise
from tests.support import World, as_probabilities

MATRIX = np.arange(60.0).reshape(20, 3).tolist()
LISTS = {
    "fixed": pa.array(MATRIX, pa.list_(pa.float32(), 3)),
    "plain": pa.array(MATRIX),
    "large": pa.array(MATRIX, pa.large_list(pa.float32())),
    "uneven": pa.array([*MATRIX[2:], [1.0, 2.0], [1.0, 2.0, 3.0, 4.0]]),
    "with a gap": pa.array([*MATRIX[1:], [1.0, None, 2.0]]),
    "of lists": pa.array([[row] for row in MATRIX]),
    "whole": pa.array(MATRIX).cast(pa.list_(pa.int64())),
}


@pytest.mark.parametrize("names", [["fixed"], list(LISTS)])
def test_a_parquet_file_read_in_batches_is_what_arrow_reads(names, monkeypatch, tmp_path):
    monkeypatch.setattr(parquet, "_VALUES_AT_ONCE", 8)
    table = pa.table({name: LISTS[name] for name in names}, metadata={"note": "kept"})
    pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=7)
    found, digest = read_file(open_file(str(path)))
    assert (found.equals(pq.read_table(path)), found.schema.metadata) == (True, {b"note": b"kept"})
    assert digest == hashlib.sha256(path.read_bytes()).hexdigest()
    assert np.shares_memory(*(parquet.column_matrix(found["fixed"]) for _ in range(2)))
    assert parquet.digest_of(table) == hashlib.sha256(parquet.to_bytes(table)).hexdigest()


@pytest.mark.parametrize("classes", [2, 40])
@pytest.mark.parametrize("form", [lambda model: model, as_probabilities])
def test_signals_do_not_depend_on_the_size_of_a_block(classes, form, monkeypatch):
    world = World(300, classes)
    model = form(world.model(world.half()))

    def every():
        task = Classification(classes, recognise(model))
        found = [each.signals(model) for each in (task, *task.what_ifs())]
        return np.hstack([values for each in found for values in (each.stats_NS, each.wrong_NC)])

    whole = every()
    monkeypatch.setattr(records, "_VALUES_IN_THE_CACHE", 7 * classes)
    np.testing.assert_allclose(every(), whole, atol=1e-5)


def test_signals_need_little_more_memory_than_they_return():
    world = World(4000, 1000)
    model = world.model(world.half())
    tracemalloc.start()
    check_outputs(model, "")
    task = Classification(1000, recognise(model))
    for each in task.what_ifs():
        each.signals(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * model.outputs_NC.nbytes


def test_a_fault_in_a_later_block_is_named_by_its_own_row():
    world = World(40_000, 2)
    model = as_probabilities(world.model(world.half()))
    model.outputs_NC[39_000] = 0.9
    with pytest.raises(InputError, match=r"row 39001 \(id 'r039000'\) has probabilities that sum to 1.8"):
        check_outputs(model, "t")


@pytest.mark.parametrize(("rows", "reads"), [(10, 1), (5_000_000, 2)])
def test_only_a_small_shadow_is_kept_from_its_preview(rows, reads):
    calls = []
    shadows = ShadowSet([TableSource("", "", lambda: (calls.append(1), (pa.table({"x": np.zeros(rows)}), ""))[1])])
    source = shadows.with_first_read()[0].tables[0]
    source.read()
    assert len(calls) == reads
    source.read()
    assert len(calls) == reads + 1


def test_coded_labels_are_joined_taken_and_merged_as_a_list_is():
    joined = Coded.joined([["b", 1, "b"], [], Coded.of_column(pa.chunked_array([["a"], ["B", "b"]]))])
    assert (list(joined), joined.values) == (["b", 1, "b", "a", "B", "b"], ["b", 1, "a", "B"])
    assert (list(joined[3:]), joined[3:].values, joined.first_row("B")) == (["a", "B", "b"], ["a", "B", "b"], 4)
    assert joined.mapped(lambda label: str(label).lower()).values == ["b", "1", "a"]


def test_narrowing_to_suspects_loses_no_misspelled_id(monkeypatch):
    rng = np.random.default_rng(0)
    pieces = ["0", "00", "1", ".0", ".", "e", "E5", "a", "A", "_", " ", "/", "\\", "-", ".JPG", '"', "é", "%20", ","]
    ours, theirs = (["".join(rng.choice(pieces, rng.integers(1, 5))) for _ in range(2000)] for _ in range(2))
    found = id_spelling.lookalikes(ours, theirs)
    monkeypatch.setattr(id_spelling, "_gists", lambda ids: Ids([""] * len(ids)))
    assert 100 < len(found) < len(set(theirs))
    assert found == id_spelling.lookalikes(ours, theirs)

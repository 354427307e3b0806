import pytest

from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.spec import specify_shadows
from shadowgraph.shadows.training import find_shadows, read_shadow, train_shadows
from shadowgraph.shadows.worker import TABLE, ShadowWorker
from shadowgraph.storage.artifacts import CorruptError
from tests.support import photos, write_dataset


def in_this_process(order):
    ShadowWorker(order.store, order.spec, threads=1).train(order.shadows)
    yield from order.shadows


def test_without_verifying_damage_within_a_table_is_left_for_its_reader(store, tmp_path):
    dataset = write_dataset(tmp_path / "data.parquet", photos(20, side=4), [0, 1] * 10)
    settings = ShadowSettings(recipe="two-layer", count=4, epochs=1)
    spec = specify_shadows(store, ingest(store, ReferenceSettings(dataset=dataset)), settings, None)
    _, torn, lost, unlisted = train_shadows(store, spec, in_this_process).artifacts
    store.put(f"{torn.folder}/{torn.attempt}/{TABLE}", b"torn")
    store.delete(f"{lost.folder}/{lost.attempt}/{TABLE}")
    store.put(f"{unlisted.folder}/manifest.json", b"torn")

    assert list(find_shadows(store, spec, verify=False)) == [0, 1]
    assert train_shadows(store, spec, in_this_process, verify=False).trained == 2
    with pytest.raises(CorruptError):
        read_shadow(torn, ["0", "1"])
    mended = train_shadows(store, spec, in_this_process)
    assert (mended.trained, len(read_shadow(mended.artifacts[1], ["0", "1"]))) == (1, 20)

import hashlib
import os
import subprocess
import sys

import imagehash
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from aiohttp import web

from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.errors import InputError
from shadowgraph.practice.server import serving
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import open_file
from tests.support import encode, photos, write_dataset

PHOTOS, LABELS, IDS = photos(6), [0, 1, 2, 0, 1, 2], list("abcdef")


def digest_of(store, path, images=PHOTOS, labels=LABELS, ids=IDS):
    return ingest(store, ReferenceSettings(dataset=write_dataset(path, images, labels, ids))).content_digest


def test_a_dataset_on_s3_becomes_parquet_with_its_hashes(cli, bucket, tmp_path):
    for part, rows in (("train", slice(0, 4)), ("test", slice(4, 6))):
        write_dataset(tmp_path / "part", PHOTOS[rows], LABELS[rows], IDS[rows])
        open_file(f"{bucket}/data/{part}.parquet").write((tmp_path / "part").read_bytes())
    first, second = (cli("ingest", f"{bucket}/data", "--store", f"{bucket}/store") for _ in range(2))
    assert ("ingested" in first.err, "reused" in second.err, first.out) == (True, True, second.out)

    table = parquet.from_bytes(open_file(first.out.strip()).read(), "table").to_pydict()
    assert (table["id"], table["label"]) == (IDS, LABELS)
    assert [f"{value:016x}" for value in table["phash"]] == [str(imagehash.phash(photo)) for photo in PHOTOS]


def test_the_content_digest_follows_pixels_and_labels_but_not_order_or_encoding(store, tmp_path):
    path = tmp_path / "data.parquet"
    original = digest_of(store, path)
    assert digest_of(store, path, [p.convert("RGBA") for p in PHOTOS[::-1]], LABELS[::-1], IDS[::-1]) == original
    assert digest_of(store, path, labels=[1, *LABELS[1:]]) != original
    touched = PHOTOS[0].copy()
    touched.putpixel((0, 0), (1, 2, 3))
    assert digest_of(store, path, [touched, *PHOTOS[1:]]) != original


def test_cifar100_is_downloaded_from_the_hub_by_name(tmp_path):
    asked = []

    async def hub(request):
        asked.append(request.path)
        rows = slice(0, 4) if "train" in request.path else slice(4, 6)
        cells = [{"bytes": encode(photo), "path": None} for photo in PHOTOS[rows]]  # The hub's has no paths.
        data = parquet.to_bytes(pa.table({"img": cells, "fine_label": LABELS[rows], "coarse_label": [0] * len(cells)}))
        return web.Response(body=data, headers={"ETag": hashlib.sha256(data).hexdigest(), "X-Repo-Commit": "0" * 40})

    app = web.Application()
    app.router.add_get("/datasets/uoft-cs/cifar100/resolve/{file:.+}", hub)
    with serving(app) as address:
        stand_in = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "0"}
        command = [sys.executable, "-m", "shadowgraph", "ingest", "cifar100", "--store", tmp_path / "store"]
        done = subprocess.run(command, env=os.environ | stand_in, capture_output=True, text=True, check=True)
    assert {path.rpartition("/")[2] for path in asked} == {f"{s}-00000-of-00001.parquet" for s in ("train", "test")}
    table = pq.read_table(done.stdout.strip())
    assert (len(set(table["id"].to_pylist())), sorted(table["label"].to_pylist())) == (6, sorted(LABELS))


IMAGE = {"bytes": encode(PHOTOS[0]), "path": "a"}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"picture": [IMAGE], "label": [0]}, "no column 'image', and 'picture' can't be a feature"),
        ({"img": [IMAGE], "class": [0]}, "no column 'label'"),
        ({"id": ["a", "a"], "img": [IMAGE, IMAGE], "label": [0, 1]}, "id 'a' is repeated, in rows 1 and 2"),
        ({"img": [IMAGE], "label": [-1]}, "id 'a'. has label -1"),
        ({"img": [IMAGE], "label": pa.array([None], pa.int64())}, "row 1 has no value for 'label'"),
        ({"img": [{"bytes": b"text", "path": "a"}], "label": [0]}, "record 'a' can't be read"),
    ],
)
def test_a_faulty_dataset_is_refused_with_its_cause(store, tmp_path, columns, message):
    pq.write_table(pa.table(columns), tmp_path / "data.parquet")
    with pytest.raises(InputError, match=message):
        ingest(store, ReferenceSettings(dataset=str(tmp_path / "data.parquet")))

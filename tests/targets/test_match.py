import json

import pyarrow.parquet as pq
import pytest

from shadowgraph.remote.feed import FeedFields, FeedFormat
from shadowgraph.remote.snapshots import scrape_table
from shadowgraph.storage import parquet
from tests.support import REAL_DATA, encode, needs_real_data, photos, write_dataset

pytestmark = pytest.mark.usefixtures("local_ray")


def test_a_folder_is_matched_by_relative_path(cli, tmp_path):
    a, b, c = photos(3)
    reference = write_dataset(tmp_path / "reference.parquet", [a, b, b], [4, 1, 2], ids=["a", "b1", "b2"])
    (tmp_path / "in/deep").mkdir(parents=True)
    files = {
        "deep/a.JPG": encode(a, "JPEG"),
        "b.png": encode(b),
        "c.png": encode(c),
        "notes.txt": b"",
        ".x.png": b"",
    }
    for name, data in files.items():
        (tmp_path / "in" / name).write_bytes(data)

    assert cli("match", "in", "--reference", reference, "--out", "matches.parquet").code == 0
    table = pq.read_table("matches.parquet")
    assert table.column_names == ["id", "status", "reference_id", "label", "distance"]
    assert [tuple(row.values())[:4] for row in table.to_pylist()] == [
        ("b.png", "ambiguous", None, None),
        ("c.png", "unmatched", None, None),
        ("deep/a.JPG", "matched", "a", 4),
    ]


@needs_real_data
def test_the_real_puzzles_response_is_a_maple_tree(cli, tmp_path):
    body = json.loads((REAL_DATA / "puzzle/response.json").read_bytes())
    reply = FeedFormat("", FeedFields(), None, "probabilities", None).parse(body, None)
    (tmp_path / "scrape.parquet").write_bytes(parquet.to_bytes(scrape_table(reply.answers)))
    assert cli("match", "scrape.parquet", "--reference", REAL_DATA / "cifar100", "--out", "m.parquet").code == 0
    (row,) = pq.read_table("m.parquet").to_pylist()
    assert (row["id"], row["label"]) == (body["objectid"], 47)
    assert row["reference_id"] == "maple_tree/acer_saccharum_s_001003.png"

"""One contract, for a folder and for a real S3 server."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from shadowgraph.errors import AuditError, InputError
from shadowgraph.storage import s3
from shadowgraph.storage.locations import find_files, open_file, open_store
from shadowgraph.storage.store import MissingError
from tests.support import free_port


@pytest.fixture(params=["local", "s3"])
def place(request, tmp_path):
    return str(tmp_path / "a b") if request.param == "local" else request.getfixturevalue("bucket") + "/a b"


def test_put_get_delete(place):
    store = pickle.loads(pickle.dumps(open_store(place)))
    store.put("x/y", b"first")
    store.put("x/y", b"second")
    assert (store.get("x/y"), store.exists("x/y"), store.exists("x")) == (b"second", True, False)
    store.delete("x/y")
    store.delete("x/y")
    with pytest.raises(MissingError, match="x/y does not exist"):
        store.get("x/y")


def test_exactly_one_racing_writer_creates_a_key(place):
    store = open_store(place)
    store.put("warm", b"")
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda number: store.create("key", b"%d" % number), range(8)))
    assert sum(won) == 1
    assert store.get("key") == b"%d" % won.index(True)


def test_keys_are_sorted_and_stay_within_their_folder(place):
    store = open_store(place)
    for key in ("run/b", "run/a/c", "runs/d"):
        store.put(key, b"")
    open_store(place + "2").put("neighbour", b"")
    assert store.keys("run") == ["run/a/c", "run/b"]
    assert store.keys("absent") == []
    store.clear("run")
    assert store.keys() == ["runs/d"]


def test_s3_lists_past_a_thousand_keys(bucket):
    store = open_store(bucket)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: store.put(f"k/{number:04d}", b""), range(1005)))
    assert store.keys("k") == [f"k/{number:04d}" for number in range(1005)]


def test_files_are_found_by_name_or_by_folder(place):
    for name in ("b.parquet", "deep/a.PARQUET", "notes.txt", ".store/c.parquet"):
        open_file(f"{place}/{name}").write(name.encode())
    assert [file.read() for file in find_files(place + "/", (".parquet",))] == [
        b"b.parquet",
        b"deep/a.PARQUET",
    ]
    assert [file.read() for file in find_files(f"{place}/notes.txt", (".parquet",))] == [b"notes.txt"]
    with pytest.raises(InputError, match="does not exist"):
        find_files(f"{place}/absent", (".parquet",))


@pytest.fixture
def fresh_client():
    s3._client.cache_clear()
    yield
    s3._client.cache_clear()


def test_a_missing_bucket_is_not_a_miss(s3_server):
    with pytest.raises(InputError, match="NoSuchBucket") as raised:
        open_store("s3://no-such-bucket/x").get("key")
    assert not isinstance(raised.value, MissingError)


def test_a_refusal_is_not_a_miss(s3_server, bucket, monkeypatch, fresh_client):
    if not s3_server.is_minio:
        pytest.skip("moto accepts any secret")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    for read in (open_store(bucket).get, open_store(bucket).exists):
        with pytest.raises(InputError) as raised:
            read("key")
        assert not isinstance(raised.value, MissingError)


def test_an_outage_is_not_a_miss(monkeypatch, fresh_client):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with pytest.raises(AuditError) as raised:
        open_store("s3://bucket").get("key")
    assert raised.value.exit_code == 1


def test_only_a_cluster_or_the_users_word_allows_the_instance_role(monkeypatch):
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    assert not open_store("s3://bucket").instance_role
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:6379")
    assert open_store("s3://bucket").instance_role

"""A command replaces only what it wrote, never an input, and only once the new files are whole."""

import json
import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shadowgraph
from shadowgraph.storage.locations import open_store
from tests.experiments.support import write_punks
from tests.support import World, free_port, photos, read_summary, write_dataset

SCORE = "score", "target.parquet", "--no-what-if", "--out", "out"
FIT = "fit", "punks", "--recipe", "dense", "--epochs", 1, "--store", "store", "--out", "out"
BUCKETS = "buckets", *FIT[1:], "--attribute", "Pipe"
TRAIN = "train", "data.parquet", "--recipe", "two-layer", "--epochs", 1, "--shadows", 2, "--store", "store"


@pytest.fixture(autouse=True)
def inputs(cli, tmp_path):
    World(100).write(tmp_path, shadows=2)
    write_punks(tmp_path / "punks", 40)
    write_dataset("data.parquet", photos(20, side=8), [0, 1] * 10)
    Path("out").mkdir()


def contents(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@contextmanager
def no_file_larger_than(size):
    """The kernel refuses the write, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("command", [SCORE, ("demo", "--out", "out"), FIT])
def test_another_tools_run_survives(cli, command):
    Path("out/summary.json").write_text('{"run_id": "3f2a", "metrics": {}}')
    Path("out/submission.csv").write_text("id,target\n1,0\n")
    before, done = contents(), cli(*command)
    assert (done.code, contents()) == (2, before)
    assert "summary.json" in done.err


def test_a_rerun_removes_its_own_old_files_and_leaves_the_users(cli):
    assert cli(*SCORE, "--submission", 5).code == 0
    Path("out/answers.parquet").write_text("mine")
    assert cli(*SCORE).code == 0
    assert (Path("out/submission.csv").exists(), Path("out/answers.parquet").read_text()) == (False, "mine")

    Path("out/submission.csv").write_text("mine")
    before = contents()
    assert (cli(*SCORE, "--submission", 5).code, contents()) == (2, before)
    Path("out/report.html").write_text("with my notes")
    assert (cli(*SCORE).code, Path("out/report.html").read_text()) == (2, "with my notes")


def test_a_run_from_before_the_record_was_kept_is_replaced_but_the_users_files_beside_it_are_not(cli):
    def as_the_first_release_left_it():
        assert cli(*SCORE, "--submission", 5).code == 0
        for name in (".written-by.json", "summary.md"):
            Path("out", name).unlink(missing_ok=True)
        return read_summary("out")["run_id"]

    first = as_the_first_release_left_it()
    assert cli(*SCORE).code == 0
    assert (read_summary("out")["run_id"] != first, Path("out/submission.csv").exists()) == (True, False)

    as_the_first_release_left_it()
    Path("out/submission.csv").write_text("id,target\nr000001,0\n")
    Path("out/judge.json").write_text("{}")
    shutil.copy("target.parquet", "out/answers.parquet")
    assert cli(*SCORE).code == 0
    assert all(Path("out", name).exists() for name in ("submission.csv", "judge.json", "answers.parquet"))


def test_saving_a_result_never_harms_its_input(cli):
    shadowgraph.score("target.parquet", what_if=False).save("out")
    shutil.copy("target.parquet", "out/answers.parquet")
    shadowgraph.score("out/answers.parquet", what_if=False).save("out")
    assert Path("out/answers.parquet").read_bytes() == Path("target.parquet").read_bytes()

    shutil.copy("target.parquet", "scores.parquet")
    Path("link.parquet").symlink_to("scores.parquet")
    with pytest.raises(shadowgraph.InputError, match="its own input"):
        shadowgraph.score("link.parquet", what_if=False).save(".")
    assert Path("scores.parquet").read_bytes() == Path("target.parquet").read_bytes()


def test_results_are_not_put_where_the_next_run_would_read_them_as_shadows(cli):
    before = contents("shadows")
    assert cli(*SCORE, "--shadows", "shadows", "--out", "shadows/results").code == 2
    assert contents("shadows") == before


@pytest.mark.parametrize("command", [SCORE, FIT, BUCKETS])
def test_a_rerun_onto_a_full_disk_leaves_the_earlier_results_whole(cli, command):
    assert cli(*command).code == 0
    other = ("--fpr", 0.05) if command is SCORE else ("--seed", 1)
    assert cli(*command, *other, "--out", "elsewhere").code == 0  # So that the store needs no more room.
    before = contents()
    with no_file_larger_than(max(map(len, before.values())) // 2):
        done = cli(*command, *other)
    assert (done.code, contents()) == (1, before)
    assert "File too large" in done.err


def test_a_rerun_in_a_bucket_replaces_only_its_own_files(cli, bucket):
    out = open_store(bucket)
    assert cli(*SCORE, "--out", bucket, "--submission", 5).code == 0
    out.put("answers.parquet", b"mine")
    before = {entry.key for entry in out.entries()}
    assert cli(*SCORE, "--out", bucket, "--fpr", 0.05).code == 0
    assert {entry.key for entry in out.entries()} == before - {"submission.csv"}
    assert json.loads(out.get("summary.json"))["fpr"] == 0.05


def test_buckets_does_not_overwrite_the_gallery_that_it_reads(cli):
    assert cli(*BUCKETS).code == 0
    before = contents()
    done = cli("buckets", "out/gallery.parquet", *FIT[2:], "--attribute", "attribute-0")
    assert (done.code, contents()) == (2, before)
    assert "its own input" in done.err


@pytest.mark.parametrize(
    "command",
    [
        ("scrape", f"http://127.0.0.1:{free_port()}/", "--rate", 9, "--records", 5, "--retries", 1, "--out"),
        ("match", "data.parquet", "--reference", "data.parquet", "--out"),
        ("serve", "--model", "absent", "--port", 0, "--export-split"),
    ],
)
def test_a_command_that_writes_one_table_leaves_the_users(cli, local_ray, command):
    pq.write_table(pa.table({"id": ["a"], "member": [True]}), "out/mine.parquet")
    before, done = contents(), cli(*command, "out/mine.parquet")
    assert (done.code, contents()) == (2, before)
    assert "mine.parquet" in done.err


def test_match_replaces_its_own_table_but_not_its_input(cli, local_ray):
    match = "match", "data.parquet", "--reference", "data.parquet", "--out"
    assert [cli(*match, "matches.parquet").code for _ in range(2)] == [0, 0]
    assert "its own input" in cli(*match, "data.parquet").err


def test_train_keeps_the_earlier_shadows_until_the_new_ones_are_whole(cli, local_ray):
    Path("out/shadow-007.parquet").write_text("my notes")
    assert (cli(*TRAIN, "--out", "out").code, len(contents())) == (2, 1)
    Path("out/shadow-007.parquet").unlink()

    assert cli(*TRAIN, "--out", "out").code == 0
    before = contents()
    assert (cli(*TRAIN, "--out", "out", "--seed", 1, "--gpus-per-worker", 1).code, contents()) == (2, before)

    pq.write_table(pq.read_table("out/shadow-001.parquet").slice(1), "out/shadow-001.parquet")
    before = contents()
    assert (cli(*TRAIN, "--out", "out").code, contents()) == (2, before)

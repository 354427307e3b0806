"""The store holds the records, and the results say who is a member."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from shadowgraph.storage import artifacts
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.locations import check_writable, open_store
from shadowgraph.storage.outputs import OutputFolder
from tests.support import World, photos, write_dataset

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
AUDIT = """
reference = {dataset = "data.parquet"}
target = {predictions = "target.csv"}
shadows = {count = 0}
"""


@pytest.fixture(autouse=True, params=[0o000, 0o022])
def umask(request):
    before = os.umask(request.param)
    yield
    os.umask(before)


@pytest.fixture
def audit(cli):
    write_dataset("data.parquet", photos(20, side=8), [0, 1] * 10, list(map(str, range(20))))
    rows = (f"{row},{row % 2},{0.2 + 0.6 * (row % 2) + row / 1000}" for row in range(20))
    Path("target.csv").write_text("\n".join(["id,label,prediction", *rows]))
    Path("audit.toml").write_text(AUDIT)

    def run(*options):
        done = cli("audit", "audit.toml", *options)
        assert done.code == 0, done.err
        return done

    return run


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def tree(folder):
    return [Path(folder), *Path(folder).rglob("*")]


def open_to_others(folder):
    return [str(path) for path in tree(folder) if mode(path) & 0o077]


def as_released(folder):
    Path(folder, ".gitignore").unlink(missing_ok=True)
    for path in tree(folder):
        path.chmod(0o755 if path.is_dir() else 0o644)


def seen_by_git():
    subprocess.run(["git", "init", "--quiet"], check=True)
    return set(subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], text=True).split())


@needs_git
def test_a_new_store_and_one_from_an_earlier_release_are_closed_and_ignored(audit):
    for _ in range(2):
        audit("--store", "deep/store")
        assert open_to_others("deep/store") == []
        assert seen_by_git() == {"audit.toml", "data.parquet", "target.csv"}
        as_released("deep/store")


@needs_git
def test_a_store_among_the_users_files_leaves_those_as_they_are(audit):
    Path("work/models").mkdir(parents=True)
    Path("work/models/mine.onnx").touch()
    before = {path: mode(path) for path in tree("work")}
    audit("--store", "work")
    assert {path: mode(path) for path in before} == before
    assert set(open_to_others("work")) == set(map(str, before))
    assert seen_by_git() == {"audit.toml", "data.parquet", "target.csv", "work/models/mine.onnx"}


def test_the_users_own_gitignore_is_kept(audit):
    Path("work").mkdir()
    Path("work/.gitignore").write_text("*.tmp\n")
    assert "see that it covers the store" in audit("--store", "work").err
    assert Path("work/.gitignore").read_text() == "*.tmp\n"


def test_results_are_closed_but_a_folder_that_the_user_made_keeps_its_mode(cli, tmp_path):
    World(100).write(tmp_path, shadows=2)
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    before = {path: mode(path) for path in tree("mine")}
    for out in ("mine", "new/out"):
        assert cli("score", "target.parquet", "--no-what-if", "--out", out).code == 0
    assert (open_to_others("new"), open_to_others("mine")) == ([], ["mine", "mine/notes.txt"])
    assert {path: mode(path) for path in before} == before
    assert not Path("mine/.gitignore").exists()


def test_a_result_that_need_not_be_written_again_is_closed_too(tmp_path):
    folder = OutputFolder(open_store(str(tmp_path / "out")), "fit")
    folder.write({"model.json": b"same"})
    as_released(tmp_path / "out")
    folder.write({"model.json": b"same"})
    assert mode(tmp_path / "out/model.json") == 0o600


def test_a_folder_for_one_group_stays_open_to_that_group_alone(audit):
    Path("team").mkdir()
    Path("team").chmod(0o2770)
    audit("--store", "team")
    assert {(path.is_dir(), mode(path)) for path in tree("team")} == {(True, 0o2770), (False, 0o660)}
    audit("--store", "team/my-own")
    assert open_to_others("team/my-own") == []


def test_a_folder_that_is_for_everyone_is_never_closed(tmp_path):
    tmp_path.chmod(0o1777)
    artifacts.commit(open_store(str(tmp_path)), Key("datasets", {}).folder, {"table": b""}, {}, {})
    assert (mode(tmp_path), open_to_others(tmp_path)) == (0o1777, [str(tmp_path)])


def test_a_folder_that_is_only_tried_for_writing_is_not_taken_for_a_store(tmp_path):
    tmp_path.chmod(0o755)
    check_writable(open_store(str(tmp_path)))
    assert (mode(tmp_path), list(tmp_path.iterdir())) == (0o755, [])

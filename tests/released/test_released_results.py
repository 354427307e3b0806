"""Results that commit 77d88fa wrote have no record of their files, and a rerun still replaces them."""

import shutil
from pathlib import Path

from tests.support import read_summary


def test_a_rerun_replaces_an_audits_files_and_no_others(cli, released):
    shutil.copytree(min(Path("store/runs").iterdir()), "out")
    Path("out/submission.csv").write_text("id,target\n1,0\n")
    assert Path("out/answers.parquet").exists()
    before = read_summary("out")["run_id"]
    done = cli("score", "target.parquet", "--no-what-if", "--out", "out")
    assert done.code == 0, done.err
    assert read_summary("out")["run_id"] != before
    assert (Path("out/answers.parquet").exists(), Path("out/submission.csv").exists()) == (False, True)

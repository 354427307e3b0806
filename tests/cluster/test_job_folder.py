import threading
from pathlib import Path

from shadowgraph.environment import reenter_job_folder


def test_a_process_gets_back_into_a_folder_that_another_node_is_still_unpacking(tmp_path, monkeypatch):
    folder = tmp_path / "job"
    folder.mkdir()
    monkeypatch.chdir(folder)
    folder.rmdir()
    threading.Timer(0.2, folder.mkdir).start()
    reenter_job_folder()
    assert Path.cwd() == folder

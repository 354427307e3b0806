import threading
from pathlib import Path

import pytest

from shadowgraph.environment import reenter_job_folder


def test_a_process_gets_back_into_a_folder_that_another_node_is_still_unpacking(tmp_path, monkeypatch):
    folder = tmp_path / "job"
    folder.mkdir()
    monkeypatch.chdir(folder)
    folder.rmdir()
    threading.Timer(0.2, folder.mkdir).start()
    reenter_job_folder()
    assert Path.cwd() == folder


@pytest.mark.parametrize("model", ["model.onnx", "./fine-tuned"])
@pytest.mark.parametrize("folder", ["runtime_resources/working_dir_files/_ray_pkg_1", "checkout"])
def test_a_model_that_was_not_uploaded_is_explained(cli, monkeypatch, tmp_path, folder, model):
    (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / folder)
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    Path("audit.toml").write_text(f'reference = {{dataset = "noisy-digits"}}\ntarget = {{model = "{model}"}}')
    done = cli("audit", "audit.toml", "--store", tmp_path / "store")
    assert (done.code, "does not exist" in done.err, ".rayignore" in done.err) == (2, True, folder != "checkout")

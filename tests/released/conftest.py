import runpy
import tarfile
from pathlib import Path

import pytest

MADE_IN = "/tmp/fixture"


def unpack(commit, folder, monkeypatch):
    """A working directory as that commit left it. The script named for the commit says what is in it."""
    with tarfile.open(Path(__file__).with_name(f"written-by-{commit}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def released(tmp_path, monkeypatch):
    card = unpack("77d88fa", tmp_path, monkeypatch) / "fitted/model.json"  # It names its dataset by an absolute path.
    card.write_text(card.read_text().replace(MADE_IN, str(tmp_path)))
    return tmp_path


@pytest.fixture
def second_release(tmp_path, monkeypatch):
    unpack("1adedc3", tmp_path, monkeypatch)
    monkeypatch.setattr("sklearn.__version__", Path("sklearn-version").read_text().strip())  # It is in shadows' keys.
    runpy.run_path("fit.py")
    return tmp_path

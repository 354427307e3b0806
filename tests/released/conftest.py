import tarfile
from pathlib import Path

import pytest

MADE_IN = "/tmp/fixture"


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A working directory as commit 77d88fa left it. make.sh says what is in it."""
    with tarfile.open(Path(__file__).with_name("written-by-77d88fa.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    card = tmp_path / "fitted/model.json"  # It names its dataset by an absolute path.
    card.write_text(card.read_text().replace(MADE_IN, str(tmp_path)))
    monkeypatch.chdir(tmp_path)
    return tmp_path

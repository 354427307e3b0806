from types import SimpleNamespace

import pytest

from shadowgraph.models.language.weights import import_bitsandbytes
from tests.language.support import fine_tune, save_base, texts, write_lines


@pytest.fixture(scope="session", autouse=True)
def no_kernel_from_the_hub():
    """These tests use PEFT themselves, before an audit would."""
    import_bitsandbytes()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A base, and a fine-tune that has learned its 60 texts by heart."""
    folder, members, others = tmp_path_factory.mktemp("language"), texts(60, 0), texts(120, 1)
    members[0] += " <b> w1"
    base = save_base(folder / "base")
    network = fine_tune(base, folder / "tuned", members)
    train, test = write_lines(folder / "train.jsonl", members), write_lines(folder / "test.jsonl", others)
    return SimpleNamespace(
        base=base, tuned=folder / "tuned", network=network, members=members, others=others, train=train, test=test
    )

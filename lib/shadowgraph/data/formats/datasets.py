"""From what a user calls a dataset to its files."""

import numpy as np
from PIL import Image

from shadowgraph.data.examples import Examples
from shadowgraph.data.formats import hugging_face, table_files
from shadowgraph.data.formats.recognition import find_dataset
from shadowgraph.data.references.source_records import SourceFile
from shadowgraph.ids import Ids
from shadowgraph.images import to_png
from shadowgraph.inputs import Images
from shadowgraph.storage import parquet
from shadowgraph.storage.hub import download
from shadowgraph.storage.locations import open_file, read_files

_CIFAR100_REPO = "uoft-cs/cifar100"
_CIFAR100_FILES = ("cifar100/train-00000-of-00001.parquet", "cifar100/test-00000-of-00001.parquet")

NOISY_DIGITS = "noisy-digits"
FLIPPED_SHARE = 0.25


class Files(list[SourceFile]):
    """A dataset's, already fetched."""


def fetch(dataset: str) -> Files:
    """`dataset` is a built-in name, or a file or folder. A folder called cifar100 is `./cifar100`."""
    if dataset == "cifar100":
        return Files(SourceFile(name, open_file(_download(name)).read()) for name in _CIFAR100_FILES)
    if dataset == NOISY_DIGITS:
        return Files([SourceFile(f"{NOISY_DIGITS}.parquet", parquet.to_bytes(hugging_face.to_table(noisy_digits())))])
    files = find_dataset(dataset)
    table_files.check_files(files)
    return Files(SourceFile(file.key, data) for file, data in zip(files, read_files(files), strict=True))


def portable_name(dataset: str) -> str:
    """One that holds in any working directory."""
    return dataset if dataset in ("cifar100", NOISY_DIGITS) else str(open_file(dataset))


def _download(name: str) -> str:
    return download(_CIFAR100_REPO, name, "Give the path of its Parquet files instead.", kind="dataset")


def noisy_digits() -> Examples:
    """scikit-learn's digits, with some labels flipped. A model can learn those only by remembering them."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    rng = np.random.default_rng(0)
    flipped = rng.random(len(digits.target)) < FLIPPED_SHARE
    labels = np.where(flipped, (digits.target + rng.integers(1, 10, len(flipped))) % 10, digits.target)
    images = [to_png(Image.fromarray((image * 255 / 16).round().astype(np.uint8))) for image in digits.images]
    ids = [f"digit-{row:04d}" for row in range(len(images))]
    return Examples(Ids(ids), Images(images), labels.astype(np.int64), [str(digit) for digit in range(10)])

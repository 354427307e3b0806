"""Hashing and matching beside ImageHash with a linear scan; with a real dataset, their accuracy too.

python -m tests.benchmarks.matching [CIFAR100_FOLDER]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import imagehash
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shadowgraph.data.examples import Examples
from shadowgraph.data.formats import hugging_face
from shadowgraph.data.references.pipeline import read_dataset
from shadowgraph.images import decode
from shadowgraph.inputs import Images
from shadowgraph.matching.phash import hash_images
from tests.support import encode, photos

CHANGES = [
    lambda image: encode(image, "JPEG", quality=75),
    lambda image: encode(image, "JPEG", quality=40),
    lambda image: encode(image, "WEBP", quality=75),
    lambda image: encode(image.resize((128, 128))),
    lambda image: encode(image.resize((24, 24))),
    lambda image: encode(image.resize((64, 64)), "JPEG", quality=60),
]
SAMPLE = 2000


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def run_match(folder, reference, queries):
    """The whole command, with Ray's start-up, ingest and decoding."""
    pq.write_table(hugging_face.to_table(reference), folder / "reference.parquet")
    pq.write_table(pa.table({"id": list(map(str, range(len(queries)))), "image": queries}), folder / "in.parquet")
    arguments = ["match", "in.parquet", "--reference", "reference.parquet", "--out", "out.parquet"]
    command = [sys.executable, "-m", "shadowgraph", *arguments]
    _, seconds = timed(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True))
    return pq.read_table(folder / "out.parquet").to_pydict(), seconds


def show_speed(folder, examples, pictures):
    theirs, ours = [], []
    for _ in range(3):
        hashes, seconds = timed(lambda: [imagehash.phash(picture) for picture in pictures[:20_000]])
        theirs.append(seconds)
        values, seconds = timed(lambda: hash_images(pictures[:20_000]))
        ours.append(seconds)
    equal = sum(str(a) == f"{b:016x}" for a, b in zip(hashes, values, strict=True))
    print(f"Hashing decoded images, a second: ImageHash {20_000 / min(theirs):,.0f}, ours {20_000 / min(ours):,.0f}")
    print(f"Ratio {min(theirs) / min(ours):.1f}; {equal:,} of 20,000 hashes are equal")

    _, seconds = timed(lambda: [min(hashes, key=lambda other: other - query) for query in hashes[:20]])
    scan = seconds / 20 / 20_000 * len(examples) ** 2
    _, seconds = run_match(folder, examples, [CHANGES[0](picture) for picture in pictures])
    print(f"Matching {len(examples):,} JPEGs against {len(examples):,}: {seconds:.0f} s")
    print(f"ImageHash's linear scan, scaled up from 20 queries: {scan:,.0f} s. Ratio {scan / seconds:.0f}")


def show_accuracy(folder, examples, pictures):
    order = np.random.default_rng(0).permutation(len(examples))
    absent, kept = order[:SAMPLE], order[SAMPLE:]
    ids, encoded = [examples.ids[row] for row in kept], [examples.inputs[row] for row in kept]
    rows = np.r_[kept[:SAMPLE], absent]
    queries = [CHANGES[number % len(CHANGES)](pictures[row]) for number, row in enumerate(rows)]
    found, _ = run_match(folder, Examples(ids, Images(encoded), examples.labels[kept], examples.class_names), queries)
    matched = np.array(found["status"]) == "matched"
    wrong = matched & (np.array(found["label"]) != examples.labels[rows])
    for name, part in (("re-encoded or resized", slice(SAMPLE)), ("absent", slice(SAMPLE, None))):
        print(f"Of {SAMPLE:,} {name}: {matched[part].sum():,} matched, {wrong[part].sum()} with a wrong label")


def main():
    if sys.argv[1:]:
        examples = read_dataset(sys.argv[1]).examples
    else:
        encoded = [encode(photo) for photo in photos(60_000)]
        examples = Examples(list(map(str, range(60_000))), Images(encoded), np.arange(60_000) % 2, ["even", "odd"])
    pictures = [decode(data) for data in examples.inputs.files]
    with tempfile.TemporaryDirectory() as folder:
        show_speed(Path(folder), examples, pictures)
        if sys.argv[1:]:
            show_accuracy(Path(folder), examples, pictures)


if __name__ == "__main__":
    main()

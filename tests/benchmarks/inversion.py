"""Inverts `two-layer` models of MNIST, and asks a separately trained CNN to name the images.

python -m tests.benchmarks.inversion MNIST_FOLDER
"""

import sys
import tempfile

import numpy as np

from shadowgraph import images
from shadowgraph.experiments.fit import fit
from shadowgraph.experiments.fitted import FitSettings
from shadowgraph.experiments.invert import InvertSettings, invert
from shadowgraph.models.networks.frozen import as_batch
from shadowgraph.storage.locations import open_store

SEEDS = (0, 1, 2)


def main(dataset):
    with tempfile.TemporaryDirectory() as scratch:
        root = open_store(scratch)

        def fitted(name, **settings):
            return fit(FitSettings(dataset=dataset, **settings), root.below(name), root.below("store"))

        judge = fitted("judge", recipe="small-cnn", epochs=2, seed=100)
        print(f"The CNN is right on {judge.summary['test_accuracy']:.2%} of the test digits")
        for seed in SEEDS:
            accuracy = fitted("model", recipe="two-layer", seed=seed).summary["test_accuracy"]
            for start in ("zeros", "noise"):
                out, line = root.below("images"), f"Seed {seed} ({accuracy:.2%}), from {start}:"
                classes = invert(root.below("model"), InvertSettings(start=start), out)["classes"]
                for method in ("regularised", "plain"):
                    pixels = images.decode_all([out.get(each[method]["file"]) for each in classes], (28, 28, 1))
                    named = (judge.model.network()(as_batch(pixels)).argmax(1).numpy() == np.arange(10)).sum()
                    least = min(each[method]["confidence"] for each in classes)
                    line += f" {method}, at least {least:.2%} sure, {named} of 10 named;"
                print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])

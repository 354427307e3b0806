"""What speed costs, on a slice of a real dataset.

    python -m tests.benchmarks.fidelity CIFAR100_FOLDER --records 2400

It shows whether the engine's models are as accurate as the plain fp32 loop's.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from shadowgraph import images
from shadowgraph.data.references.pipeline import read_dataset
from shadowgraph.models.engine import hardware
from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.jobs import Job
from shadowgraph.shadows import splits
from tests.benchmarks.training import CLASSES, CORES, EPOCHS, GPU, PARTITION_CNN, plain_loop

RUNS = 4


def train(pixels, labels, members, seed, how):
    hardware.dedicate_process(1)
    if how == "plain":
        return plain_loop(pixels, labels, members, EPOCHS, seed)
    engine = Engine(PARTITION_CNN, pixels, labels, CLASSES)
    return next(engine.train([Job(how, members, seed)])).outputs_NC


def mean_and_range(values):
    return f"{np.mean(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--records", type=int, default=2400)
    options = parser.parse_args()
    examples = read_dataset(options.dataset).examples
    pixels = images.decode_all(examples.inputs.files[: options.records], (32, 32, 3))
    labels, groups = examples.labels[: options.records], np.arange(len(pixels))

    models = {}
    with ProcessPoolExecutor(1 if GPU else CORES, multiprocessing.get_context("spawn")) as pool:
        for how, seed in (("plain", 1), ("engine", 0)):
            halves = [splits.shadow_members(groups, seed, run) for run in range(RUNS)]
            seeds = [splits.shadow_seed(seed, run) for run in range(RUNS)]
            models[how] = [
                (pool.submit(train, pixels, labels, h, s, how), h) for h, s in zip(halves, seeds, strict=True)
            ]
    models = {how: [(future.result(), half) for future, half in each] for how, each in models.items()}

    print(f"{RUNS} runs each on {len(labels):,} records, {hardware.describe(hardware.best_device())}. Accuracy in %:")
    for how, each in models.items():
        rights = [(logits.argmax(axis=1) == labels, half) for logits, half in each]
        inside, outside = ([100 * right[half == side].mean() for right, half in rights] for side in (True, False))
        print(f"  {how:8} members {mean_and_range(inside):22} others {mean_and_range(outside)}")


if __name__ == "__main__":
    main()

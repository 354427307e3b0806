"""Shadow training against the plain loop that other audit tools use. Needs no Ray.

    python -m tests.benchmarks.training              a few minutes on a CPU: both loops on a slice
    python -m tests.benchmarks.training --full       on a GPU: 16 whole shadows, start-up included

The two take turns, each in fresh processes, so that a change in the machine's speed hits both.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

from shadowgraph.models.engine import hardware
from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.jobs import Job
from shadowgraph.models.recipes.partition_cnn import recipe as PARTITION_CNN

CLASSES, RECORDS, EPOCHS = 100, 60_000, PARTITION_CNN.epochs
FLOP_PER_TRAINED_IMAGE = 0.255e9
GPU = torch.cuda.is_available()
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def made_up_images(records):
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, (records, 32, 32, 3), dtype=np.uint8), rng.integers(0, CLASSES, records)


def peak_gigabytes():
    return (
        torch.cuda.max_memory_reserved() if GPU else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    ) / 1e9


def plain_loop(pixels, labels, members, epochs, seed=0):
    """fp32, a DataLoader, default Adam, all cores. Returns the logits of every record."""
    device = hardware.best_device()
    torch.manual_seed(seed)
    inputs, labels = torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous() / 255, torch.from_numpy(labels)
    model = PARTITION_CNN.build((3, 32, 32), CLASSES).to(device)
    optimizer = PARTITION_CNN.optimizer(model.parameters())
    loader = DataLoader(TensorDataset(inputs[members], labels[members]), PARTITION_CNN.batch_size, shuffle=True)
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x.to(device)), y.to(device)).backward()
            optimizer.step()
    with torch.no_grad():
        return torch.cat([model.eval()(x.to(device)).cpu() for x in inputs.split(256)]).numpy()


def time_plain(records):
    pixels, labels = made_up_images(records)
    plain_loop(pixels[:128], labels[:128], np.arange(128) < 64, epochs=2)
    started = time.perf_counter()
    plain_loop(pixels, labels, np.arange(records) % 2 == 0, EPOCHS)
    return time.perf_counter() - started, peak_gigabytes()


def time_engine(records, models, full, barrier):
    hardware.dedicate_process(2 if GPU else 1)
    pixels, labels = made_up_images(records)
    jobs = [Job(f"model {seed}", np.arange(records) % 2 == seed % 2, seed) for seed in range(models)]
    if not full:  # On a slice, start-up would count many times as much as in real use.
        warm_up = Engine(replace(PARTITION_CNN, epochs=2), pixels[:128], labels[:128], CLASSES)
        list(warm_up.train([Job("warm-up", np.arange(128) < 64, 0)]))
        engine = Engine(PARTITION_CNN, pixels, labels, CLASSES)
    barrier.wait()
    started = time.perf_counter()
    for _ in (Engine(PARTITION_CNN, pixels, labels, CLASSES) if full else engine).train(jobs):
        pass
    return time.perf_counter() - started, peak_gigabytes()


def matrix_product_rate(dtype):
    device, side = hardware.best_device(), 8192 if GPU else 2048
    a, b = torch.randn(2, side, side, device=device, dtype=dtype)
    out, seconds = torch.empty_like(a), []
    for _ in range(8):
        started = time.perf_counter()
        torch.mm(a, b, out=out)[0, 0].item()
        seconds.append(time.perf_counter() - started)
    return 2 * side**3 / min(seconds)


def in_fresh_processes(count, function, *arguments):
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        return [future.result() for future in [pool.submit(function, *arguments) for _ in range(count)]]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--full", action="store_true", help="whole models on 60,000 records")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    # A slice keeps all 15 epochs, so that training and prediction stay in proportion.
    records = RECORDS if options.full else 6400 if GPU else 640
    processes, models = (1, 16) if GPU else (CORES, 1)
    to_whole = RECORDS / records

    plain, ours = [], []
    with multiprocessing.get_context("spawn").Manager() as manager:
        for _ in range(options.rounds):
            ((seconds, memory),) = in_fresh_processes(1, time_plain, records)
            plain.append((seconds * to_whole, memory))
            barrier = manager.Barrier(processes)
            seconds, memory = zip(
                *in_fresh_processes(processes, time_engine, records, models, options.full, barrier), strict=True
            )
            ours.append((max(seconds) * to_whole / (processes * models), sum(memory)))

    device = hardware.best_device()
    dtype = hardware.compute_dtype(device, "auto")
    rate = matrix_product_rate(dtype)
    flop = FLOP_PER_TRAINED_IMAGE * RECORDS * (EPOCHS / 2 + 1 / 3)
    print(f"partition-cnn on {hardware.describe(device)}, {CORES} cores, torch {torch.__version__}, engine in {dtype}")
    print(f"Matrix products: {rate / 1e9:,.0f} GFLOP/s. Records: {records:,}, scaled to {RECORDS:,}.")
    print(f"{'':8}{'s a model':>12}{'models an hour':>16}{'of that rate':>14}{'peak GB':>9}")
    for name, results in (("plain", plain), ("engine", ours)):
        seconds, memory = statistics.median(s for s, _ in results), max(m for _, m in results)
        print(f"{name:8}{seconds:12.2f}{3600 / seconds:16.2f}{flop / seconds / rate:14.1%}{memory:9.1f}")
    ratios = [p / o for (p, _), (o, _) in zip(plain, ours, strict=True)]
    print(f"Ratio: {statistics.median(ratios):.2f} (rounds: {', '.join(f'{ratio:.2f}' for ratio in ratios)})")


if __name__ == "__main__":
    main()

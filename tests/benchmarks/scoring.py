"""The time and memory of `score`, beside the first release's.

    python -m tests.benchmarks.scoring [OUTPUTS]

OUTPUTS is a folder with target.parquet and shadows/. Without it, the outputs are made up: 60,000 records of 100
classes, with 4 shadows and then 20, which gives the cost of one more shadow.
"""

import sys
import tempfile
from pathlib import Path

from tests.benchmarks import first_release
from tests.support import World, read_summary


def compare(outputs, scratch, versions):
    for name, env in versions.items():
        out = Path(scratch, name)
        arguments = outputs / "target.parquet", "--shadows", outputs / "shadows", "--out", out
        seconds, processor, memory = first_release.timed("score", *arguments, env=env)
        summary = read_summary(out)
        found = summary["attacks"][summary["default_attack"]]
        tprs = ", ".join(f"{point['tpr']['value']:.1%} at {point['fpr']:.1%}" for point in found["tpr_at_fpr"])
        print(
            f"{name}, {summary['shadows']} shadows: {seconds:.1f} s ({processor:.0f} on the processor), {memory:.2f} GB"
        )
        print(f"  AUC {found['auc']['value']:.3f}, {tprs}", flush=True)
        yield seconds


def main():
    with tempfile.TemporaryDirectory() as scratch:
        versions = {"first release": first_release.unpack(scratch), "now": None}
        for shadows in [None, None] if sys.argv[1:] else [4, 20]:
            outputs = Path(scratch, "outputs") if shadows else Path(sys.argv[1])
            if shadows:
                World(60_000, classes=100).write(outputs, shadows)
            before, now = compare(outputs, scratch, versions)
            print(f"{before / now:.2f} times as fast")


if __name__ == "__main__":
    main()

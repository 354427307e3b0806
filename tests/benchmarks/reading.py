"""What reading a CSV file costs, beside `pandas.read_csv` on the same file in the same run.

python -m tests.benchmarks.reading

"Columns" is the job that pandas does: from the file to a typed DataFrame. "Records" goes on to each record's id and
class, and the checks. "Predictions" reads a prediction table of the same shape. None of them writes to a store.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from shadowgraph.data.formats import table_files
from shadowgraph.data.outputs import predictions
from shadowgraph.data.references.pipeline import read_dataset
from shadowgraph.data.tabular.named_columns import Sheet, usual_frame

SHAPES = ((10_000, 1000), (1_000_000, 10))
TRIALS = 3


def seconds(work: Callable[[], object]) -> np.ndarray:
    """The least time on the clock, and the least on the CPU, which other programs disturb far less."""
    found = []
    for _ in range(TRIALS):
        start = np.array([time.perf_counter(), time.process_time()])
        work()
        found.append([time.perf_counter(), time.process_time()] - start)
    return np.min(found, axis=0)


def contents(rows: int, width: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    labels = {"label": rng.integers(0, 10, rows)}
    numbers = pd.DataFrame(rng.normal(size=(rows, width)).round(6)).add_prefix("x")
    mixed = dict(numbers.items())
    for place in range(0, width, 5):
        mixed[f"x{place}"] = rng.choice(["Private", "Self employed", "State"], rows)
        mixed[f"x{place + 1}"] = numbers[f"x{place + 1}"].mask(rng.random(rows) < 0.1)
        mixed[f"x{place + 2}"] = rng.integers(0, 1000, rows)
    outputs = pd.DataFrame(rng.dirichlet(np.ones(width), rows).astype(np.float32)).add_prefix("prediction_")
    return {
        "numbers": numbers.assign(**labels),
        "mixed": pd.DataFrame(mixed | labels),
        "outputs": outputs.assign(id=[f"r{row}" for row in range(rows)], **labels),
    }


def compare(path: Path, content: str, shape: str) -> None:
    def columns() -> object:
        return usual_frame([Sheet.of_file(path.read_bytes(), path.name)])

    def outputs() -> object:
        return predictions.from_table(table_files.parse_table(path.read_bytes(), path.name), path.name)

    readers = {"columns": columns, "records": lambda: read_dataset(str(path))}
    usual = seconds(lambda: pd.read_csv(path))
    for name, reader in ({"predictions": outputs} if content == "outputs" else readers).items():
        ours = seconds(reader)
        clock, cpu = ours / usual
        print(
            f"{shape:>16} {content:>8} {name:>12} {usual[1]:8.2f} {ours[1]:8.2f} {cpu:9.1f} {clock:11.1f}", flush=True
        )


def main() -> None:
    print(f"{'':38} {'pandas s':>8} {'ours s':>8} {'CPU ratio':>9} {'clock ratio':>11}")
    with tempfile.TemporaryDirectory() as folder:
        for rows, width in SHAPES:
            for content, frame in contents(rows, width).items():
                frame.to_csv(path := Path(folder, "table.csv"), index=False)
                compare(path, content, f"{rows:,} x {width:,}")


if __name__ == "__main__":
    main()

"""What it costs to get from a large prediction table to its signals, beside the last release in the same run.

python -m tests.benchmarks.large_tables

It writes up to 550 MB at a time to a temporary folder, and takes about two minutes. Each cost is a whole process's.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import scipy.special

from shadowgraph.ids import Ids
from shadowgraph.storage.parquet import matrix_column
from tests.benchmarks import costs

READ = """
import sys
from shadowgraph.shadows.shadow_set import TableSource
from shadowgraph.storage.locations import open_file
from shadowgraph.tasks.classification import Classification
from shadowgraph.tasks.output_formats import recognise

model = Classification.read(TableSource.in_file(open_file(sys.argv[1])).read()[0], "", None).predictions
task = Classification(model.classes, recognise(model))
for each in (task, *task.what_ifs()):
    each.signals(model)
"""
FORMS = {
    "float32.parquet": lambda logits: {"logits": matrix_column(logits)},
    "float64.parquet": lambda logits: {"prediction": matrix_column(scipy.special.softmax(logits.astype(float), 1))},
    "columns.csv": lambda logits: {f"logits_{place}": each for place, each in enumerate(logits.T)},
}
TABLES = [(1_000_000, 2, "float32.parquet"), (10_000_000, 2, "float32.parquet"), *((50_000, 1000, f) for f in FORMS)]


def write(path: Path, rows: int, classes: int) -> None:
    rng = np.random.default_rng(0)
    known = {"id": Ids.numbered(range(rows)).take(rng.permutation(rows)), "label": rng.integers(0, classes, rows)}
    table = pa.table(known | FORMS[path.name](rng.standard_normal((rows, classes), np.float32)))
    (pyarrow.csv.write_csv if path.suffix == ".csv" else pq.write_table)(table, path)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        before = costs.release(costs.SECOND_RELEASE, Path(folder))
        for rows, classes, name in TABLES:
            write(path := Path(folder, name), rows, classes)
            old, new = (costs.of_python("-c", READ, path, env=env) for env in (before, None))
            print(f"{rows:>10,} x {classes:<5} {name:16} {new}; before: {old}", flush=True)
            path.unlink()


if __name__ == "__main__":
    main()

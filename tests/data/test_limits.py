"""A table past the limits is refused soon and in little memory, and one that users bring is inside them."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from sklearn.dummy import DummyClassifier

import shadowgraph
from shadowgraph import limits
from shadowgraph.errors import InputError
from shadowgraph.storage.parquet import matrix_column
from tests.support import World

CAPPED = """
import contextlib, io, json, resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, (3 << 29, 3 << 29))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from shadowgraph.cli import main

for command in sys.argv[1:]:
    said, start = io.StringIO(), time.process_time()
    try:
        with contextlib.redirect_stderr(said):
            main(command.split())
    except SystemExit as stopped:
        print(json.dumps([command, stopped.code, said.getvalue(), time.process_time() - start]))
"""
ROWS, COLUMNS = "rows; the limit is 100,000,000", "columns; the limit is 200,000"
REFUSALS = {
    "score rows.parquet --out out": ROWS,
    "score rows.csv.gz --out out": ROWS,
    "score columns.csv --out out": COLUMNS,
    "score values.parquet --out out": "values; the limit is 2,147,483,648",
    "score classes.parquet --out out": "classes; the limit is 100,000",
    "score names.parquet --out out --group id": "groups; the limit is 100,000",
    "score answers.parquet --out out": "outputs, for 25,000 classes of each record",
    "score target.parquet --out out --shadows rows.parquet": ROWS,
    "score target.parquet --out out --truth columns.csv": COLUMNS,
    "risk large --out risk.parquet": ROWS,
    "ingest columns.csv": COLUMNS,
    "ingest rows.npz": ROWS,
    "ingest names.parquet --label id": "classes; the limit is 100,000",
    "ingest answers.parquet": "outputs, for 25,000 classes of each record",
    "train rows.parquet --recipe dense --out trained": ROWS,
    "check model.joblib --trust-pickle --train columns.csv --label y --out out": COLUMNS,
    "check model.joblib --trust-pickle --train small.csv --test rows.parquet --label y --out out": ROWS,
    "check model.joblib --trust-pickle --train small.csv --train-labels columns.csv --out out": COLUMNS,
    "sweep model.joblib --trust-pickle --train rows.parquet --test small.csv --label y --max-auc 0.6 --out o": ROWS,
    "match rows.parquet --reference noisy-digits --out matches.parquet": ROWS,
}


def write_footer(path, table, times):
    """Says that it has the rows so many times over. Only one who reads past the footer finds that it has not."""
    pq.write_table(table, path)
    footer, one = pq.read_metadata(path), pq.read_metadata(path)
    for _ in range(times - 1):
        footer.append_row_groups(one)
    footer.write_metadata_file(str(path))


def write_large_files(folder):
    World(100).write(folder, shadows=0)
    (folder / "large").mkdir()
    for name in ("rows", *(f"large/{number}" for number in range(4))):
        write_footer(folder / f"{name}.parquet", pa.table({"label": np.zeros(10**6, np.int8)}), 101)
    write_footer(folder / "values.parquet", pa.table({"logits": matrix_column(np.zeros((1000, 2000), "f"))}), 1100)
    write_footer(folder / "classes.parquet", pa.table({"logits": matrix_column(np.zeros((1, 100_001), "f"))}), 9)
    (folder / "rows.csv.gz").write_bytes(gzip.compress(b"label\n") + gzip.compress(b"1\n" * 10**6) * 2000)
    with (folder / "columns.csv").open("w") as sparse:
        sparse.write(",".join(f"x{number}" for number in range(200_001)) + "\n")
        sparse.truncate(4 << 30)
    scipy.sparse.save_npz(folder / "rows.npz", scipy.sparse.coo_matrix((10**9, 3)))
    rows = np.arange(100_001)
    pq.write_table(pa.table({"id": [f"r{row}" for row in rows], "prediction": rows / 2e5}), folder / "names.parquet")
    pq.write_table(pa.table({"label": rows % 25_000, "prediction": rows % 25_000}), folder / "answers.parquet")
    (folder / "small.csv").write_text("x,y\n" + "1,0\n2,1\n" * 20)
    joblib.dump(DummyClassifier().fit([[1], [2]], [0, 1]), folder / "model.joblib")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to a cap on its data")
def test_every_command_refuses_under_a_cap_on_memory_and_time(tmp_path):
    write_large_files(tmp_path)
    # Arrow's own allocator, and each thread of BLAS, set aside far more than they use, which would count.
    lean = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, *REFUSALS], cwd=tmp_path, env=os.environ | lean, capture_output=True, text=True
    )
    found = [json.loads(line) for line in run.stdout.splitlines()]
    wrong = [each for each in found if each[1] != 2 or REFUSALS[each[0]] not in each[2] or each[3] > 10]
    assert (wrong, len(found)) == ([], len(REFUSALS)), f"{wrong} {run.stderr}"


def test_a_table_in_memory_has_the_same_limits():
    with pytest.raises(InputError, match=ROWS):
        shadowgraph.score(pa.table({"prediction": pa.nulls(limits.MAX_ROWS + 1)}))


@pytest.mark.parametrize(("rows", "classes"), [(10_000_000, 100), (1_281_167, 1000), (50_000, 21_843)])
def test_large_public_sets_are_inside(rows, classes):
    assert limits.check_table("", rows, classes + 3) is limits.check_classes("", classes, rows) is None


def test_the_manual_states_each_limit():
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    for name in filter(str.isupper, vars(limits)):
        assert name.startswith("_") or f"| {getattr(limits, name):,} |" in manual

"""A file of several blocks is parsed and typed on several threads, which must change nothing."""

import io

import numpy as np
import pandas as pd
import pytest

from shadowgraph.data.formats import table_sizes
from shadowgraph.data.tabular.named_columns import Sheet, usual_frame
from shadowgraph.errors import InputError

ROWS = 30_000


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(table_sizes, "LONGEST_ROW", 2**14)


def as_csv(note):
    rng = np.random.default_rng(0)
    amounts = pd.Series(rng.normal(size=ROWS).round(4)).mask(rng.random(ROWS) < 0.1)
    columns = {"row": range(ROWS), "amount": amounts, "paid": rng.random(ROWS) < 0.5}
    return pd.DataFrame(columns | {"note": rng.choice(["plain", note], ROWS)}).to_csv(index=False).encode()


@pytest.mark.parametrize("note", ["no quotes", "two\nlines, quoted"])
def test_it_reads_as_pandas_reads_it(note):
    data = as_csv(note)
    pd.testing.assert_frame_equal(usual_frame([Sheet.of_file(data, "big.csv")]), pd.read_csv(io.BytesIO(data)))


def test_the_row_that_is_named_is_the_ragged_one_and_not_a_blank_one_near_it():
    lines = [line + b"\n ," for line in as_csv("no quotes").splitlines()]
    lines[ROWS // 2] = b"1,2,True,stray,comma"
    with pytest.raises(InputError, match=r"a row has 5 cells.*stray,comma"):
        Sheet.of_file(b"\n".join(lines), "big.csv")

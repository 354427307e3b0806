"""Joins the tables that the `scrape` and `match` commands write into one that can be scored."""

import numpy as np
import pyarrow as pa

from shadowgraph.data.tabular import columns
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.progress import log
from shadowgraph.records import rows_of


def scraped_predictions(scrape_table: pa.Table, match_table: pa.Table, where: str) -> tuple[pa.Table, Ids]:
    """A prediction table of the records that were matched, and the reference's id for each of its rows.

    `where` names the scrape table in messages. The result keeps the match table's class names.
    """
    of_matches = f"The match table for {where}"
    _require(scrape_table, ("id", "prediction"), where, "scrape")
    _require(match_table, ("id", "status", "reference_id", "label"), of_matches, "match")
    ids, match_ids = columns.text_ids(scrape_table, where), columns.text_ids(match_table, of_matches)
    columns.check_unique(ids, where)
    columns.check_unique(match_ids, of_matches)
    rows = rows_of(ids, match_ids)
    if len(absent := np.flatnonzero(rows < 0)):
        raise InputError(
            f"{len(absent):,} of the {len(ids):,} ids of {where} are not in the match table, such as "
            f"'{ids[absent[0]]}'. Run `shadowgraph match` on this scrape table."
        )
    matches = match_table.take(rows)
    matched = np.flatnonzero([status == "matched" for status in matches["status"].to_pylist()])
    if not len(matched):
        raise InputError(f"None of the {len(ids):,} records of {where} was matched. Was the reference the right one?")
    matches = matches.take(matched)
    if matches["reference_id"].null_count or matches["label"].null_count:
        raise InputError(f"{of_matches} has a matched record with no reference_id or label. Run `match` again.")
    if len(matched) < len(ids):
        log.info("%s records of %s were not matched, and are left out.", f"{len(ids) - len(matched):,}", where)
    kept = {"id": ids.take(matched), "label": matches["label"]}
    table = pa.table(kept | {"prediction": scrape_table["prediction"].take(matched)})
    reference_ids = columns.text_ids(matches, of_matches, "reference_id")
    return table.replace_schema_metadata(match_table.schema.metadata), reference_ids


def _require(table: pa.Table, names: tuple[str, ...], where: str, command: str) -> None:
    if missing := [name for name in names if name not in table.column_names]:
        raise InputError(
            f"{where} has no '{missing[0]}' column, so it is not a table that `shadowgraph {command}` wrote. "
            f"Its columns are: {', '.join(table.column_names[:12])}."
        )

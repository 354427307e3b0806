"""The puzzle's answer: one line of ids, posted as a file."""

import csv
import io
import json
import re
from dataclasses import dataclass

import aiohttp

from shadowgraph.errors import AuditError, InputError
from shadowgraph.targets.client import open_session, proxy_for, read_body, redact, without_secrets

MAX_BYTES = 128_000
SECONDS_BETWEEN = 300
_MULTIPART_OVERHEAD = 500
# A spreadsheet may start a cell or a row at any of these separators, even within quotes, depending on its locale.
_CELL_START = r"(?:^|(?<=[,;\t\r\n]))"
_FORMULA = r"""(?=['" ]*[=+\-@\t\r])"""


@dataclass(frozen=True)
class Verdict:
    status: int
    body: dict[str, object]


def to_csv(ids: list[str]) -> bytes:
    """Ids come from the target, so one that a spreadsheet would run as a formula is marked as text."""
    line = io.StringIO()
    csv.writer(line).writerow(re.sub(_CELL_START + _FORMULA, "'", id_) for id_ in ids)
    return line.getvalue().removesuffix("\r\n").encode()


def from_csv(file: bytes) -> list[str]:
    """The ids exactly as the target gave them."""
    try:
        rows = [row for row in csv.reader(io.StringIO(file.decode("utf-8-sig", errors="replace"), newline="")) if row]
    except csv.Error:
        rows = []
    if len(rows) != 1:
        raise InputError("A submission must be one line of ids, with commas between them.")
    return [re.sub(f"{_CELL_START}'{_FORMULA}", "", cell) for cell in rows[0]]


def for_judge(file: bytes) -> bytes:
    ids = from_csv(file)
    if any(set(id_) & set(",\r\n") for id_ in ids):
        raise InputError("The judge takes one line of ids, so none of them may hold a comma or a line break.")
    data = ",".join(ids).encode()
    if len(data) + _MULTIPART_OVERHEAD > MAX_BYTES:
        raise InputError(f"The submission is {len(data):,} bytes; the limit is {MAX_BYTES:,} with its envelope.")
    return data


async def post(url: str, headers: dict[str, str], data: bytes) -> Verdict:
    """Never retried: a submission whose answer was lost may still have counted."""
    form = aiohttp.FormData()
    form.add_field("csv", data, filename="submission.csv", content_type="text/csv")
    try:
        async with (
            open_session({}, timeout=60) as session,
            session.post(url, data=form, headers=headers, proxy=proxy_for(url), allow_redirects=False) as response,
        ):
            body = await read_body(response)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise AuditError(f"Can't post to {without_secrets(url)}: {type(error).__name__}.") from None
    text = redact(body.decode(errors="replace"), url, headers)
    try:
        parsed = json.loads(text, parse_constant=str)
    except ValueError:
        parsed = None
    message: dict[str, object] = {"message": text[:300]}
    return Verdict(response.status, parsed if isinstance(parsed, dict) else message)

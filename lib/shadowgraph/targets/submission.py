"""The puzzle's answer: one line of ids, posted as a file."""

import csv
import io
import json
from dataclasses import dataclass

import aiohttp

from shadowgraph.errors import AuditError, InputError
from shadowgraph.targets.endpoint import open_session, read_body, redact, without_secrets

MAX_BYTES = 128_000
SECONDS_BETWEEN = 300
_MULTIPART_OVERHEAD = 500


@dataclass(frozen=True)
class Verdict:
    status: int
    body: dict[str, object]


def to_csv(ids: list[str]) -> bytes:
    """Ids come from the target, so one that a spreadsheet would run as a formula is marked as text."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(f"'{id_}" if _looks_like_formula(id_) else id_ for id_ in ids)
    return line.getvalue().encode()


def for_judge(file: bytes) -> bytes:
    """The ids exactly as the target gave them."""
    cells = next(csv.reader(io.StringIO(file.decode("utf-8-sig", errors="replace"))), [])
    ids = [cell[1:] if cell.startswith("'") and _looks_like_formula(cell[1:]) else cell for cell in cells]
    if not ids or any(set(id_) & set(",\r\n") for id_ in ids):
        raise InputError("A submission must be one line of ids, none of which holds a comma or a line break.")
    data = ",".join(ids).encode()
    if len(data) + _MULTIPART_OVERHEAD > MAX_BYTES:
        raise InputError(f"The submission is {len(data):,} bytes; the limit is {MAX_BYTES:,} with its envelope.")
    return data


def _looks_like_formula(text: str) -> bool:
    return text.lstrip("'").startswith(("=", "+", "-", "@", "\t", "\r"))


async def post(url: str, headers: dict[str, str], data: bytes) -> Verdict:
    """Never retried: a submission whose answer was lost may still have counted."""
    form = aiohttp.FormData()
    form.add_field("csv", data, filename="submission.csv", content_type="text/csv")
    try:
        async with (
            open_session(headers, timeout=60) as session,
            session.post(url, data=form, allow_redirects=False) as response,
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
